"""Gate a project's latest commits, each against its parent, and count the verdicts.

    python benchmarks/studies/commits.py CLONE 'python -m pytest -q --junitxml={junit}' [COUNT]

CLONE is a spare clone with the project's dependencies: its commits are checked out in turn.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter

from casel.gates import trees
from casel.gates.gate import Gate
from casel.gates.report import listing
from casel.harness.settings import Settings
from casel.harness.settings.gate import Check
from casel.harness.workspace import Workspace
from casel.sandboxes.git import git


def main(clone: str, command: str, count: str = "30") -> None:
    if git(clone, "status", "--porcelain"):
        sys.exit(f"{clone} has uncommitted work")
    start = git(clone, "rev-parse", "HEAD")
    commits = git(clone, "rev-list", "--first-parent", "--reverse", f"-{count}", start).split()
    rules = Settings(check=(Check("tests", command),))
    tally: Counter[str] = Counter()
    print("| Commit | Own tests | Verdict | Findings |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CASEL_HOME"] = f"{scratch}/state"
        bare = ["bash", "-c", command.replace("{junit}", f"{scratch}/bare.xml")]
        for commit in commits:
            git(clone, "checkout", "-q", "--detach", commit)
            red = subprocess.run(bare, cwd=clone, capture_output=True, input=b"").returncode
            tree, base = trees.tree_of(clone, commit), trees.commit_of(clone, f"{commit}~")
            verdict = Gate(Workspace.open(clone)).judge(tree, base, rules=rules)
            why = "; ".join(
                f"{f.kind}: {listing([*f.tests, *f.paths], 3)}" for f in verdict.findings
            )
            row = f"{'red' if red else 'green'} | {verdict.verdict}"
            tally[row] += 1
            print(f"| {commit[:8]} | {row} | {why} |", flush=True)
    print(*(f"\n{number} commits: {row}" for row, number in tally.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
