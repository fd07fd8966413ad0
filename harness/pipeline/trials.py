"""Try a command, and turn what it changed into edits."""

import fcntl
import os
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import TYPE_CHECKING

from casel.harness import home
from casel.harness.actions import Action
from casel.harness.journal import collect
from casel.harness.journal.apply import exclusive
from casel.harness.journal.store import Edit
from casel.harness.journal.timeline import PRECIOUS, Entry, Journal
from casel.harness.pipeline import Attempt, Options, folders_of, temporary
from casel.sandboxes.backends import open_in_place
from casel.sandboxes.base import Command, Result, Runner, SandboxPolicy
from casel.sandboxes.errors import UsageError
from casel.sandboxes.files import is_within, path_key, temporary_lock
from casel.sandboxes.git.folders import own_folder
from casel.sandboxes.names import real_path
from casel.sandboxes.views.base import Sandbox, Trial

if TYPE_CHECKING:
    from casel.sandboxes.views.in_place import InPlace

_MAX_ARGUMENT = 100_000  # Linux refuses one of 128 KiB


def command_for(root: str, action: Action, options: Options, policy: SandboxPolicy) -> Command:
    cwd = real_path(os.path.join(root, action.cwd))
    if not is_within(cwd, root) or not os.path.isdir(cwd):
        raise UsageError(f"{action.cwd} is not a folder of the workspace")
    env = {**(options.env or {}), **({"CASEL_AGENT": "1"} if action.role else {})}
    env |= home.outer_home()
    # A shell keeps the links by which its folder was reached.
    if (reached := os.environ.get("PWD", cwd)) != cwd and os.path.realpath(reached) == cwd:
        env["PWD"] = os.path.abspath(reached)
    text = options.script or options.prelude + action.command
    if len(text) * 4 > _MAX_ARGUMENT:
        size = _MAX_ARGUMENT // 4
        parts = {f"CASEL_TEXT_{n}": text[n : n + size] for n in range(0, len(text), size)}
        joined = "".join(f"${name}" for name in parts)
        env, text = {**env, **parts}, f'eval "unset {" ".join(parts)}; {joined}"'
    argv = ("bash", "-c", text)
    return Command(argv, cwd, env, options.timeout, options.stdin, options.listener, policy)


def in_place(journal: Journal, root: str, runner: Runner) -> "InPlace":
    from casel.harness.jobs.losses import observer

    return open_in_place(folders_of(journal, root), runner, observer(journal, root))


def attempt(journal: Journal, entry: Entry, sandbox: Sandbox, command: Command) -> Attempt:
    """The caller holds `running_lock` if the workspace itself may change."""
    root, is_confined = entry.root, sandbox.runner.confined
    with ExitStack() as stack:
        last_event = 0
        if may_work_in_place(sandbox):
            journal.save(cut_off(entry, is_confined))
            last_event = journal.last_number()
        first_index = None
        with suppress(OSError):  # git replaces the index, so an open file keeps this version
            first_index = stack.enter_context(open(f"{own_folder(root)}/index", "rb"))
        started = time.time_ns()
        trial = stack.enter_context(sandbox.trial(command))
        if trial.in_place:
            temporary.note_in_place(journal, command, started)
            made = _made_in_place(journal, cut_off(entry, is_confined), trial, last_event)
            return made._replace(times=collect.chosen_times(made.edits, started))
        if trial.result.timed_out:
            return Attempt(trial.result, backend=trial.backend)
        found = collect.from_trial(journal.store, root, trial.changes, first_index, started)
        in_tmp = temporary.from_trial(journal, trial, command, found.edits, started)
        result = trial.result.with_notes(*found.notes, *in_tmp.notes)
        return Attempt(
            result, found.edits, found.stamps, found.conflicts, found.times, trial.backend
        )._replace(temporary=in_tmp, names_the_copy=trial.names_the_copy)


def may_work_in_place(sandbox: Sandbox) -> bool:
    """Without mounts, a worktree does for a command that could reach the real workspace anyway."""
    return sandbox.name == "in-place" or not sandbox.runner.can_mount


def _made_in_place(journal: Journal, entry: Entry, trial: Trial, last_event: int) -> Attempt:
    from casel.harness.jobs.own_files import without_those_of_jobs
    from casel.harness.journal import attribution

    changes = without_those_of_jobs(journal, entry.root, entry.action, trial)
    edits, shared, notes = attribution.attribute(
        journal.store, entry.root, changes, trial.open_files
    )
    notes += _save_lost_rows(journal, entry.action.id, shared)
    if edits:
        with exclusive(journal):  # another action may be half applied, and not yet recorded
            edits = attribution.without_other_actions(journal, entry.root, edits, last_event)
    journal.save(
        entry._replace(state="applied" if edits else "dropped", edits=edits, weight=PRECIOUS)
    )
    result = trial.result.with_notes(*notes)
    return Attempt(result, edits, backend=trial.backend, in_place=True)


def _save_lost_rows(journal: Journal, id: str, databases: Sequence[Edit]) -> list[str]:
    """These cannot be put back, so one that lost most of a table is saved. Returns notes."""
    from casel.harness.effects.content import mostly_kept

    store, notes = journal.store, []
    for path, old, new in databases:
        if old and new and not mostly_kept(store.path(old.digest), store.path(new.digest)):
            copy = os.path.join(journal.folder, "saved", id, path)
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            store.restore(old, copy)
            notes.append(f"{path} lost most of a table's rows; {copy} holds it as it was before")
    return notes


def can_be_rerun(command: Command, result: Result) -> bool:
    """Whatever it did beyond the sandbox, or to a job, would happen twice."""
    had_effects = command.policy.allows_external_effects or result.reached_out or command.joins_jobs
    return result.confined and not had_effects and not result.timed_out


def cut_off(entry: Entry, is_confined: bool) -> Entry:
    """What is recorded of a command in place until it has ended."""
    reason = "outcome unknown: it was cut off while it ran, and is not run again"
    outcome = entry.outcome._replace(
        status="unknown", reason=reason, confined=is_confined, undoable=is_confined
    )
    return entry._replace(outcome=outcome, state="running")


def running_lock(journal: Journal, id: str, wait: bool = True) -> AbstractContextManager[None]:
    """Held by the process that runs the action; a free one means that it died."""
    path = os.path.join(journal.folder, f"running-{path_key(id)}")
    return temporary_lock(path, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
