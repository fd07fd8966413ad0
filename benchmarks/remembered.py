"""Count how often real agents are stopped, before and after their repeats are remembered.

A record is the Claude Code sessions on a repository's branch `entire/checkpoints/v1`, as in
github.com/entireio/cli. Its commands are routed in order, and never run.

Usage: python benchmarks/remembered.py CLONE OWNER/NAME [--list]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from casel.harness.actions import Action, Route, Situation
from casel.harness.remembered import store
from casel.harness.remembered.calls import starter_rules
from casel.harness.router.route import Router
from casel.harness.settings import Settings
from casel.sandboxes.files import is_within

BRANCH = "entire/checkpoints/v1"
STOPS = ("approve", "clarify", "abstain")


class Recorded(NamedTuple):
    time: str
    command: str
    project: str  # the folder in which the session started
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
        project = ""
        for line in lines:
            if b'"cwd"' not in line or (project and b'"name":"Bash"' not in line):
                continue
            entry = json.loads(line)
            folder = entry.get("cwd", "")
            project = project or folder
            for block in entry.get("message", {}).get("content", ()):
                if isinstance(block, dict) and block.get("name") == "Bash":
                    top = project if is_within(folder, project) else folder
                    where = top, folder, entry.get("gitBranch") or "main"
                    yield (
                        block["id"],
                        Recorded(entry["timestamp"], block["input"]["command"], *where),
                    )


def stops(commands: list[Recorded], root: str, *, remembers: bool) -> list[Route]:
    router, found = Router(Settings(), os.environ["CASEL_HOME"]), []
    for one in commands:
        Path(root, ".git/HEAD").write_text(f"ref: refs/heads/{one.branch}\n")
        home = "/".join(one.folder.split("/")[:3])
        situation = Situation(root, {"HOME": home}, is_confined=lambda: True)
        cwd = os.path.relpath(one.folder, one.project)
        Path(root, cwd).mkdir(parents=True, exist_ok=True)
        action = Action(command=one.command.replace(one.project, root), cwd=cwd)
        route = router.route(action, situation)
        if route.mode in STOPS:
            found.append(route)
            if remembers:
                store.add(root, route.allow)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone")
    parser.add_argument("name", metavar="OWNER/NAME", help="of the repository on GitHub")
    parser.add_argument("--list", action="store_true", help="print each command that is stopped")
    args = parser.parse_args()
    commands = sorted(dict(recorded(args.clone)).values())
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CASEL_HOME"] = f"{scratch}/state"
        git(scratch, "init", "-q", root := f"{os.path.realpath(scratch)}/project")
        git(root, "remote", "add", "origin", f"https://github.com/{args.name}.git")
        for title, rules, remembers in (
            ("No rule", [], False),
            ("The starter set", starter_rules(root, {}), False),
            ("Always remembering", [], True),
        ):
            store.remove(root, store.rules_of(root))
            store.add(root, rules)
            found = stops(commands, root, remembers=remembers)
            print(
                f"{title}: {len(found)} of {len(commands):,} stopped "
                f"({len(found) / len(commands):.2%}), with {len(store.rules_of(root))} rules"
            )
        for route in found if args.list else ():
            print("new rule" if route.allow else "asks    ", route.reason)


if __name__ == "__main__":
    main()
