"""Judge only the new code of a project's latest commits, and count the alarms and the runs.

    python benchmarks/studies/new_code.py CLONE RULES [COUNT [SKIP]]

CLONE has the project's dependencies, and RULES is a casel.toml for all commits. A commit with
too little new code can raise no alarm, so its checks are not run.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from casel.gates.checks.runner import CheckRunner, Results
from casel.gates.contents import Contents
from casel.gates.review import unnoticed, untested
from casel.gates.review.change import Change
from casel.gates.review.new_code import NewCode
from casel.gates.review.parsed_change import ParsedChange
from casel.harness.settings import Settings, load
from casel.harness.workspace import Workspace


def git(clone: str, *arguments: str) -> list[str]:
    return subprocess.check_output(["git", "-C", clone, *arguments], text=True).split()


def judge(ws: Workspace, rules: Settings, commit: str) -> tuple[str, int, list[str]]:
    """The outcome, the runs of checks besides the candidate's own, and what was said."""
    base, *trees = git(ws.root, "rev-parse", f"{commit}~", f"{commit}~:", f"{commit}:")
    change = Change(Contents(ws.root, trees[0]), Contents(ws.root, trees[1]), rules.gate.tests)
    replays = int(change.replayed().tree not in trees)
    runner = CheckRunner(ws, rules, base, False)
    code = NewCode(runner, change, rules, "merge", False)
    has_grown = (
        any(each.growth > 0 for each in code.edited) and change.reversed() is not change.base
    )
    if not (code.changed or has_grown):
        return "too small", replays, []
    after = code.run(rules.check, 1)
    if any(result.status != "passed" for result in after.values()):
        return "red", replays, []

    def on_old_code() -> Results:
        nonlocal replays
        replays += 1
        return runner.results(change.reversed(), rules.check, reuse_failures=True)

    parsed = ParsedChange(change, {}, after)
    findings = untested.findings(code) or list(unnoticed.findings(code, parsed, on_old_code))
    found = [f"{f.kind} {f.paths[0]}:{f.line}: {f.message}" for f in findings]
    return "alarm" if found else "quiet", replays + code.trials.runs, [*found, *code.notes()]


def main(clone: str, rules_file: str, count: str = "50", skip: str = "0") -> None:
    rules = load.parse(Path(rules_file).read_bytes())
    outcomes: Counter[str] = Counter()
    costs: Counter[int] = Counter()
    print("| Commit | Outcome | Further runs | Findings and notes |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("CASEL_HOME", f"{scratch}/state")
        ws = Workspace.open(clone)
        for commit in git(clone, "rev-list", "--first-parent", f"-{count}", f"HEAD~{skip}"):
            outcome, runs, said = judge(ws, rules, commit)
            outcomes[outcome] += 1
            costs[runs] += 1
            print(f"| {commit[:8]} | {outcome} | {runs} | {'; '.join(said)} |", flush=True)
    print(f"\nCommits by outcome: {dict(outcomes)}\nBy further runs: {dict(sorted(costs.items()))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
