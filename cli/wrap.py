"""Run any agent confined, on this terminal, with its work in the journal as it goes.

It works on the real files, and can write nowhere else but in its own settings folder. Its profile
opens its model's host and keys. `casel status`, `diff` and `undo` cover what it did.
Exits as the agent does.

Example:
  casel wrap -- aider --model sonnet
  casel wrap --profile opencode -- npx opencode-ai
"""

import argparse

from casel.agents.hosts import NAMES, diagnosis
from casel.agents.hosts.hook import host_named
from casel.agents.wrap import confinement, profiles, session
from casel.cli.output import say
from casel.harness.text import count, one_line
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError

_LOSSES_SHOWN = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="NAME", help="if not that of the program's name")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")


def run(args: argparse.Namespace) -> int:
    argv = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not argv or not argv[0]:
        raise UsageError("name the agent's command, as in `casel wrap -- aider`")
    ws = Workspace.open()
    profile = args.profile or profiles.name_for(ws.settings, argv[0])
    if not profile:
        say(confinement.without_profile(argv[0]))
    if profile in NAMES and diagnosis.is_installed(host_named(profile), ws.root):
        say(
            f"casel's hooks are installed too, and in here they refuse what they would hold: start "
            f"{profile} without `wrap`, or run `casel install {profile} --remove`"
        )
    if ws.settings.sandbox.backend == "host":
        say("the agent is NOT confined: the backend is `host`")
    ended = session.run(ws, argv, profile)
    _report(ended)
    return ended.outcome.exit_code or 0


def _report(ended: session.Session) -> None:
    outcome, checkpoints = ended.outcome, ended.checkpoints
    for line in (*outcome.stderr.splitlines(), *outcome.notes, *checkpoints.notes):
        say(line)
    for held in checkpoints.taken_back:
        remedy = f"; `casel approve {held.id}` applies it" if held.status == "pending" else ""
        was = "was not taken back" if held.status == "conflict" else "was taken back"
        say(f"a change {was}: {held.reason}{remedy}")
    losses = list(dict.fromkeys(f"{risk.path}: it {risk.what}" for risk in checkpoints.losses))
    for loss in losses[:_LOSSES_SHOWN]:
        say(one_line(loss, 300))
    if losses[_LOSSES_SHOWN:]:
        say(f"and {count(len(losses) - _LOSSES_SHOWN, 'more loss')}")
    if checkpoints.applied:
        taken = count(len(checkpoints.applied), "checkpoint")
        say(f"{taken}; `casel diff {ended.id}` shows the work, `casel undo {ended.id}` reverts it")
