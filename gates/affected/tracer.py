"""Switch the probes on for one run of a check, and turn their edges into each group's needs."""

import json
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from casel.gates.affected.needs import ALL, ANY, Observed
from casel.gates.contents import Contents
from casel.gates.coverage.addition import Addition
from casel.gates.coverage.collector import written_text
from casel.gates.verdicts.results import Case

_PROBES = Path(__file__).parent
# `warnings` passes over the frames of a file whose path has these two words, as it must here.
_FOLDER = "importlib_bootstrap"
_SETTINGS_OF_NODE = ("package", "tsconfig", "jsconfig", "jest", "vite", "babel", ".")


class Tracer(Addition):
    """`left_out` are files that pytest is not to collect."""

    def __init__(self, tree: Contents, calls: bool, left_out: Collection[str] = ()) -> None:
        self._tree = tree
        self._task = ["calls" if calls else "", *left_out]
        self._python = any(path.endswith(".py") for path in tree.entries)
        self._node = any(path.endswith("package.json") for path in tree.entries)
        self._edges: dict[str, set[str]] = defaultdict(set)
        self._seconds: dict[str, float] = defaultdict(float)

    @property
    def applies(self) -> bool:
        return self._python or self._node

    @property
    def has_measured(self) -> bool:
        return bool(self._edges)

    def prepare(self, folder: Path, seen_as: str, root: str) -> dict[str, str]:
        variables, own = {}, folder / _FOLDER
        own.mkdir()
        (own / "task").write_text("\n".join([root, *self._task]), "utf-8", "replace")
        (own / "edges").touch()
        (own / "edges").chmod(0o666)  # a test may give up its rights
        if self._python:
            shutil.copy(_PROBES / "python_probe.py", own / "sitecustomize.py")
            variables["PYTHONPATH"] = f"{seen_as}/{_FOLDER}"
        if self._node:
            shutil.copy(_PROBES / "node_probe.cjs", own)
            probe = json.dumps(f"{seen_as}/{_FOLDER}/node_probe.cjs", ensure_ascii=False)
            variables["NODE_OPTIONS"] = f"--require {probe}"
        return variables

    def finish(self, folder: Path) -> None:
        self._edges.clear()
        self._seconds.clear()
        for row in written_text(folder / _FOLDER / "edges").splitlines():
            owner, _, need = row.partition("\t")
            if need.startswith("seconds:"):
                with suppress(ValueError):
                    self._seconds[owner.removeprefix("group:")] += float(need[8:])
            else:
                self._edges[owner].add(need)

    def observed(self, cases: Sequence[Case], is_built: Callable[[str], bool]) -> Observed | None:
        """None unless the report and the probes tell of the same test files.

        `is_built` knows the files that were made from the tree in some way that no probe saw.
        """
        names = {owner[6:] for owner in self._edges if owner.startswith("group:")}
        dotted = {name.replace("/", "."): name for name in names}
        groups = {c.id: dotted.get(c.id.partition("::")[0], c.file) for c in cases}
        if not self._edges["ran"] <= set(groups.values()) <= names:
            return None
        shared = self._reached([ALL, *self._read_by_the_runner(names)])
        reached = {name: self._reached([f"group:{name}"], shared) for name in names}
        needs = self._kept({ALL: shared, **reached}, is_built)
        by_pytest = set(self._seconds)
        if by_pytest and by_pytest != names:
            return None  # two runners, each with its own way to leave tests out
        return Observed("pytest" if by_pytest else "node", needs, groups, dict(self._seconds))

    def _read_by_the_runner(self, names: Iterable[str]) -> list[str]:
        """Its settings, and whatever else it read that is no test's module."""
        used = set[str]().union(*(self._edges[f"group:{name}"] for name in names))
        return [
            need
            for need in self._edges["runner"]
            if need[5:] in self._tree.entries
            if need not in used or PurePosixPath(need[5:]).name.startswith(_SETTINGS_OF_NODE)
        ]

    def _reached(self, starts: Sequence[str], known: Collection[str] = ()) -> set[str]:
        found, waiting = set(starts), list(starts)
        while waiting:
            for need in self._edges.get(waiting.pop(), ()):
                if need not in found and need not in known:
                    found.add(need)
                    waiting.append(need)
        return found

    def _kept(
        self, reached: dict[str, set[str]], is_built: Callable[[str], bool]
    ) -> dict[str, set[str]]:
        entries = self._tree.entries
        parts = {part for path in entries for part in PurePosixPath(path).with_suffix("").parts}

        def kept(need: str) -> str:
            kind, _, name = need.partition(":")
            if kind == "module":
                is_own = any(found.startswith("run:") for found in self._edges.get(need, ()))
                may_be_own = "." not in name or name.partition(".")[0] in parts
                return f"name:{name}" if may_be_own and not is_own else ""
            if kind in ("read", "run") and name not in entries:
                return ANY if name not in self._edges["written"] and is_built(name) else need
            return "" if kind == "group" else need

        forms = {need: kept(need) for need in set[str]().union(*reached.values())}
        return {group: {forms[n] for n in needs} - {""} for group, needs in reached.items()}
