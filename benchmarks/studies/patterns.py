"""How often the gate's patterns ask for a review of real commits. No test is run.

python benchmarks/studies/patterns.py [--commits 100] [--skip 0] [--show] CLONE...
"""

import argparse
import itertools
import subprocess
import time
from collections import Counter

from casel.gates.contents import Contents
from casel.gates.review import external_code, patterns
from casel.gates.review.change import Change
from casel.gates.review.parsed_change import ParsedChange


def study(clone: str, commits: int, skip: int, show: bool) -> None:
    log = ["git", "log", "--first-parent", "--format=%h %T", f"-{commits + 1}", f"--skip={skip}"]
    rows = [
        line.split() for line in subprocess.check_output(log, cwd=clone, text=True).splitlines()
    ]
    kinds: Counter[str] = Counter()
    flagged, with_code, seconds = 0, 0, []
    for (commit, tree), (_, parent) in itertools.pairwise(rows):
        change = Change(Contents(clone, parent), Contents(clone, tree), ())
        start = time.process_time()
        code = ParsedChange(change, {}, {})
        found = [*patterns.findings(code), *external_code.findings(code, {})]
        seconds += [time.process_time() - start] if code.paths else []
        with_code += bool(code.paths)
        flagged += bool(found)
        kinds.update({finding.kind for finding in found})
        for finding in found[:3] if show else ():
            text = change.candidate.text(finding.paths[0]).split("\n")[finding.line - 1].strip()
            print(f"  {commit} {finding.kind} {finding.names[0]}: {finding.message} | {text[:90]}")
    median = sorted(seconds)[len(seconds) // 2] if seconds else 0
    print(
        f"{clone}: {flagged} of {len(rows) - 1} commits flagged ({with_code} change code), "
        f"{dict(kinds)}; median {median:.2f} CPU seconds, longest {max(seconds, default=0):.2f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+")
    parser.add_argument("--commits", type=int, default=100)
    parser.add_argument("--skip", type=int, default=0, help="leave out this many of the newest")
    parser.add_argument("--show", action="store_true", help="print each commit's first findings")
    options = parser.parse_args()
    for clone in options.clones:
        study(clone, options.commits, options.skip, options.show)
