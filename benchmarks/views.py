"""Whether an action's cost grows with the repository, in each view.

The action is a one-file `sed -i` through the API. A third of the files are tracked.
"""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path

from timing import medians, repository, scratch_folder

from casel.harness.workspace import Workspace

BACKENDS = ("overlay", "worktree", "host")


def action(root: Path, backend: str, command: str) -> Callable[[], object]:
    workspace = Workspace.open(root, backend)

    def once() -> None:
        outcome = workspace.execute(command)
        if outcome.status != "committed" or outcome.backend != backend:
            raise SystemExit(f"{command} did not succeed on {backend}: {outcome}")

    return once


def measure(root: Path, files: int, command: str, rounds: int) -> None:
    work, first = {}, {}
    for backend in BACKENDS:
        work[backend] = action(root, backend, command)
        started = time.perf_counter()
        work[backend]()
        first[backend] = time.perf_counter() - started
    ms = medians(work, rounds)
    for backend in BACKENDS[1:]:
        times = f"{ms[backend]:.0f} | {ms['overlay']:.0f} | {ms[backend] / ms['overlay']:.2f}"
        print(f"| {files:,} | `{backend}` | {times} | ≤ 3 |", flush=True)
    copying = f"{1000 * first['worktree']:,.0f}"
    print(f"| {files:,} | The first action, which makes the copy | {copying} | | | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[30_000, 300_000])
    parser.add_argument("--trees", type=Path, help="keep the repositories here, for the next run")
    parser.add_argument("--command", default="sed -i '$a line' src/0/0.txt")
    parser.add_argument("--rounds", type=int, default=30)
    args = parser.parse_args()
    os.environ.pop("CASEL_RESIDENT", None)
    print("| Files | Backend | ms | Overlay, ms | Ratio | Target |\n|--:|---|--:|--:|--:|--:|")
    for files in args.files:
        with scratch_folder() as scratch:
            root = (args.trees or scratch).resolve() / str(files)
            if not root.exists():
                repository(root, files // 3)
            measure(root, files, args.command, args.rounds)


if __name__ == "__main__":
    main()
