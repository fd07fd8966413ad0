"""Run a routed command: choose its view, measure what it changed, and conclude."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from casel.harness.actions import Outcome, Route
from casel.harness.effects.measure import Effects
from casel.harness.jobs import registry
from casel.harness.journal.timeline import Entry, Journal
from casel.harness.pipeline import (
    Attempt,
    Options,
    approvals,
    folders_of,
    judge,
    real_files,
    recovery,
    trials,
)
from casel.harness.pipeline.policy import policy_for, policy_of
from casel.harness.settings import Settings
from casel.sandboxes import backends, debug
from casel.sandboxes.base import Command, Runner
from casel.sandboxes.names import can_mirror
from casel.sandboxes.network.gateway import is_served
from casel.sandboxes.runners.output import WithoutRepeats
from casel.sandboxes.views.base import Sandbox
from casel.sandboxes.views.overlay import has_other_owner
from casel.sandboxes.views.temporary import shared_mounts

if TYPE_CHECKING:
    from casel.sandboxes.views.in_place import InPlace


class CommandRun:
    def __init__(
        self, journal: Journal, entry: Entry, route: Route, options: Options, settings: Settings
    ) -> None:
        self._journal = journal
        self._entry = entry
        self._route = route
        self._options = options
        self._settings = settings
        self._root = entry.root
        self._folders = folders_of(journal, entry.root)
        self._assessment = route.assessment

    def run(self, sandbox: Sandbox) -> Outcome:
        command = self._command()
        if command.policy.services and sandbox.name == "docker":
            # A container has neither the host's clients nor its daemons.
            sandbox = backends.open_sandbox(self._folders, backends.Choice())
        command = command._replace(has_own_dependencies=sandbox.name == "docker")
        if self._options.dry_run:
            return self._try(sandbox, self._for_dry_run(command, sandbox.runner))
        if not can_mirror(self._root, self._folders.make()):
            sandbox = self._in_place(sandbox)
        if self._options.background or self._assessment.starts_job:
            return self._start_job(sandbox.runner, command)
        return self._try(*self._choose_view(sandbox, self._beside_jobs(command)))

    def _command(self) -> Command:
        action, assessment = self._entry.action, self._assessment
        policy = policy_for(self._settings, assessment, dry_run=self._options.dry_run)
        return trials.command_for(self._root, action, self._options, policy)._replace(
            needs_copy=assessment.renames_folders or has_other_owner(self._root, assessment.paths),
            only_lists=assessment.only_lists,
            only_fetches=not policy_of(self._settings).allows_external_effects,
            may_leave_processes=assessment.runs_code or assessment.starts_job,
            removes=assessment.removes,
            # A run has a /tmp of its own, so that it can be repeated.
            temporary=() if action.run else shared_mounts(self._folders),
        )

    def _for_dry_run(self, command: Command, runner: Runner) -> Command:
        if runner.can_mount:
            return command._replace(needs_trial=True)
        return command._replace(
            temporary=tuple(mount._replace(access="read") for mount in command.temporary),
            needs_trial=registry.any_running(self._journal.folder, self._root),
        )

    def _beside_jobs(self, command: Command) -> Command:
        if not registry.any_running(self._journal.folder, self._root):
            return command
        if self._calls_only_jobs():
            command = command._replace(policy=command.policy._replace(network=False))
        return command._replace(joins_jobs=True)

    def _calls_only_jobs(self) -> bool:
        """A known reader gets the host's network, where another program may have a job's port."""
        ports = self._assessment.loopback_ports
        if not ports or self._settings.sandbox.network is True:
            return False
        jobs = registry.of_workspace(self._journal.folder, self._root)
        of_jobs: set[int] = set()
        for job in jobs:
            if (entry := self._journal.entry(job.id)) and entry.outcome.confined:
                if job.is_starting:
                    of_jobs.update(map(int, re.findall(r"\b\d{2,5}\b", entry.action.command)))
                of_jobs.update(job.progress().ports)
        return all(port in of_jobs or not is_served(port) for port in ports)

    def _choose_view(self, sandbox: Sandbox, command: Command) -> tuple[Sandbox, Command]:
        if sandbox.name == "host":
            return self._in_place(sandbox), command
        needs_real_files = real_files.are_needed(self._root, self._assessment, command.joins_jobs)
        if sandbox.name == "worktree" and sandbox.runner.confined and not sandbox.runner.can_mount:
            return self._choose_without_mounts(sandbox, command, needs_real_files)
        # Waiting could take as long as a test run, and a trial is right in most cases.
        if needs_real_files and not (view := self._in_place(sandbox)).is_busy():
            return view, command
        return sandbox, command

    def _choose_without_mounts(
        self, sandbox: Sandbox, command: Command, needs_real_files: bool
    ) -> tuple[Sandbox, Command]:
        """A copy lies at another path, which programs print and store. So it is second choice."""
        assessment, view = self._assessment, self._in_place(sandbox)
        is_busy = view.is_busy()
        only_reads = assessment.reversibility == "read-only" and not assessment.runs_code
        if only_reads and (is_busy or command.joins_jobs) and not needs_real_files:
            command = command._replace(only_lists=True)
        if command.only_lists or is_busy or (assessment.removes and not assessment.runs_code):
            return sandbox, command
        return view, command

    def _in_place(self, sandbox: Sandbox) -> "InPlace":
        return trials.in_place(self._journal, self._root, sandbox.runner)

    def _try(self, sandbox: Sandbox, command: Command) -> Outcome:
        journal, entry = self._journal, self._entry
        output = WithoutRepeats(command.listener)
        command = command._replace(listener=output.first)
        with ExitStack() as stack:
            if trials.may_work_in_place(sandbox):
                stack.enter_context(self._in_the_workspace(sandbox.runner))
            attempt = trials.attempt(journal, entry, sandbox, command)
            effects = self._effects(attempt)
            if not self._options.dry_run and real_files.were_needed(self._root, command, attempt):
                debug.log("pipeline", "its trial cannot be applied, so it runs again in place")
                stack.close()  # the next try takes the same lock
                return self._try(self._in_place(sandbox), command._replace(listener=output.second))
            decision = None
            can_be_rerun = trials.can_be_rerun(command, attempt.result) and not attempt.in_place
            # Without mounts, the first trial has already changed the real /tmp.
            if self._route.mode == "verify" and can_be_rerun and sandbox.runner.can_mount:
                again = trials.attempt(journal, entry, sandbox, command._replace(listener=None))
                decision = judge.disagreement(attempt, effects, again, self._effects(again))
            elif self._route.mode == "verify" or (self._route.mode == "direct" and attempt.edits):
                self._entry = entry._replace(outcome=entry.outcome._replace(mode="sandbox"))
            return self._conclude(attempt, effects, decision)

    def _start_job(self, runner: Runner, command: Command) -> Outcome:
        from casel.harness.pipeline import jobs

        def conclude(attempt: Attempt) -> Outcome:
            return self._conclude(attempt, self._effects(attempt), None)

        journal, entry, named = self._journal, self._entry, self._assessment.paths
        with self._in_the_workspace(runner):
            return jobs.start(journal, entry, runner, command, self._options, conclude, named)

    @contextmanager
    def _in_the_workspace(self, runner: Runner) -> Iterator[None]:
        """For a block in which the real files may change."""
        id = self._entry.action.id
        with trials.running_lock(self._journal, id):
            try:
                yield
            except (KeyboardInterrupt, SystemExit, BrokenPipeError):
                if runner.confined:
                    recovery.take_back_interrupted(self._journal, id)
                raise

    def _effects(self, attempt: Attempt) -> Effects:
        command = self._entry.action.command
        return Effects(self._journal, self._root, attempt.edits, attempt.in_place, command)

    def _conclude(
        self, attempt: Attempt, effects: Effects, decision: judge.Decision | None
    ) -> Outcome:
        entry = self._entry
        decision = decision or judge.decide(entry.action, attempt, effects, self._options)
        result = self._options.tidy(attempt.result)
        attempt = attempt._replace(named=self._assessment.paths, result=result)
        return approvals.enact_or_hold(
            self._journal, entry, attempt, effects, decision, self._settings
        )
