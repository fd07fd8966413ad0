"""Put casel under Claude Code, Codex, Gemini CLI or Copilot CLI in this project, or take it out.

Adds casel's hooks to the host's settings, keeps all else in them, and prints the change.
Running it again changes nothing, unless casel has moved.

Example:
  casel install claude
"""

import argparse
import difflib
import os
import sys

from casel.agents.hosts import NAMES, diagnosis, install
from casel.agents.hosts.hook import host_named
from casel.agents.hosts.ticket import program
from casel.cli.output import say, show
from casel.harness.home import find_root, require_person
from casel.harness.workspace import Workspace
from casel.sandboxes import errors
from casel.sandboxes.files import is_within


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", choices=NAMES)
    parser.add_argument("--local", action="store_true", help="use only settings that are your own")
    parser.add_argument("--remove", action="store_true", help="take casel's hooks out")
    parser.add_argument("--dry-run", action="store_true", help="print the change and make none")


def run(args: argparse.Namespace) -> int:
    require_person("changing an agent's hooks")
    host, root = host_named(args.host), find_root()
    if args.local and not host.local_files():
        raise errors.UsageError(f"--local is not for {host.title}, whose hooks are the project's")
    if args.remove:
        # Removal must work whatever is wrong with the settings or the backend.
        if _apply(root, install.plan(root, host, None), args.dry_run):
            say("removed")
        return errors.DONE
    ws = Workspace.open(root)
    warnings = _warnings(ws)
    edits = install.plan(root, host, program(), args.local)
    if _apply(root, edits, args.dry_run):
        say(f"installed; {host.first_step}")
        if names := install.not_ignored(root, edits):
            other = ", or use --local" if host.local_files() and not args.local else ""
            say(
                "the hooks name this machine's casel, and would block all commands elsewhere: keep "
                f"{' and '.join(names)} out of your commits, as by .git/info/exclude{other}"
            )
    for warning in (*diagnosis.warnings(host, root, ws.settings.hooks.harmless), *warnings):
        say(warning)
    return errors.DONE


def _apply(root: str, edits: list[install.Edit], dry_run: bool) -> bool:
    """Show each edit and make it. Returns whether any file was changed."""
    for edit in edits:
        name = str(edit.path).removeprefix(f"{root}/")
        old, new = edit.old.splitlines(), edit.new.splitlines()
        show("\n".join(difflib.unified_diff(old, new, name, name, lineterm="")))
        if not dry_run:
            install.apply(edit)
    if not edits:
        say("nothing to change")
    elif dry_run:
        say("nothing was changed")
    return bool(edits) and not dry_run


def _warnings(ws: Workspace) -> list[str]:
    found = []
    if is_within(os.path.realpath(sys.prefix), ws.root):
        found.append(
            "casel is installed inside this project, where an agent can change it: prefer pipx"
        )
    if not ws.sandbox.runner.confined:
        found.append(
            "commands are not confined here, so the host's own prompts stay; see `casel doctor`"
        )
    if not ws.settings.turn_checks:
        found.append(
            "no check will run when the agent stops; `casel init` finds this project's checks"
        )
    return found
