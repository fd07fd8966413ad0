"""Apply real commits hunk by hunk, and run the whole suite after each hunk.

    python benchmarks/studies/edits/collect.py FOLDER [PROJECT...]

It clones the projects into FOLDER and adds to results.jsonl, from each project's last commit there.
It needs Go, and pytest for this Python.
"""

import json
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import suites

PROJECTS = tomllib.loads(Path(__file__).with_name("projects.toml").read_text())
# A row for each commit: the test files that each hunk broke, and the CPU seconds of each test file.
RESULTS = Path(__file__).with_name("results.jsonl")
EDITS = 200  # of each project, at most
HUNKS = range(2, 16)  # in a commit
_CODE = re.compile(r"(?!docs?/|examples?/|bench|performance/|setup\.py).*\.(py|go)")
_TEST = re.compile(r"(^|/)tests?/|(^|/)test_|_test\.go")
_HUNK = re.compile(rb"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


def git(clone: Path, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True).stdout


def hunks(clone: Path, commit: str, path: str) -> Iterator[bytes | None]:
    """The file after each of its hunks, from the top. None if it is deleted."""
    old, new = (git(clone, "show", f"{c}:{path}").split(b"\n") for c in (f"{commit}^", commit))
    if not git(clone, "ls-tree", commit, "--", path):
        yield None
        return
    patch = git(clone, "diff", "-U3", "--no-renames", f"{commit}^", commit, "--", path)
    for found in list(_HUNK.finditer(patch))[:-1]:
        old_start, old_length, new_start, new_length = (int(n or 1) for n in found.groups())
        yield b"\n".join(new[: new_start + new_length - 1] + old[old_start + old_length - 1 :])
    yield b"\n".join(new)


def edits_of(clone: Path, commit: str) -> list[tuple[str, bytes | None]]:
    """The hunks of its code, in order. Empty if the commit does not qualify."""
    names = git(clone, "diff", "--name-only", "--no-renames", f"{commit}^", commit).decode().split()
    paths = [path for path in names if _CODE.fullmatch(path)]
    if len(paths) not in range(1, HUNKS.stop) or all(map(_TEST.search, paths)):
        return []
    edits = [(path, content) for path in paths for content in hunks(clone, commit, path)]
    return edits if len(edits) in HUNKS else []


def states(clone: Path, commit: str) -> Iterator[list[str]]:
    """Check out the commit less its code, and then add each hunk. Gives the paths that changed."""
    if not (edits := edits_of(clone, commit)):
        return
    paths = sorted({path for path, _ in edits})
    git(clone, "checkout", "-qf", "--detach", commit)
    git(clone, "clean", "-qfd", "-e", "__pycache__")
    git(clone, "restore", "-SW", "--source", f"{commit}^", "--", *paths)
    yield paths
    for path, content in edits:
        if content is None:
            (clone / path).unlink()
        else:
            (clone / path).parent.mkdir(parents=True, exist_ok=True)
            (clone / path).write_bytes(content)
        git(clone, "add", "-f", "--", path)
        yield [path]


def replay(clone: Path, commit: str) -> dict[str, Any] | None:
    runs = (_run(clone, changed) for changed in states(clone, commit))
    first = next(runs, None)
    if not first or len(first.passed) < 20 or len(first.failed) > len(first.passed) / 10:
        return None  # too old for today's tools
    return {
        "project": clone.name,
        "commit": commit,
        "broke": [_broke(*two) for two in pairwise([first, *runs])],
        "seconds": {file: round(seconds, 4) for file, seconds in first.seconds.items()},
    }


def _broke(before: suites.Run, after: suites.Run) -> list[str]:
    """Files, or "." in Go. A test that is gone counts only if its file or suite no longer loads."""
    unloaded = {name for name in after.failed - before.failed if "::" not in name}
    tests = (
        test
        for test in before.passed - after.passed
        if test in after.failed or not after.passed or test.partition("::")[0] in unloaded
    )
    return sorted({test.partition("::")[0] if "::" in test else "." for test in tests})


def _run(clone: Path, changed: list[str]) -> suites.Run:
    for path in map(clone.joinpath, changed):  # Python would miss an edit within the same second
        for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):
            compiled.unlink()
    return suites.run(clone)


def records(name: str) -> list[dict[str, Any]]:
    rows = RESULTS.read_text().splitlines() if RESULTS.exists() else []
    return [record for record in map(json.loads, rows) if record["project"] == name]


def cloned(folder: Path, name: str) -> Path:
    if not (clone := folder / name).exists():
        address = f"https://github.com/{PROJECTS[name]['repository']}"
        subprocess.run(["git", "clone", "-q", address, clone], check=True)
    return clone


def collect(folder: Path, wanted: list[str]) -> None:
    """The project with the fewest edits goes next, so it can be stopped and resumed at any time."""
    waiting, counts = {}, {}
    for name in wanted:
        log = git(cloned(folder, name), "rev-list", "--no-merges", "-n400", PROJECTS[name]["head"])
        commits, done = log.decode().split(), records(name)
        waiting[name] = commits[commits.index(done[-1]["commit"]) + 1 :] if done else commits
        counts[name] = sum(len(record["broke"]) for record in done)
    while names := [name for name in wanted if waiting[name] and counts[name] < EDITS]:
        name = min(names, key=counts.__getitem__)
        if record := replay(folder / name, waiting[name].pop(0)):
            counts[name] += len(record["broke"])
            with RESULTS.open("a") as file:
                print(json.dumps(record), file=file)


if __name__ == "__main__":
    collect(Path(sys.argv[1]).resolve(), sys.argv[2:] or [*PROJECTS])
