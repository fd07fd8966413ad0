"""Put casel under Claude Code or Codex in this project, or take it out again.

Adds casel's hooks to the host's settings, keeps all else in them, and prints the change.
Running it again changes nothing, unless casel has moved.

Example:
  casel install claude
"""

import argparse
import difflib
import os
import sys

from casel.agents.hosts import install
from casel.agents.hosts.ticket import program
from casel.cli.output import say, show
from casel.harness.home import find_root, require_person
from casel.harness.workspace import Workspace
from casel.sandboxes import errors
from casel.sandboxes.files import is_within

_NEXT = {
    "claude": "start Claude Code in {root}",
    "codex": "start Codex in {root}, trust the project, and trust casel's hooks in /hooks: "
    "until then Codex skips them",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", choices=sorted(install.SETTINGS))
    parser.add_argument(
        "--local", action="store_true", help=f"use {install.CLAUDE_LOCAL}, which is not shared"
    )
    parser.add_argument("--remove", action="store_true", help="take casel's hooks out")
    parser.add_argument("--dry-run", action="store_true", help="print the change and make none")


def run(args: argparse.Namespace) -> int:
    require_person("changing an agent's hooks")
    if args.local and args.host != "claude":
        raise errors.UsageError("--local is for Claude Code; Codex has one file of hooks a project")
    root = find_root()
    # Removal must work whatever is wrong with the settings or the backend.
    ws = None if args.remove else Workspace.open(root)
    confined = ws is None or ws.sandbox.runner.confined
    edits = install.plan(root, args.host, None if args.remove else program(), args.local)
    for edit in edits:
        name = os.path.relpath(edit.path, root)
        old, new = edit.old.splitlines(), edit.new.splitlines()
        show("\n".join(difflib.unified_diff(old, new, name, name, lineterm="")))
        if not args.dry_run:
            install.apply(edit)
    if args.dry_run or not edits:
        say("nothing was changed" if edits else "nothing to change")
    else:
        say("removed" if args.remove else f"installed; {_NEXT[args.host].format(root=root)}")
        if not (args.remove or args.local):
            other = ", or use --local" if args.host == "claude" else ""
            say(f"the hooks name this machine's casel: keep them out of your commits{other}")
    for obstacle in [] if args.remove else install.obstacles(root, args.host):
        say(obstacle)
    if ws is not None and is_within(os.path.realpath(sys.prefix), root):
        say("casel is installed inside this project, where an agent can change it: prefer pipx")
    if not confined:
        say("commands are not confined here, so the host's own prompts stay; see `casel doctor`")
    if ws is not None and not any("turn" in check.when for check in ws.settings.check):
        say("no check will run when the agent stops; `casel init` finds this project's checks")
    return errors.DONE
