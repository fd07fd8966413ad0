"""A workspace, and the one pipeline that every action passes through:

propose → permit → route on the text → [trial → route on the effects] → apply → journal
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from casel.harness import home
from casel.harness.actions import Action, Outcome, Route, Situation
from casel.harness.jobs import registry
from casel.harness.journal import apply, changes, new_id, space
from casel.harness.journal.renames import open_journal
from casel.harness.journal.timeline import Entry, Journal
from casel.harness.pipeline import (
    Check,
    Confirm,
    KeepOnFailure,
    Options,
    Permit,
    approvals,
    conclude,
    external_edits,
    files,
    folders_of,
    on_host,
    recovery,
)
from casel.harness.pipeline.commands import CommandRun
from casel.harness.pipeline.policy import hidden_refusal
from casel.harness.router.failure import WINDOW
from casel.harness.router.route import Router
from casel.harness.settings import Settings
from casel.harness.settings.load import load
from casel.sandboxes import backends, debug
from casel.sandboxes.base import Listener, keeps_off_the_host
from casel.sandboxes.errors import FailedError, UsageError
from casel.sandboxes.folders import Folders
from casel.sandboxes.views.base import Sandbox

if TYPE_CHECKING:
    from casel.harness.jobs.follower import Follower
    from casel.harness.pipeline.steps.run import StepsRun
    from casel.harness.remembered.plan import Plan
    from casel.harness.rewind import Reversal, Selection


class Workspace:
    def __init__(self, root: str, journal: Journal, settings: Settings | None = None) -> None:
        self.root = root
        self.journal = journal
        self.state = journal.folder
        self._overrides: dict[str, str] = {}
        if settings:
            self.settings = settings

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str] = ".",
        backend: str | None = None,
        image: str | None = None,
    ) -> Workspace:
        """The workspace that holds `path`. Whatever a crash left unfinished is settled first."""
        root = home.find_root(path)
        workspace = cls(root, open_journal(root))
        workspace._overrides = {"backend": backend or "", "image": image or ""}
        workspace._recover()
        return workspace

    def at(self, folder: str, settings: Settings | None = None) -> Workspace:
        """Another checkout, such as a run's, that shares this journal."""
        other = Workspace(os.path.realpath(folder), self.journal, settings)
        other._overrides = self._overrides
        if not settings:
            other.settings = self.settings
        return other

    @cached_property
    def settings(self) -> Settings:
        """Read when first needed, so that `undo` can take back a broken casel.toml."""
        settings = load(self.root, self.state)
        return settings._replace(sandbox=settings.sandbox._replace(**self._chosen()))

    @cached_property
    def sandbox(self) -> Sandbox:
        chosen = self.settings.sandbox._replace(**self._chosen())
        choice = backends.Choice(*(getattr(chosen, key) for key in backends.Choice._fields))
        return backends.open_sandbox(self.folders, choice)

    @property
    def folders(self) -> Folders:
        return folders_of(self.journal, self.root)

    @cached_property
    def _router(self) -> Router:
        return Router(self.settings, self.state)

    def execute(
        self,
        command: Action | str | None = None,
        *,
        action: Action | str | None = None,
        permit: Permit | None = None,
        check: Check | None = None,
        confirm: Confirm | None = None,
        dry_run: bool = False,
        keep_on_failure: KeepOnFailure = False,
        timeout: float | None = None,
        stdin: Callable[[], Iterator[bytes]] | None = None,
        listener: Listener | None = None,
        env: Mapping[str, str] | None = None,
        prelude: str = "",
        background: bool = False,
        follower: Follower | None = None,
    ) -> Outcome:
        """Take a shell command or an action through the pipeline, under either keyword."""
        options = Options(
            permit=permit,
            check=check,
            confirm=confirm,
            dry_run=dry_run,
            keep_on_failure=keep_on_failure,
            timeout=timeout,
            stdin=stdin,
            listener=listener,
            env=env,
            prelude=prelude,
            background=background,
            follower=follower,
        )
        action = _completed(_either(command, action))
        if known := self.outcome(action.id):
            return known
        outcome = self._propose(action, options)
        asked = ""  # a command that runs in steps may be held again, at a later one
        while outcome.status == "pending" and outcome.mode == "approve" and outcome.id != asked:
            asked = outcome.id
            outcome = approvals.consult(self.journal, outcome, options, self._approve)
        if outcome.status == "pending":
            outcome = approvals.leave_waiting(self.journal, self.root, outcome)
        if warning := space.keep_under(self.journal, self.settings.journal.max_megabytes * 10**6):
            return outcome.with_notes(warning)
        return outcome

    def _propose(self, action: Action, options: Options) -> Outcome:
        journal = self.journal
        action, refusal = self._permitted(action, options.permit)
        if refusal:
            refused = Outcome(action.id, "abstain", "refused", refusal)
            return conclude.write(journal, Entry(self.root, action, refused))

        route = self.route(action, options.env)
        if route.in_steps and options.background and not options.follower:
            route = self.route(action._replace(on_host=True), options.env)  # no rule covers a job
        debug.log("router", "%s: %s (%s)", action.summary, route.mode, route.reason)
        entry = _routed(self.root, action, route, options.dry_run)
        may_leave = route.mode == "approve" or route.on_host or route.in_steps
        needs_host = action.kind == "command" and may_leave
        if route.mode == "abstain":
            return conclude.write(journal, conclude.ended(entry, "refused", route.reason))
        if options.dry_run and (needs_host or route.mode == "clarify"):
            reason = f"a dry run; it cannot be tried, so nothing ran ({route.reason})"
            return conclude.write(journal, conclude.ended(entry, "discarded", reason))
        if route.mode == "clarify":
            return approvals.ask_question(journal, entry)
        if needs_host and route.mode == "approve":
            return approvals.hold_command(journal, entry, options, route)
        if route.in_steps:
            plan = self._router.plan(action, self._situation(action, options.env))
            if plan and not plan.obstacle:
                return self._steps(entry, plan, options).run()
            return approvals.hold_command(journal, entry, options, route)  # a task file changed
        if needs_host:
            return on_host.run(journal, entry, options, route.assessment.starts_job)
        with space.in_use(journal):
            if action.kind == "command":
                return CommandRun(journal, entry, route, options, self.settings).run(self.sandbox)
            return files.run(journal, entry, route, options, self.settings)

    def _permitted(self, action: Action, permit: Permit | None) -> tuple[Action, str | None]:
        if action.kind not in ("command", "ask"):
            inside = files.resolved(self.root, action)
            if not inside:
                return action, f"{action.path or 'a path'} is outside the workspace"
            action = inside
            if refusal := hidden_refusal(self.settings, self.root, action):
                return action, refusal
        if "\0" in action.command:
            return action, "a command cannot hold a NUL character"
        written = (action.path,) if action.kind in ("write", "edit") else action.paths
        return action, permit(action, written) if permit else None

    def route(
        self,
        command: Action | str | None = None,
        env: Mapping[str, str] | None = None,
        *,
        action: Action | str | None = None,
    ) -> Route:
        """How the action would be routed on its text. Nothing runs."""
        action = _completed(_either(command, action))
        route = self._router.route(action, self._situation(action, env))
        may_leave = action.on_host or route.on_host or route.mode == "approve"
        signals_on_host = may_leave and route.assessment.takes_pids
        if signals_on_host and on_host.has_other_pids(self.journal, self.root):
            return route._replace(mode="abstain", reason=on_host.OTHER_PIDS, on_host=False)
        if not action.on_host or route.on_host or route.mode in ("abstain", "clarify", "approve"):
            return route
        if not self.settings.router.approvals:
            return route._replace(mode="abstain", reason="the host needs approvals, which are off")
        return route._replace(mode="approve", reason="it asks to run outside the sandbox")

    def _situation(self, action: Action, env: Mapping[str, str] | None) -> Situation:
        return Situation(
            self.root,
            {**os.environ, **(env or {})},
            self.journal.history(action.trajectory, WINDOW),
            self.journal.spent(action.trajectory),
            files.is_stale(self.journal, self.root, action),
            has_jobs=registry.any_running(self.state, self.root),
            is_confined=lambda: keeps_off_the_host(self.sandbox.runner),
        )

    def _steps(self, entry: Entry, plan: Plan, options: Options) -> StepsRun:
        from casel.harness.pipeline.steps.run import StepsRun

        # Whoever follows a job waits for its end, so for them it can as well run in this process.
        options = options._replace(background=False, follower=None)
        situation = self._situation(entry.action, options.env)
        return StepsRun(
            self.journal, entry, plan, options, self.settings, self._router, situation, self.sandbox
        )

    def _approve(self, id: str, options: Options) -> Outcome:
        """If it is a step of a longer command, the rest of that follows."""
        if not self.journal.fact(approvals.STEPS, id):
            return approvals.approve(self.journal, id, options)
        from casel.harness.pipeline.steps import progress

        rest = progress.load(self.journal, id, options)
        if not rest:
            outcome = approvals.approve(self.journal, id, options)
            return progress.without_the_rest(self.journal, outcome)
        entry, at, options = rest
        # The output of a call goes where the command sends it.
        listener = None if at.waiting_call else options.listener
        outcome = approvals.approve(self.journal, id, options._replace(listener=listener))
        self.journal.forget(approvals.STEPS, id)
        if outcome.status != "committed":
            return outcome
        there = self if entry.root == self.root else self.at(entry.root)
        plan = there._router.plan(entry.action, there._situation(entry.action, options.env))
        if not plan or len(plan.steps) != at.steps:
            return progress.without_the_rest(self.journal, outcome)
        return there._steps(entry, plan, options).resume(at, outcome)

    def outcome(self, id: str) -> Outcome | None:
        """For a job that is running, with its output so far."""
        entry = self.journal.entry(id)
        if entry and entry.outcome.status == "pending" and entry.outcome.id != id:
            return self.outcome(entry.outcome.id)  # the step at which it was held
        if entry and entry.outcome.status == "running":
            from casel.harness.jobs.records import current

            return current(self.journal, entry)
        return entry.outcome if entry else None

    def stop(self, id: str) -> bool:
        """End a job, or the one that this action started. False if it had ended already."""
        outcome = self.outcome(id)
        if not outcome or not outcome.job:
            raise UsageError(f"no job has the id {id!r}; see `casel jobs`")
        running = [job for job in registry.of_project(self.state) if job.id == outcome.job]
        if running and not running[0].stop():
            raise FailedError(f"the job {outcome.job} does not answer")
        return bool(running)

    def diff(self, id: str) -> str:
        entry = self.journal.entry(id)
        return changes.diff(self.journal.store, entry.edits) if entry else ""

    def approve(
        self, id: str, *, listener: Listener | None = None, follower: Follower | None = None
    ) -> Outcome:
        """Apply a held trial, or run a held command on the host."""
        home.require_person("approving")
        outcome = self._approve(id, Options(listener=listener, follower=follower))
        if outcome.status == "pending":
            return approvals.leave_waiting(self.journal, self.root, outcome)
        return outcome

    def deny(self, id: str) -> Outcome:
        return approvals.deny(self.journal, id)

    def answer(self, id: str, text: str) -> Outcome:
        home.require_person("answering")
        return approvals.answer(self.journal, id, text)

    def undo(
        self, id: str | Selection | None = None, *, merge: bool = False, dry_run: bool = False
    ) -> Reversal:
        """Take back an action, a prompt, a milestone or a run; by default the latest turn."""
        from casel.harness.rewind import Selection
        from casel.harness.rewind.undo import undo

        wanted = id if isinstance(id, Selection) else Selection(id or "")
        jobs = registry.of_workspace(self.state, self.root)
        if wanted.id and any(job.id.startswith(wanted.id) for job in jobs):
            from casel.harness.jobs.losses import in_place

            in_place(self.journal, self.folders).checkpoint()  # finds its latest losses
        return undo(self.journal, self.root, wanted, merge=merge, dry_run=dry_run)

    def redo(
        self, id: str | None = None, *, merge: bool = False, dry_run: bool = False
    ) -> Reversal:
        """Bring back what was undone, or apply a trial that was not applied."""
        from casel.harness.rewind import selection, unapplied, undo

        id = selection.resolved(self.journal, id) if id else ""
        entry = self.journal.entry(id)
        if entry and unapplied.is_unjudged(entry):
            return unapplied.apply(self.journal, id, self.settings, merge=merge, dry_run=dry_run)
        if entry and entry.state == "reversed":
            home.require_person("bringing back what was not accepted")
        return undo.redo(self.journal, self.root, id, merge=merge, dry_run=dry_run)

    def capture(self, paths: Iterable[str]) -> dict[str, str | None]:
        """Make the files' present versions safe, before another program changes them."""
        return external_edits.capture(self.journal, self.root, paths)

    def record(
        self, action: Action, before: Mapping[str, str | None], missing_folders: Iterable[str] = ()
    ) -> Outcome | None:
        """Journal what changed since `before = capture(...)`, so that undo covers it."""
        action = _completed(action)
        outcome = external_edits.record(self.journal, self.root, action, before, missing_folders)
        space.keep_under(self.journal, self.settings.journal.max_megabytes * 10**6)
        return outcome

    def _chosen(self) -> dict[str, Any]:
        return {key: value for key, value in self._overrides.items() if value}

    def _recover(self) -> None:
        apply.recover(self.journal)
        recovery.recover(self.journal)
        if not all(job.is_running for job in registry.of_project(self.state)):
            from casel.harness.jobs.records import recover

            recover(self.journal)


def _either(command: Action | str | None, action: Action | str | None) -> Action | str:
    given = [value for value in (command, action) if value is not None]
    if len(given) != 1:
        raise TypeError("give one command")
    return given[0]


def _completed(action: Action | str) -> Action:
    if isinstance(action, str):
        action = Action(command=action)
    # A person's commands count as one trajectory for each hour.
    trajectory = action.trajectory or action.run or time.strftime("shell-%Y%m%d-%H")
    return action._replace(id=action.id or new_id(), trajectory=trajectory)


def _routed(root: str, action: Action, route: Route, dry_run: bool) -> Entry:
    p, c, reversibility = route.assessment[:3]
    outcome = Outcome(action.id, route.mode, "committed", route.reason)
    return Entry(root, action, outcome, p=p, c=c, reversibility="" if dry_run else reversibility)
