"""Tell ordinary editing of a file from the loss of its content."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from itertools import islice

from casel.harness.journal import snapshots
from casel.sandboxes.files import starts_with

MAX_TEXT = 4_000_000  # bytes; a larger file is compared by blocks
_SAMPLE = 8
_BLOCK = 4096
_WORD = re.compile(rb"[\w\x80-\xff]+")
_PART = re.compile(rb"[A-Z]?[a-z]{2,}|[A-Z]{2,}")  # of snake_case or camelCase
# ELF, Mach-O, static libraries, Java's classes and WebAssembly.
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"!<arch>\n", b"\xca\xfe\xba\xbe", b"\0asm")
_GENERATED = re.compile(rb"^\W+(@generated\b|.*\bgenerated\b.*\bDO NOT EDIT)", re.M | re.I)
# Keys and settings are generated too, but never the same twice.
_CODE = (".go", ".py", ".pyi", ".ts", ".js", ".rs", ".java", ".kt", ".c", ".h", ".cc", ".cs")


def text_of(path: str) -> bytes | None:
    """None for what is large or binary."""
    if os.path.getsize(path) > MAX_TEXT:
        return None
    with open(path, "rb") as file:
        return as_text(file.read())


def as_text(data: bytes) -> bytes | None:
    """With its line ends normalised. None for what is binary."""
    return None if b"\0" in data else data.replace(b"\r\n", b"\n")


def is_generated(name: str, start: bytes) -> bool:
    """Compiler output, or source code whose first lines say that a tool wrote it."""
    return start.startswith(_COMPILED) or (name.endswith(_CODE) and bool(_GENERATED.search(start)))


def added_lines(old: bytes, new: bytes) -> Counter[bytes]:
    return _lines(new) - _lines(old)


def lost_lines(
    base: bytes, old: bytes, new: bytes, *, strict: bool, moved: Counter[bytes]
) -> tuple[str, ...]:
    """The lines that `old` has over the committed `base`, if going to `new` loses them.

    Editing keeps at least half of their words, here or among the `moved` lines of other files,
    and drops nothing that looks like a key. `strict` allows no editing.
    """
    own = added_lines(base, old)
    present = added_lines(base, new) + moved
    gone = own - present
    if gone and not strict:
        before, after = _words(own.elements()), _words(present.elements())
        missing = before - after
        may_hold_keys = not base and old.count(b"\n") < 200
        if not (may_hold_keys and any(map(_looks_like_a_key, missing))):
            lost = missing.total() - _renamed(missing, after - before, old, new)
            if 2 * lost <= before.total():
                return ()
    sample = [line.decode(errors="replace")[:200] for line in islice(gone, _SAMPLE)]
    more = [f"... and {len(gone) - _SAMPLE:,} more lines"] if len(gone) > _SAMPLE else []
    return (*sample, *more)


def _lines(text: bytes) -> Counter[bytes]:
    return Counter(filter(None, map(bytes.strip, text.split(b"\n"))))


def _words(lines: Iterable[bytes]) -> Counter[bytes]:
    return Counter(_WORD.findall(b"\n".join(lines).lower()))


def _renamed(missing: Counter[bytes], gained: Counter[bytes], old: bytes, new: bytes) -> int:
    """How many of the missing words gave way to a name that shares a part with them."""

    def parts(text: bytes, words: Counter[bytes]) -> dict[bytes, set[bytes]]:
        spelled = (word for word in set(_WORD.findall(text)) if word.lower() in words)
        return {word.lower(): set(map(bytes.lower, _PART.findall(word))) for word in spelled}

    fresh = {part for found in parts(new, gained).values() for part in found}
    akin = sum(missing[word] for word, found in parts(old, missing).items() if found & fresh)
    return min(akin, gained.total())


def _looks_like_a_key(word: bytes) -> bool:
    return len(word) >= 16 and sum(byte in b"0123456789" for byte in word) >= 3


def mostly_kept(old: str, new: str) -> bool:
    """For what is not text: at least half of each table's rows, or of the blocks, remain."""
    with open(old, "rb") as first, open(new, "rb") as second:
        if first.read(16) == snapshots.MAGIC == second.read(16):
            before, after = _rows(old), _rows(new)
            if before is not None and after is not None:
                return all(2 * after.get(table, 0) >= rows for table, rows in before.items())
        if starts_with(old, new):
            return False  # it was cut short
        first.seek(0), second.seek(0)
        blocks = iter(lambda: first.read(_BLOCK), b"")
        kept = sum(second.read(_BLOCK) == block for block in blocks)
    return 2 * kept * _BLOCK >= os.path.getsize(old)


def is_edited_version(old: str, new: str) -> bool:
    """Whether the file `new` has most of what `old` has, going by these two alone."""
    before, after = text_of(old), text_of(new)
    if before is None or after is None:
        return starts_with(new, old) or mostly_kept(old, new)
    return not lost_lines(b"", before, after, strict=False, moved=Counter())


def _rows(path: str) -> dict[str, int] | None:
    import sqlite3
    from urllib.parse import quote

    try:
        with closing(sqlite3.connect(f"file:{quote(path)}?immutable=1", uri=True)) as database:
            tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            names = [name.replace('"', '""') for (name,) in tables if name[:7] != "sqlite_"]
            return {n: database.execute(f'SELECT count(*) FROM "{n}"').fetchone()[0] for n in names}
    except sqlite3.Error:
        return None
