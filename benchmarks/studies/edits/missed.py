"""Does the map of affected tests leave out a test that a real hunk breaks?

    python benchmarks/studies/edits/missed.py FOLDER

It takes the breaking hunks that collect.py found in the Python projects, cloned into FOLDER.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from collect import PROJECTS, cloned, git, records, states

from casel.gates.affected import choice
from casel.gates.affected.needs import TestMap, first_map
from casel.gates.affected.tracer import Tracer
from casel.gates.checks import reports
from casel.gates.contents import Contents
from casel.gates.verdicts.results import CheckResult

_PYTEST = "-m pytest -q -o addopts= -p no:cacheprovider --continue-on-collection-errors --tb=no"
_SETTINGS = {"imports": math.inf, "calls": 0}  # what decides, by the value of QUICK_SECONDS


def _traced(tree: Contents, scratch: Path) -> TestMap | None:
    (files := scratch / "files").mkdir()
    archive = git(Path(tree.root), "archive", tree.tree)
    subprocess.run(["tar", "-xC", files], input=archive, check=True)
    tracer, report = Tracer(tree, calls=True), scratch / "junit.xml"
    path = tracer.prepare(scratch, str(scratch), str(files))["PYTHONPATH"]
    started = time.monotonic()
    subprocess.run(
        [sys.executable, *_PYTEST.split(), "--assert=plain", f"--junitxml={report}"],
        cwd=files,
        env={
            **os.environ,
            "PYTHONPATH": f"{path}:{files}/src",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        },
        capture_output=True,
    )
    seconds = time.monotonic() - started
    tracer.finish(scratch)
    cases = reports.located(reports.junit(report.read_bytes()), tree.entries)
    seen = tracer.observed(cases, lambda path: False)
    result = CheckResult("tests", "", "passed", seconds=seconds, tests=cases)
    return seen and first_map(tree.tree, result, seen)


def main(folder: Path) -> None:
    """The map is that of the tree before each commit's first hunk."""
    counts: Counter[str] = Counter()
    for name in PROJECTS:
        clone = cloned(folder, name)
        for record in [] if (clone / "go.mod").exists() else records(name):
            if not any(record["broke"]):
                continue
            old, *trees = (
                Contents(str(clone), git(clone, "write-tree").decode().strip())
                for _ in states(clone, record["commit"])
            )
            with tempfile.TemporaryDirectory() as scratch:
                known = _traced(old, Path(scratch))
            for new, broke in zip(trees, record["broke"], strict=True):
                counts["breaking hunks"] += bool(broke)
                counts["with no map, so that all tests run"] += bool(broke and not known)
                for setting, choice.QUICK_SECONDS in _SETTINGS.items() if known and broke else ():
                    left_out = choice.unaffected(known, old, new)
                    missed = left_out & set(broke)
                    counts[f"by {setting}: some tests left out"] += bool(left_out)
                    counts[f"by {setting}: a broken test left out"] += bool(missed)
                    if missed:
                        print(name, record["commit"], setting, missed)
    print(*(f"{what}: {number}" for what, number in counts.items()), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
