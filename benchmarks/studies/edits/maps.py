"""Measure the map of affected tests on real Python projects. PYTHON runs their pytest.

    python benchmarks/studies/edits/maps.py missed PYTHON FOLDER
    python benchmarks/studies/edits/maps.py share PYTHON CLONE

`missed` takes the edits that collect.py left in FOLDER. `share` makes one full run, takes back the
latest change of each of 100 source files in turn, and adds up the times of the affected test files.
"""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from collect import PROJECTS, git, records

from casel.gates.affected import choice
from casel.gates.affected.needs import TestMap, first_map
from casel.gates.affected.tracer import Tracer
from casel.gates.checks import reports
from casel.gates.contents import Contents
from casel.gates.verdicts.results import CheckResult

_PYTEST = "-m pytest -q -o addopts= -p no:cacheprovider --continue-on-collection-errors --tb=no"
_SETTINGS = {"imports": math.inf, "calls": 0}  # what decides, by the value of QUICK_SECONDS


def learned(python: str, tree: Contents, store: Path) -> TestMap | None:
    """From one traced run, which is kept in `store`."""
    if not (file := store / f"{tree.tree}.json").exists():
        store.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            known = _traced(python, tree, Path(scratch))
        file.write_text(json.dumps(known and known.as_json()))
    stored = json.loads(file.read_text())
    return stored and TestMap.from_json(stored)


def _traced(python: str, tree: Contents, scratch: Path) -> TestMap | None:
    (files := scratch / "files").mkdir()
    archive = git(Path(tree.root), "archive", tree.tree)
    subprocess.run(["tar", "-xC", files], input=archive, check=True)
    tracer, report = Tracer(tree, calls=True), scratch / "junit.xml"
    path = tracer.prepare(scratch, str(scratch), str(files))["PYTHONPATH"]
    started = time.monotonic()
    subprocess.run(
        [python, *_PYTEST.split(), "--assert=plain", f"--junitxml={report}"],
        cwd=files,
        env={**os.environ, "PYTHONPATH": f"{path}:{files}/src"},
        capture_output=True,
    )
    seconds = time.monotonic() - started
    tracer.finish(scratch)
    cases = reports.located(reports.junit(report.read_bytes()), tree.entries)
    seen = tracer.observed(cases, lambda path: False)
    result = CheckResult("tests", "", "passed", seconds=seconds, tests=cases)
    return seen and first_map(tree.tree, result, seen)


def missed(python: str, folder: Path) -> None:
    """The map is that of the tree before each commit's first hunk."""
    counts: Counter[str] = Counter()
    for name in PROJECTS:
        root = str(folder / name)
        for record in [] if os.path.exists(f"{root}/go.mod") else records(folder, name):
            if not (steps := [step for step in record["steps"] if step["broke"]]):
                continue
            old = Contents(root, record["tree"])
            known = learned(python, old, folder / "maps")
            for step in steps:
                counts["breaking edits"] += 1
                counts["with no map"] += not known
                files = {test.partition("::")[0] for test in step["broke"]}
                for setting, choice.QUICK_SECONDS in _SETTINGS.items() if known else ():
                    left_out = choice.unaffected(known, old, Contents(root, step["tree"]))
                    counts[f"by {setting}: some tests left out"] += bool(left_out)
                    counts[f"by {setting}: a broken test left out"] += bool(files & left_out)
                    if files & left_out:
                        print(name, record["commit"], step["path"], setting, files & left_out)
    print(*(f"{what}: {number}" for what, number in counts.items()), sep="\n")


def share(python: str, clone: Path) -> None:
    head = Contents(str(clone), git(clone, "rev-parse", "HEAD^{tree}").decode().strip())
    known = learned(python, head, clone / ".git" / "maps")
    assert known, "the run gave no map"
    log = git(clone, "log", "--no-merges", "-n600", "--name-only", "--format=%x00%H").decode()
    latest: dict[str, tuple[str, int]] = {}
    for commit, *paths in map(str.split, log.split("\0")[1:]):
        for path in paths:
            latest.setdefault(path, (commit, len(paths)))
    needed = {need.partition(":")[2] for needs in known.needs.values() for need in needs}
    shares = []
    for path, (commit, size) in latest.items():
        is_source = path in needed and path.endswith(".py") and path not in known.needs
        if is_source and size <= 10 and (text := git(clone, "show", f"{commit}^:{path}")):
            edited = head.edited({path: head.entry_for(text.decode())})
            left_out = choice.unaffected(known, head, edited)
            shares.append(known.cost(known.needs.keys() - left_out) / known.cost(known.needs))
        if len(shares) == 100:
            break
    print(f"{len(known.groups):,} tests in {len(known.needs) - 1} files; {len(shares)} edits")
    print("quartiles of an edit's share:", [round(q, 3) for q in statistics.quantiles(shares)])
    print(f"mean {statistics.mean(shares):.2f}; at most a fifth: {sum(s <= 0.2 for s in shares)}")


if __name__ == "__main__":
    {"missed": missed, "share": share}[sys.argv[1]](sys.argv[2], Path(sys.argv[3]).resolve())
