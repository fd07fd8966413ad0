"""Try a command, and turn what it changed into edits."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from casel.harness.actions import Action, Route
from casel.harness.journal import collect
from casel.harness.journal.timeline import PRECIOUS, Entry, Journal
from casel.harness.pipeline import Attempt, Options
from casel.harness.pipeline.policy import policy_for, policy_of
from casel.harness.settings import Settings
from casel.sandboxes import git
from casel.sandboxes.base import Command, Result, SandboxPolicy
from casel.sandboxes.errors import UsageError
from casel.sandboxes.files import is_within, locked, path_key
from casel.sandboxes.views.base import Sandbox

_MAX_ARGUMENT = 100_000  # Linux refuses one of 128 KiB


def routed_command(
    root: str, action: Action, route: Route, options: Options, settings: Settings
) -> Command:
    policy = policy_for(settings, route.assessment, dry_run=options.dry_run)
    return command_for(root, action, options, policy)._replace(
        renames_folders=route.assessment.renames_folders,
        only_fetches=not policy_of(settings).allows_external_effects,
    )


def command_for(root: str, action: Action, options: Options, policy: SandboxPolicy) -> Command:
    cwd = os.path.realpath(os.path.join(root, action.cwd))
    if not is_within(cwd, root) or not os.path.isdir(cwd):
        raise UsageError(f"{action.cwd} is not a folder of the workspace")
    env = {**(options.env or {}), **({"CASEL_AGENT": "1"} if action.role else {})}
    # A shell keeps the links by which its folder was reached.
    if (reached := os.environ.get("PWD", cwd)) != cwd and os.path.realpath(reached) == cwd:
        env["PWD"] = os.path.abspath(reached)
    text = options.prelude + action.command
    if len(text) * 4 > _MAX_ARGUMENT:
        size = _MAX_ARGUMENT // 4
        parts = {f"CASEL_TEXT_{n}": text[n : n + size] for n in range(0, len(text), size)}
        joined = "".join(f"${name}" for name in parts)
        env, text = {**env, **parts}, f'eval "unset {" ".join(parts)}; {joined}"'
    argv = ("bash", "-c", text)
    return Command(argv, cwd, env, options.timeout, options.stdin, options.listener, policy)


def attempt(journal: Journal, entry: Entry, sandbox: Sandbox, command: Command) -> Attempt:
    root = entry.root
    with ExitStack() as stack:
        if not sandbox.runner.confined:
            journal.save(cut_off(entry))
        first_index = None
        with suppress(OSError):  # git replaces the index, so an open file keeps this version
            first_index = stack.enter_context(open(f"{git.own_folder(root)}/index", "rb"))
        started = time.time_ns()
        trial = stack.enter_context(sandbox.trial(command))
        if trial.in_place:
            edits = collect.edits_in_place(journal.store, root, trial.changes)
            journal.save(cut_off(entry)._replace(state="applied", edits=edits, weight=PRECIOUS))
            return Attempt(trial.result, edits, backend=trial.backend, in_place=True)
        if trial.result.timed_out:
            return Attempt(trial.result, backend=trial.backend)
        found = collect.from_trial(journal.store, root, trial.changes, first_index, started)
        result = trial.result._replace(notes=trial.result.notes + found.notes)
        return Attempt(
            result, found.edits, found.stamps, found.conflicts, found.times, trial.backend
        )


def can_be_rerun(command: Command, result: Result) -> bool:
    """Whatever it did beyond the sandbox would happen twice."""
    had_effects = command.policy.allows_external_effects or result.reached_out
    return result.confined and not had_effects and not result.timed_out


def cut_off(entry: Entry) -> Entry:
    """What is recorded of a command on the host until it has ended."""
    reason = "outcome unknown: it was cut off while it ran, and is not run again"
    outcome = entry.outcome._replace(
        status="unknown", reason=reason, confined=False, undoable=False
    )
    return entry._replace(outcome=outcome, state="running")


@contextmanager
def running_lock(journal: Journal, id: str, wait: bool = True) -> Iterator[None]:
    """Held by the process that runs the action; a free one means that it died."""
    path = os.path.join(journal.folder, f"running-{path_key(id)}")
    with locked(path, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB)):
        try:
            yield
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)
