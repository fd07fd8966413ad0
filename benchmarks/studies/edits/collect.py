"""Apply real commits hunk by hunk, and run the whole suite after each hunk.

python benchmarks/studies/edits/collect.py FOLDER [PROJECT...]
"""

import json
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import suites

PROJECTS = tomllib.loads(Path(__file__).with_name("projects.toml").read_text())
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


def replay(clone: Path, commit: str) -> dict[str, Any]:
    """All but the commit's code is applied first. No steps, if it does not qualify."""
    record: dict[str, Any] = {"commit": commit, "steps": []}
    names = git(clone, "diff", "--name-only", "--no-renames", f"{commit}^", commit).decode().split()
    paths = [path for path in names if _CODE.fullmatch(path)]
    if len(paths) not in range(1, HUNKS.stop) or all(map(_TEST.search, paths)):
        return record
    edits = [(path, content) for path in paths for content in hunks(clone, commit, path)]
    if len(edits) not in HUNKS:
        return record
    git(clone, "checkout", "-qf", "--detach", commit)
    git(clone, "clean", "-qfd", "-e", "__pycache__")
    git(clone, "restore", "-SW", "--source", f"{commit}^", "--", *paths)
    last = _run(clone, paths)
    if len(last.passed) < 20 or len(last.failed) > len(last.passed) / 10:
        return record  # too old for today's tools
    record |= {"tree": _tree(clone), "failed": sorted(last.failed), "seconds": last.seconds}
    for path, content in edits:
        if content is None:
            (clone / path).unlink()
        else:
            (clone / path).parent.mkdir(parents=True, exist_ok=True)
            (clone / path).write_bytes(content)
        git(clone, "add", "-f", "--", path)
        now = _run(clone, [path])
        step = {"path": path, "tree": _tree(clone), "failed": sorted(now.failed)}
        record["steps"].append(step | {"broke": _broke(last, now)})
        last = now
    return record


def _broke(before: suites.Run, after: suites.Run) -> list[str]:
    """A test that is gone counts only if its file or its suite no longer loads."""
    unloaded = {name for name in after.failed - before.failed if "::" not in name}
    return sorted(
        test
        for test in before.passed - after.passed
        if test in after.failed or not after.passed or test.partition("::")[0] in unloaded
    )


def _run(clone: Path, changed: list[str]) -> suites.Run:
    for path in map(clone.joinpath, changed):  # Python would miss an edit within the same second
        for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):
            compiled.unlink()
    return suites.run(clone)


def _tree(clone: Path) -> str:
    return git(clone, "write-tree").decode().strip()


def records(folder: Path, name: str) -> list[dict[str, Any]]:
    file = folder / f"{name}.jsonl"
    return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []


def collect(folder: Path, wanted: list[str]) -> None:
    """The project with the fewest edits goes next, so it can be stopped and resumed at any time."""
    waiting, counts = {}, {}
    for name in wanted:
        project = PROJECTS[name]
        if not (clone := folder / name).exists():
            address = f"https://github.com/{project['repository']}"
            subprocess.run(["git", "clone", "-q", address, clone], check=True)
        done = {record["commit"]: len(record["steps"]) for record in records(folder, name)}
        commits = git(clone, "rev-list", "--no-merges", "-n400", project["head"]).decode().split()
        waiting[name], counts[name] = [c for c in commits if c not in done], sum(done.values())
    while names := [name for name in wanted if waiting[name] and counts[name] < EDITS]:
        name = min(names, key=counts.__getitem__)
        record = replay(folder / name, waiting[name].pop(0))
        counts[name] += len(record["steps"])
        with (folder / f"{name}.jsonl").open("a") as file:
            print(json.dumps(record), file=file)


if __name__ == "__main__":
    collect(Path(sys.argv[1]).resolve(), sys.argv[2:] or [*PROJECTS])
