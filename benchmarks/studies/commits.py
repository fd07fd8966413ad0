"""Gate a project's latest commits, each against its parent, and count the verdicts.

    python benchmarks/studies/commits.py CLONE RULES [COUNT]

CLONE is a spare clone with the project's dependencies: its commits are checked out in turn.
RULES is a casel.toml for all of them. "Own tests" are its checks, run bare in the clone.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from casel.gates import trees
from casel.gates.gate import Gate
from casel.gates.verdicts.plain_text import listing
from casel.harness.settings import Settings, load
from casel.harness.workspace import Workspace


def git(clone: str, *arguments: str) -> str:
    return subprocess.check_output(["git", "-C", clone, *arguments], text=True)


def is_green(clone: str, rules: Settings, scratch: str) -> bool:
    script = "\n".join(check.run for check in rules.check).replace("{junit}", f"{scratch}/bare.xml")
    done = subprocess.run(["bash", "-ec", script], cwd=clone, capture_output=True, input=b"")
    return done.returncode == 0


def main(clone: str, rules_file: str, count: str = "30") -> None:
    if git(clone, "status", "--porcelain"):
        sys.exit(f"{clone} has uncommitted work")
    commits = git(clone, "rev-list", "--first-parent", "--reverse", f"-{count}", "HEAD").split()
    rules = load.parse(Path(rules_file).read_bytes())
    tally: Counter[str] = Counter()
    print("| Commit | Own tests | Verdict | Findings |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("CASEL_HOME", f"{scratch}/state")
        for commit in commits:
            git(clone, "checkout", "-q", "--detach", commit)
            colour = "green" if is_green(clone, rules, scratch) else "red"
            base = trees.commit_of(clone, f"{commit}~")
            verdict = Gate(Workspace.open(clone)).judge(commit, base, rules=rules)
            why = "; ".join(
                f"{f.kind}: {listing([*f.tests, *f.paths], 3)}" for f in verdict.findings
            )
            tally[f"{colour}, {verdict.verdict}"] += 1
            print(f"| {commit[:8]} | {colour} | {verdict.verdict} | {why} |", flush=True)
    print(*(f"\n{number} commits: {row}" for row, number in tally.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
