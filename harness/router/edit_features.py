"""What an applied edit looks like, as the names that its score of breaking a test adds up.

This runs after each edit, so it reads words and lines, and parses nothing.
"""

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from casel.harness.journal.paths import is_prose

MAX_BYTES = 300_000  # that are read of one edit's files
_LONG_LINE = r"(?m)^.{300,}"  # counts as one literal, or the patterns would take quadratic time
_MAX_DIFFERING = 20_000  # characters
MOST_FILES = 12  # that are read

_COMPILED = (".go", ".rs", ".java", ".c", ".cc", ".cpp", ".h", ".kt", ".swift", ".cs")
_CODE = (".py", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", *_COMPILED)
_TEST = r"(^|/)(tests?|__tests__|spec)/|(^|/)(test_|conftest)|[._](test|spec)\."
_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_REMARKS_OF_PYTHON = rf'''(?s)(?<![=(,] )(?<!\()r?""".*?(?:"""|\Z)|({_STRING})|#[^\n]*'''
_REMARKS = rf"(?s)({_STRING}|`[^`]*+`)|//[^\n]*|/\*.*?(?:\*/|\Z)"
_TOKEN = rf"{_STRING}|\w+|[^\w\s,;]"
_DEFINED = (
    r"(?m)\b(?:def|class|function|fn|struct|enum|trait|type|interface|const|var|let|as)\s+(\w+)"
    r"|^func (?:\([^()]*\) )?(\w+)|^(\w++) *(?::[^=\n]+)?=(?!=)"
)
_IMPORT = r"""(?m)^[ \t]*(?:from \S+ import|import|use) (\([^()]*\)|[^\n]*)"""
_SIGNATURE = r"\b(?:def|function|fn|func(?: \([^()]*\))?) (\w+)\(((?:[^()]|\([^()]*\))*+)\)"
_KNOWN = frozenset(
    (
        *(*dir(builtins), *keyword.kwlist, "self", "cls", "_", "f", "b", "r", "u", "func", "var"),
        *("const", "let", "nil", "true", "false", "null", "undefined", "this", "new", "string"),
        *("error", "err", "switch", "case", "default", "struct", "defer", "append", "make", "fn"),
        *("function", "export", "throw", "catch", "typeof", "pub", "mut", "impl", "match", "byte"),
    )
)


class FileEdit(NamedTuple):
    """A side is None where there is no file, and empty where it was not read."""

    path: str
    old: str | None
    new: str | None


class Before(NamedTuple):
    """What the trajectory tells."""

    paths: Sequence[str] = ()  # of the edit before this one
    broke: bool = False  # the latest check found a test broken


def features(edits: Sequence[FileEdit], before: Before) -> list[str]:
    names = {name for edit in edits[:MOST_FILES] for name in _of_file(edit)}
    if names - {"prose", "no code"}:
        names -= {"prose", "no code"}
    if len(edits) > 1:
        names.add("several files")
    if any(edit.path in before.paths for edit in edits):
        names.add("same file again")
    if before.broke:
        names.add("after a break")
    return sorted(names)


def is_within_functions(edit: FileEdit) -> bool:
    """A guess, from the indentation of the lines that differ."""
    old, new = (Counter((text or "").split("\n")) for text in (edit.old, edit.new))
    lines = [line for line in (old - new) + (new - old) if line.strip()]
    return bool(lines) and all(line[0] in " \t" and " def " not in line for line in lines)


def _of_file(edit: FileEdit) -> Iterator[str]:
    path = edit.path
    if is_prose(path):
        yield "prose"
    elif edit.old is None or edit.new is None:
        yield "new file" if edit.old is None else "deleted file"
    elif not path.endswith(_CODE) or not (edit.old or edit.new):
        yield "other file"
    else:
        remarks = _REMARKS_OF_PYTHON if path.endswith(".py") else _REMARKS
        texts = (re.sub(_LONG_LINE, lambda m: f'"{hash(m[0])}"', t) for t in (edit.old, edit.new))
        old, new = (re.sub(remarks, r"\1", text) for text in texts)
        yield from _of_code(path, old, new)


def _of_code(path: str, old: str, new: str) -> Iterator[str]:
    removed, added = _differing(old, new)
    if len(removed) + len(added) > _MAX_DIFFERING:
        yield from ("large", "code: rewrites")
        return
    gone, come = (re.findall(_TOKEN, text.replace("'", '"')) for text in (removed, added))
    if gone == come and not (path.endswith(".py") and _is_reindented(removed, added)):
        yield "no code"
        return
    kind = "test" if re.search(_TEST, path) else "code"
    lost, gained = Counter(gone) - Counter(come), Counter(come) - Counter(gone)
    if not re.sub(_IMPORT, "", f"{removed}\n{added}").strip():
        yield "only imports"
    elif path.endswith((".py", ".ts", ".tsx")) and _untyped(removed) == _untyped(added):
        yield "only types"
        lost.clear()
    elif not removed:
        yield f"{kind}: adds lines"
    elif not added:
        yield f"{kind}: removes lines"
    elif not lost:
        yield f"{kind}: adds words"
    else:
        yield f"{kind}: rewrites"
    if sum(lost.values()) > 12:
        yield "large"
    if any(word[0] == '"' or word[0].isdigit() for word in lost):
        yield f"{kind}: changes a literal"
    if kind == "code" and re.search(r"\b(raise|throw|panic)\b", removed + added):
        yield "changes an error"
    if sum(gained[c] - lost[c] for c in "([{") != sum(gained[c] - lost[c] for c in ")]}"):
        yield "unbalanced"
    yield from _of_names(path, old, new, lost, added)
    yield from _of_signatures(old, new)


def _differing(old: str, new: str) -> tuple[str, str]:
    """The lines that only one side has. A line that has moved is on neither."""
    sides = [Counter(filter(str.strip, text.split("\n"))) for text in (old, new)]
    return "\n".join((sides[0] - sides[1]).elements()), "\n".join((sides[1] - sides[0]).elements())


def _untyped(lines: str) -> list[str]:
    """Their words, less annotations and imports."""
    text = re.sub(_IMPORT, "", lines.replace("'", '"'))
    for _ in range(4):
        text = re.sub(r"([A-Z]\w*|list|dict|tuple|set|type)\[[^\[\]]*\]", "T", text)
    return re.findall(_TOKEN, re.sub(r"->[^:\n]*|(?<=\w): [^=,()\n]+", "", text))


def _is_reindented(removed: str, added: str) -> bool:
    return (
        removed != added and removed.count("\n") == added.count("\n") and removed[:8] != added[:8]
    )


def _of_names(path: str, old: str, new: str, lost: Counter[str], added: str) -> Iterator[str]:
    before, after = _defined(old), _defined(new)
    bare_old, bare_new, bare_added = (re.sub(_STRING, '""', text) for text in (old, new, added))
    words = set(re.findall(r"\w+", bare_new))
    if dropped := before - after:
        yield "drops a name in use" if dropped & words else "drops a name"
    elif after - before and not lost:
        yield "only defines more"
    unknown = set(re.findall(r"\b[^\W\d]\w*", bare_added)) - set(re.findall(r"\w+", bare_old))
    unknown -= after | _KNOWN | _bound(bare_added)
    if unknown & set(re.findall(r"(?<![.\w])\w+", bare_added)):
        yield "uses an unknown name"
    elif unknown & set(re.findall(r"\b(?:self|this|cls)\.(\w+)", bare_added)):
        yield "uses an unknown member"
    elif unknown:
        yield "uses a new attribute"
    if path.endswith(".go") and _imported(new) - words:
        yield "unused import"  # which Go does not compile


def _imported(text: str) -> set[str]:
    names = "\n".join(re.findall(_IMPORT, text))
    return set(re.findall(r'(\w+)(?:/v\d+)?"', re.sub(r'(?m)^[ \t]*\S+ ".*', "", names)))


def _defined(text: str) -> set[str]:
    imported = re.findall(r"\w+", " ".join(re.findall(_IMPORT, text)))
    return {*imported, *("".join(groups) for groups in re.findall(_DEFINED, text))}


def _bound(lines: str) -> set[str]:
    """Names that these lines assign or take as parameters, and the modules of imports."""
    binders = (
        r"(?m)^[ \t]*+(?:from\b|[\w., ()]+(?:: [^=\n]+)?:?=(?!=))[^\n=]*?(?= import|$|(?<==))"
        r"|\b(?:for\b.*?(?: in |:=)|lambda\b[^:\n]*|(?:def|func|fn|function)\b.*)"
        r"|\b\w++ ?:?=(?!=)|\b\w++:"
    )
    return set(re.findall(r"\w+", " ".join(re.findall(binders, lines))))


def _of_signatures(old: str, new: str) -> Iterator[str]:
    before, after = (Counter(re.findall(_SIGNATURE, text)) for text in (old, new))
    earlier = dict(list(before - after))
    for name, parameters in after - before:
        if name in earlier and _required(earlier[name]) != _required(parameters):
            yield "changes required parameters"
        elif name in earlier:
            yield "changes a signature"


def _required(parameters: str) -> int:
    flat = re.sub(r"\[[^\[\]]*\]|\([^()]*\)", "", re.sub(r"\[[^\[\]]*\]", "", parameters))
    return sum(bool(part.strip()) and not set(part) & set("=*?") for part in flat.split(","))
