"""What does a turn's gate cost after a one-file edit, in a project with a long pytest suite?

    python benchmarks/studies/edits/turn_cost.py PYTHON CLONE

PYTHON has pytest and what the project needs. Each edit takes back a source file's latest commit.
CLONE is copied, and stays as it is.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from collect import git

from casel.gates.affected import choice
from casel.gates.affected.needs import TestMap
from casel.gates.contents import Contents

EDITS = 100
TIMED = 5  # of those that leave tests out, spread evenly by their share
_PYTEST = "-m pytest -q -p no:cacheprovider --tb=no"  # tracebacks of expected failures are slow


class Edit(NamedTuple):
    share: float  # of the suite's time, by the map
    path: str
    text: str
    left_out: set[str]


def timed(top: Path, *argv: str) -> tuple[float, str]:
    """Its CPU seconds, and its output."""
    env = {**os.environ, "CASEL_HOME": str(top.parent / "state"), "CASEL_RESIDENT": "0"}
    before = sum(os.times()[2:4])
    done = subprocess.run(argv, cwd=top, env=env, stdout=subprocess.PIPE, text=True)
    return sum(os.times()[2:4]) - before, done.stdout


def gate(top: Path) -> tuple[float, dict[str, Any]]:
    """No parent is told the CPU time of a sandbox, so the check writes down its own."""
    (times := top.parent / "times" / "check").write_text("")
    argv = (sys.executable, "-m", "casel.cli", "gate", "--when", "turn", "--json")
    seconds, output = timed(top, *argv)
    inside = re.findall(r"(\d+)m([\d.]+)s", times.read_text())
    assert inside, f"the check did not run: {output}"
    return seconds + sum(60 * int(m) + float(s) for m, s in inside), json.loads(output)


def set_up(python: str, clone: Path, top: Path) -> None:
    git(top.parent, "clone", "-q", str(clone), str(top))
    git(top, "remote", "remove", "origin")  # or the base lacks casel.toml, and needs a full run
    _, prefixes = timed(top, python, "-c", "import sys; print(sys.prefix, sys.base_prefix)")
    (times := top.parent / "times").mkdir()
    run = f"{python} {_PYTEST} --junitxml={{junit}}; s=$?; times >> {times}/check; exit $s"
    (top / "casel.toml").write_text(
        f"sandbox.readable = {json.dumps(prefixes.split())}\nsandbox.writable = ['{times}']\n"
        f"gate.reruns = 0\n[[check]]\nname = 'tests'\nrun = '{run}'\ntimeout = 1800\n"
    )
    git(top, "add", "casel.toml")
    git(top, "-c", "user.name=study", "-c", "user.email=study@example.com", "commit", "-qm", "Gate")


def sample(known: TestMap, head: Contents) -> list[Edit]:
    """Of the source files that changed last, less those last changed by a sweep of many files."""
    top = Path(head.root)
    log = git(top, "log", "--no-merges", "-n600", "--name-only", "--format=%x00%H").decode()
    latest: dict[str, tuple[str, int]] = {}
    for commit, *paths in map(str.split, log.split("\0")[1:]):
        for path in paths:
            latest.setdefault(path, (commit, len(paths)))
    needed = {need.partition(":")[2] for needs in known.needs.values() for need in needs}
    edits: list[Edit] = []
    for path, (commit, size) in latest.items():
        is_source = path in needed and path.endswith(".py") and path not in known.needs
        if not is_source or size > 10 or len(edits) == EDITS:
            continue
        if text := git(top, "show", f"{commit}^:{path}").decode():
            left_out = choice.unaffected(known, head, head.edited({path: head.entry_for(text)}))
            share = known.cost(known.needs.keys() - left_out) / known.cost(known.needs)
            edits.append(Edit(share, path, text, left_out))
    return sorted(edits, key=lambda edit: edit[:2])


def main(top: Path) -> None:
    seconds, verdict = gate(top)
    print(f"the first gate, which learns the map: {seconds:.1f} s, {verdict['verdict']}")
    (file,) = top.parent.glob(f"state/workspaces/*/gate/maps/*/{verdict['tree']}.json")
    known, head = TestMap.from_json(json.loads(file.read_text())), Contents(str(top), file.stem)
    edits = sample(known, head)
    shares = [edit.share for edit in edits]
    print(f"{len(known.groups):,} tests in {len(known.needs) - 1} files; {len(edits)} edits")
    print("quartiles of an edit's share:", [round(q, 3) for q in statistics.quantiles(shares)])
    print(f"mean {statistics.mean(shares):.2f}; at most a fifth: {sum(s <= 0.2 for s in shares)}")
    print("all tests run for", sum(not edit.left_out for edit in edits))
    time_edits(top, edits)


def time_edits(top: Path, edits: list[Edit]) -> None:
    narrow = [edit for edit in edits if edit.left_out]
    print(f"the median share of the others: {statistics.median(e.share for e in narrow):.3f}")
    for number in range(TIMED):
        share, path, text, _ = narrow[len(narrow) * (2 * number + 1) // (2 * TIMED)]
        (top / path).write_text(text)
        seconds, verdict = gate(top)
        print(f"{path}: {share:.0%} by the map; the gate {seconds:.1f} s, {verdict['verdict']}")
        git(top, "restore", path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch).resolve() / "project"
        python = os.path.abspath(sys.argv[1])
        set_up(python, Path(sys.argv[2]).resolve(), project)
        main(project)
        print(f"the suite without casel: {timed(project, python, *_PYTEST.split())[0]:.1f} s")
