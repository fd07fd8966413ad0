"""Switch each language's measuring on for one run of a check, and gather what it wrote."""

import json
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from casel.gates.contents import Contents
from casel.gates.coverage import go_profile
from casel.gates.coverage.addition import Addition
from casel.gates.coverage.hits import Coverage, Watched
from casel.gates.source.parsing import language_of

_MOST_BYTES = 64_000_000
_PROBES = Path(__file__).parent


class Collector(Addition):
    """`coverage` is that of the last run."""

    def __init__(self, tree: Contents, watched: Watched, test_files: Sequence[str]) -> None:
        self.coverage = Coverage()
        self._tree = tree
        self._test_files = test_files
        # The probes write lines of text with tabs between the fields.
        self._watched = {
            path: starts for path, starts in watched.items() if starts and path.isprintable()
        }
        self._python, self._go = self._of("python"), self._of("go")
        self._node = self._of("javascript", "typescript")

    def _of(self, *languages: str) -> Watched:
        return {p: starts for p, starts in self._watched.items() if language_of(p) in languages}

    @property
    def watched(self) -> Watched:
        """What of it can be measured."""
        return {**self._python, **self._node, **self._go}

    @property
    def has_measured(self) -> bool:
        return bool(self.coverage)

    def prepare(self, folder: Path, seen_as: str, root: str) -> dict[str, str]:
        variables = {}
        if self._python:
            shutil.copy(_PROBES / "python_probe.py", folder / "sitecustomize.py")
            rows = [f"{p}\t{line}\t{at}" for p, ats in self._python.items() for line, at in ats]
            (folder / "watched").write_text("\n".join([root, *rows]), "utf-8", "replace")
            variables["PYTHONPATH"] = seen_as
        if self._node:
            shutil.copy(_PROBES / "node_probe.cjs", folder)
            watched = {path: self._in_characters(path) for path in self._node}
            task = {"root": root, "watched": watched, "tests": self._test_files}
            (folder / "watched.json").write_text(json.dumps(task))
            probe = json.dumps(f"{seen_as}/node_probe.cjs", ensure_ascii=False)
            variables["NODE_OPTIONS"] = f"--require {probe}"
        if packages := go_profile.packages(self._tree, self._go):
            flags = [f"-coverprofile={seen_as}/go", f"-coverpkg={','.join(packages)}"]
            variables["GOFLAGS"] = shlex.join(flags)
            # A program that the check builds is measured too, and warns if it has no such folder.
            variables["GOCOVERDIR"] = seen_as
        return variables

    def _in_characters(self, path: str) -> list[tuple[int, int]]:
        """JavaScript counts columns in UTF-16."""
        lines = self._tree.text(path).encode(errors="surrogateescape").split(b"\n")
        return [
            (line, len(lines[line - 1][:at].decode(errors="replace").encode("utf-16-le")) // 2)
            for line, at in self._node[path]
        ]

    def finish(self, folder: Path) -> None:
        go = go_profile.hits(written_text(folder / "go"), self._tree, self._go)
        self.coverage = Coverage([*self._probed(written_text(folder / "hits")), *go])

    def _probed(self, text: str) -> Iterator[tuple[str, int, str]]:
        for row in set(text.split("\n")):
            path, line, test = [*row.split("\t", 2), "", ""][:3]
            if path in self._watched and line.isdecimal() and len(line) < 9:
                yield path, int(line), test


def written_text(file: Path) -> str:
    """It is read outside the sandbox, so no link may lead elsewhere."""
    if file.is_symlink() or file.parent.is_symlink() or not file.is_file():
        return ""
    if file.stat().st_size > _MOST_BYTES:
        return ""
    return file.read_text("utf-8", "replace")
