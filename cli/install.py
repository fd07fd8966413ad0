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
    if args.remove:
        # Removal must work whatever is wrong with the settings or the backend.
        if _apply(root, install.plan(root, args.host, None, args.local), args.dry_run):
            say("removed")
        return errors.DONE
    ws = Workspace.open(root)
    warnings = _warnings(ws, args.host)
    if _apply(root, install.plan(root, args.host, program(), args.local), args.dry_run):
        say(f"installed; {_NEXT[args.host].format(root=root)}")
        if not args.local:
            other = ", or use --local" if args.host == "claude" else ""
            say(f"the hooks name this machine's casel: keep them out of your commits{other}")
    for warning in warnings:
        say(warning)
    return errors.DONE


def _apply(root: str, edits: list[install.Edit], dry_run: bool) -> bool:
    """Show each edit and make it. Returns whether any file was changed."""
    for edit in edits:
        name = os.path.relpath(edit.path, root)
        old, new = edit.old.splitlines(), edit.new.splitlines()
        show("\n".join(difflib.unified_diff(old, new, name, name, lineterm="")))
        if not dry_run:
            install.apply(edit)
    if not edits:
        say("nothing to change")
    elif dry_run:
        say("nothing was changed")
    return bool(edits) and not dry_run


def _warnings(ws: Workspace, host: str) -> list[str]:
    found = install.obstacles(ws.root, host)
    if is_within(os.path.realpath(sys.prefix), ws.root):
        found.append(
            "casel is installed inside this project, where an agent can change it: prefer pipx"
        )
    if not ws.sandbox.runner.confined:
        found.append(
            "commands are not confined here, so the host's own prompts stay; see `casel doctor`"
        )
    if not any("turn" in check.when for check in ws.settings.check):
        found.append(
            "no check will run when the agent stops; `casel init` finds this project's checks"
        )
    return found
