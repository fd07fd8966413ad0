"""Try a command in a sandbox, and apply what it did unless that would lose work.

Exits as the command did; or with 75 if it waits for a person, 77 if it was refused, 124 if it
timed out, and 1 on a conflict or a failed check.

Examples:
  casel exec -c 'sed -i s/old/new/ src/*.py && make test'
  casel exec --background -- npm run dev
  casel exec --dry-run -- git clean -fdx
"""

import argparse
import os
import shlex

from casel.cli import outcomes
from casel.cli.output import add_json_flag, person_is_present, show
from casel.gates.verification.edits import verified
from casel.harness import home
from casel.harness.actions import Action
from casel.harness.pipeline import Check, Confirm
from casel.harness.pipeline.stdin import piped_input
from casel.harness.workspace import Workspace
from casel.sandboxes.backends import BACKENDS
from casel.sandboxes.errors import RefusedError, UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-c", dest="text", metavar="STRING", help="a command for bash")
    add("argv", nargs=argparse.REMAINDER, metavar="-- ARGV", help="a program and its arguments")
    add("--backend", choices=BACKENDS, help="where it is tried (default: from casel.toml, or auto)")
    add("--image", help="the image for the docker backend")
    add("--timeout", type=_seconds, metavar="S", help="stop it after S seconds, and apply nothing")
    add("--dry-run", action="store_true", help="show the diff, and apply nothing")
    add("--check", action="store_true", help="apply the changes only if the gate is no worse")
    add("--keep-on-failure", action="store_true", help="apply a failed command's edits")
    add("--background", action="store_true", help="start it as a job, and do not wait for it")
    add("--host", action="store_true", help="ask to run it outside the sandbox")
    add("--yes", action="store_true", help="approve this one action")
    add_json_flag(parser)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1e9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return float(text)


def run(args: argparse.Namespace) -> int:
    argv = args.argv[1:] if args.argv[:1] == ["--"] else args.argv
    if (args.text is None) == (not argv):
        raise UsageError("give one command: `casel exec -c STRING` or `casel exec -- ARGV`")
    if args.background and (args.dry_run or args.check):
        raise UsageError("a job works on the real files, so it takes no --dry-run or --check")
    if args.yes:
        home.require_person("--yes")
    try:
        cwd = os.getcwd()
    except FileNotFoundError:
        raise UsageError("the current folder no longer exists: `cd` to another") from None
    workspace = Workspace.open(".", args.backend, args.image)
    escapes = args.backend and home.is_agent() and not workspace.sandbox.runner.confined
    if escapes and Workspace.open().sandbox.runner.confined:
        raise RefusedError("an agent cannot choose an unconfined backend; `--host` asks for it")
    action = Action(
        command=shlex.join(argv) if argv else args.text,
        cwd=os.path.relpath(cwd, workspace.root),
        on_host=args.host,
        role="agent" if home.is_agent() else "",
    )
    outcome = workspace.execute(
        action,
        check=_gate(workspace) if args.check else None,
        confirm=_confirm(workspace, args),
        dry_run=args.dry_run,
        keep_on_failure=args.keep_on_failure,
        timeout=args.timeout,
        background=args.background,
        stdin=piped_input(workspace.state),
        listener=None if args.json else outcomes.pass_through,
    )
    outcome = verified(workspace, outcome)
    if args.dry_run and not args.json and (diff := workspace.diff(outcome.id)):
        show(diff)
    return outcomes.report(outcome, args.json)


def _gate(workspace: Workspace) -> Check:
    from casel.gates.regressions import no_worse

    return no_worse(workspace)


def _confirm(workspace: Workspace, args: argparse.Namespace) -> Confirm | None:
    if args.yes:
        return lambda _: True
    if person_is_present() and not args.json:
        return lambda outcome: outcomes.ask_at_prompt(workspace, outcome.id)
    return None
