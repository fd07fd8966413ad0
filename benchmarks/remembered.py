"""Count how often real agents are stopped, before and after their repeats are remembered.

The record is the Claude Code sessions on the branch `entire/checkpoints/v1` of
github.com/entireio/cli. Its commands are routed in order, and never run.

Usage: python benchmarks/remembered.py CLONE [--list]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from casel.harness.actions import Action, Situation
from casel.harness.remembered import store
from casel.harness.router.route import Router
from casel.harness.settings import Settings

BRANCH = "entire/checkpoints/v1"
STOPS = ("approve", "clarify", "abstain")


class Recorded(NamedTuple):
    time: str
    command: str
    folder: str
    branch: str


def git(folder: str, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=True).stdout


def recorded(clone: str) -> Iterator[tuple[str, Recorded]]:
    """With the id of each call, since a session is stored again as it grows."""
    ref = git(clone, "for-each-ref", "--format=%(refname)", f"refs/**/{BRANCH}").decode().split()[0]
    rows = (row.split() for row in git(clone, "ls-tree", "-r", ref).decode().splitlines())
    for blob in {row[2] for row in rows if "full.jsonl" in row[3]}:
        try:
            lines = git(clone, "cat-file", "blob", blob).split(b"\n")
        except subprocess.CalledProcessError:
            print(f"the clone lacks the session {blob}", file=sys.stderr)
            continue
        for line in lines:
            if b'"name":"Bash"' not in line:
                continue
            entry = json.loads(line)
            for block in entry.get("message", {}).get("content", ()):
                if isinstance(block, dict) and block.get("name") == "Bash":
                    where = entry["cwd"], entry.get("gitBranch") or "main"
                    yield (
                        block["id"],
                        Recorded(entry["timestamp"], block["input"]["command"], *where),
                    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone")
    parser.add_argument("--list", action="store_true", help="print each command that is stopped")
    args = parser.parse_args()
    commands = sorted(dict(recorded(args.clone)).values())
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CASEL_HOME"] = f"{scratch}/state"
        git(scratch, "init", "-q", root := f"{os.path.realpath(scratch)}/cli")
        git(root, "remote", "add", "origin", "https://github.com/entireio/cli.git")
        router = Router(Settings(), f"{scratch}/state")
        for remembers in (False, True):
            stops, seconds = 0, []
            for one in commands:
                Path(root, ".git/HEAD").write_text(f"ref: refs/heads/{one.branch}\n")
                home = "/".join(one.folder.split("/")[:3])
                situation = Situation(root, {"HOME": home}, is_confined=lambda: True)
                start = time.process_time()
                route = router.route(
                    Action(command=one.command.replace(one.folder, root)), situation
                )
                seconds.append(time.process_time() - start)
                if route.mode in STOPS:
                    stops += 1
                    if remembers:
                        store.add(root, route.allow)
                    if remembers and args.list:
                        print("new rule" if route.allow else "asks    ", route.reason)
            print(
                f"{len(store.rules_of(root))} rules: {stops} of {len(commands):,} stopped "
                f"({stops / len(commands):.2%}); CPU time to route one: "
                f"{statistics.median(seconds) * 1e3:.2f} ms at the median, "
                f"{statistics.mean(seconds) * 1e3:.2f} ms on average"
            )


if __name__ == "__main__":
    main()
