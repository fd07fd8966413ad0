"""One run of `casel wrap`, from its first checkpoint to its last."""

import os
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from casel.agents.wrap import confinement, foreground
from casel.agents.wrap.checkpoints import Checkpoints
from casel.agents.wrap.read_only import ReadOnlyPaths
from casel.harness.actions import Action, Outcome
from casel.harness.journal import new_id, prompts
from casel.harness.journal.timeline import Entry
from casel.harness.pipeline import Attempt, conclude, trials
from casel.harness.pipeline.jobs import protected_paths
from casel.harness.text import cut_middle
from casel.harness.workspace import Workspace
from casel.sandboxes.base import Command
from casel.sandboxes.errors import FailedError
from casel.sandboxes.names import real_path

ROLE = "wrap"
_OF_A_PERSON = ("EDITOR", "VISUAL")  # other commands are unattended, and get none


class Session(NamedTuple):
    id: str  # names all its checkpoints, as a prompt's id does
    outcome: Outcome
    checkpoints: Checkpoints


def run(ws: Workspace, argv: Sequence[str], profile: str) -> Session:
    journal, root = ws.journal, ws.root
    runner = confinement.runner_for(ws)
    command = _command(ws, argv, profile)
    view = trials.in_place(journal, root, runner)
    if view.is_busy():
        raise FailedError(
            "another agent or command is working on these files, and nothing could tell their "
            "changes apart: wait for it, or give this one a checkout from `git worktree add`"
        )
    entry = _entry(root, argv, command.cwd)
    id, turn = entry.action.id, entry.action.turn
    with trials.running_lock(journal, id), view.occupied() as start:
        prompts.record(journal, turn, ROLE, turn, cut_middle(entry.action.command, 4000))
        journal.save(trials.cut_off(entry, runner.confined))  # for what is left if casel is killed
        read_only = ReadOnlyPaths(root, command.read_only, runner)
        checkpoints = Checkpoints(journal, entry, view, read_only, ws.settings)
        with checkpoints.in_background():
            result = foreground.run(command, start)
        entry = conclude.with_attempt(entry, Attempt(result, backend=view.name))
        entry = conclude.ended(entry, "committed", f"it ended with status {result.exit_code}")
        return Session(prompts.id_for(turn), conclude.write(journal, entry), checkpoints)


def _command(ws: Workspace, argv: Sequence[str], profile: str) -> Command:
    env = {name: os.environ[name] for name in _OF_A_PERSON if name in os.environ}
    command = Command(tuple(argv), real_path("."), env)
    command = confinement.confined(ws.settings, command, argv[0], profile)
    return command._replace(read_only=protected_paths(ws.journal, ws.root))


def _entry(root: str, argv: Sequence[str], cwd: str) -> Entry:
    turn = f"{ROLE}-{(id := new_id())}"
    action = Action(command=shlex.join(argv), cwd=os.path.relpath(cwd, root), id=id, role=ROLE)
    action = action._replace(trajectory=turn, turn=turn)
    return Entry(root, action, Outcome(id, "sandbox", "committed", ""))
