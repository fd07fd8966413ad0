"""What differs between two sides of a day, apart from times, ids and process ids.

Both sides have the same paths and ports, so those need no normalising.
"""

import difflib
import os
import re
import sqlite3
import stat
import subprocess
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.workday.day import Observation
from benchmarks.workday.machine import PROJECT

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_VARYING = {
    "<time>": [
        r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?",
        rf"{_MONTH} +\d+ \d\d:\d\d(?!:)",  # ls -l
        r"\b\d\d?:\d\d:\d\d(\s[AP]M)?",
        r"(?<=\?t=)\d{13}",  # Vite's mark on a module that has changed
    ],
    "<duration>": [r"\b\d+(\.\d+)? ?m?s\b", r'(?<="duration":)[\d.]+'],
    "<id>": [
        r"(?<= object at )0x[0-9a-f]+",
        r"(?<=in background with ID: )\w+",  # this and the next two are Claude Code's
        r'(?<=stopped task: )\w+|(?<="task_id":")\w+',
        r"[0-9a-f-]{36}/tasks/\w+",
    ],
    "<pid>": [r"(?<=\bPID: )\d+"],
}
_SHOWN = 12  # lines of one difference


class Side:
    """What a side left in its folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        objects = self._git("cat-file", "--batch-all-objects", "--batch-check").splitlines()
        self._commits = [line.split()[0] for line in objects if " commit " in line]

    def normalised(self, text: str) -> str:
        for name, patterns in _VARYING.items():
            text = re.sub("|".join(patterns), name, text)
        return re.sub(r"\b[0-9a-f]{7,40}\b", self._unless_commit, text)

    def _unless_commit(self, found: re.Match[str]) -> str:
        """A commit's id follows from its time. Any other hash must be the same."""
        is_commit = any(commit.startswith(found[0]) for commit in self._commits)
        return "<commit>" if is_commit else found[0]

    def history(self) -> str:
        """The repository by what it means: its files hold times and inodes."""
        branches = self._git("for-each-ref", "--format=%(refname)", "refs/heads", "refs/tags")
        logs = [self._git("log", "--format=%an: %s %d", "--patch", ref) for ref in branches.split()]
        others = [("status", "--short", "--branch"), ("stash", "list"), ("config", "--local", "-l")]
        text = "".join([*logs, *(self._git(*words) for words in others)])
        # A file that names the time at which it was generated has another id on each side.
        return self.normalised(re.sub(r"(?m)^index \w+\.\.\w+", "index", text))

    def files(self) -> dict[str, int]:
        """The mode of each path in the project and in the day's part of /tmp."""
        found = {}
        for top in (PROJECT, "tmp"):
            for parent, folders, names in os.walk(self.folder / top):
                folders[:] = [name for name in folders if name != ".git"]
                for path in (Path(parent, name) for name in folders + names):
                    found[str(path.relative_to(self.folder))] = path.lstat().st_mode
        return found

    def meaning(self, name: str) -> str:
        """A file's content, for when its bytes differ from the other side's."""
        path = self.folder / name
        if path.suffix == ".pyc":  # it holds its source's time
            return ""
        if path.suffix == ".sqlite3":
            with closing(sqlite3.connect(path)) as database:
                return self.normalised("\n".join(database.iterdump()))
        return self.normalised(path.read_bytes().decode(errors="backslashreplace"))

    def _git(self, *words: str) -> str:
        env = {"PATH": os.environ["PATH"], "GIT_OPTIONAL_LOCKS": "0"}
        argv = ["git", "-C", self.folder / PROJECT, *words]
        return subprocess.check_output(argv, env=env, text=True)


def in_step(sides: tuple[Side, Side], seen: tuple[Observation, Observation]) -> list[str]:
    lines = []
    if seen[0].status != seen[1].status:
        lines.append(f"exit status {seen[0].status}, then {seen[1].status}")
    for stream in ("stdout", "stderr"):
        texts = [
            side.normalised(getattr(each, stream)) for side, each in zip(sides, seen, strict=True)
        ]
        lines += _diff(stream, *texts)
    return lines


def in_trees(first: Side, second: Side) -> Iterator[list[str]]:
    """Each difference as lines. A folder that one side lacks counts once."""
    if lines := _diff("the repository", first.history(), second.history()):
        yield lines
    ours, theirs = first.files(), second.files()
    alone = ours.keys() ^ theirs.keys()
    for name in sorted(alone):
        if os.path.dirname(name) not in alone:
            yield [f"{name}: only on the {'first' if name in ours else 'second'} side"]
    for name in sorted(ours.keys() & theirs.keys()):
        if ours[name] != theirs[name]:
            yield [f"{name}: {stat.filemode(ours[name])}, then {stat.filemode(theirs[name])}"]
        elif lines := _in_file(name, ours[name], first, second):
            yield lines


def _in_file(name: str, mode: int, first: Side, second: Side) -> list[str]:
    one, other = first.folder / name, second.folder / name
    if stat.S_ISLNK(mode):
        return _diff(name, os.readlink(one), os.readlink(other))
    if stat.S_ISREG(mode) and one.read_bytes() != other.read_bytes():
        return _diff(name, first.meaning(name), second.meaning(name))
    return []


def _diff(title: str, first: str, second: str) -> list[str]:
    if first == second:
        return []
    diff = list(difflib.unified_diff(first.split("\n"), second.split("\n"), lineterm="", n=0))
    lines = [f"  {line[:200]}" for line in diff[2:] if not line.startswith("@@")]
    if len(lines) > _SHOWN:
        lines[_SHOWN:] = [f"  and {len(lines) - _SHOWN} more lines"]
    return [f"{title}:", *lines]
