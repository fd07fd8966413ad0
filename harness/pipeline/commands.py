"""Run a routed command: choose its view, measure what it changed, and conclude."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from casel.harness.actions import Outcome, Route
from casel.harness.effects.measure import Effects
from casel.harness.jobs import registry
from casel.harness.journal import snapshots
from casel.harness.journal.store import Edit
from casel.harness.journal.timeline import Entry, Journal
from casel.harness.pipeline import Attempt, Options, approvals, folders_of, judge, recovery, trials
from casel.harness.settings import Settings
from casel.sandboxes import backends, debug
from casel.sandboxes.base import Command, Runner
from casel.sandboxes.files import is_locked, open_elsewhere
from casel.sandboxes.names import can_mirror
from casel.sandboxes.network.gateway import is_served
from casel.sandboxes.runners.output import WithoutRepeats
from casel.sandboxes.system import system
from casel.sandboxes.views.base import Sandbox
from casel.sandboxes.views.temporary import shared_mounts

_OTHER_DATABASES = (".db", ".duckdb", ".mdb", ".ldb", ".aof")  # than SQLite's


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
        self._assessment = route.assessment

    def run(self, sandbox: Sandbox) -> Outcome:
        entry, options = self._entry, self._options
        command = trials.routed_command(
            self._root, entry.action, self._route, options, self._settings
        )
        if not entry.action.run:  # a run has a /tmp of its own, so that it can be repeated
            shared = shared_mounts(folders_of(self._journal, self._root))
            command = command._replace(temporary=shared)
        if command.policy.services and sandbox.name == "docker":
            # A container has neither the host's clients nor its daemons.
            folders = folders_of(self._journal, self._root)
            sandbox = backends.open_sandbox(folders, backends.Choice())
        command = command._replace(has_own_dependencies=sandbox.name == "docker")
        if options.dry_run:
            return self._try(sandbox, self._for_dry_run(command, sandbox.runner))
        if not can_mirror(self._root, folders_of(self._journal, self._root).make()):
            sandbox = trials.in_place(self._journal, self._root, sandbox.runner)
        if options.background or self._assessment.starts_job:
            return self._start_job(sandbox.runner, command)
        has_jobs = registry.any_running(self._journal.folder, self._root)
        command = command._replace(joins_jobs=has_jobs)
        if has_jobs and self._calls_only_jobs():
            command = command._replace(policy=command.policy._replace(network=False))
        if sandbox.name == "worktree" and sandbox.runner.confined and not sandbox.runner.can_mount:
            return self._try_without_mounts(sandbox, command, has_jobs)
        if sandbox.name == "host" or self._needs_real_files(has_jobs):
            view = trials.in_place(self._journal, self._root, sandbox.runner)
            # Waiting could take as long as a test run, and a trial is right in most cases.
            if sandbox.name == "host" or not view.is_busy():
                return self._try(view, command)
        return self._try(sandbox, command)

    def _for_dry_run(self, command: Command, runner: Runner) -> Command:
        if runner.can_mount:
            return command._replace(needs_trial=True)
        return command._replace(
            temporary=tuple(mount._replace(access="read") for mount in command.temporary),
            needs_trial=registry.any_running(self._journal.folder, self._root),
        )

    def _try_without_mounts(self, sandbox: Sandbox, command: Command, has_jobs: bool) -> Outcome:
        """A copy lies at another path, which programs print and store. So it is second choice."""
        assessment = self._assessment
        view = trials.in_place(self._journal, self._root, sandbox.runner)
        is_busy = view.is_busy()
        only_reads = assessment.reversibility == "read-only" and not assessment.runs_code
        needs_real_files = self._needs_real_files(has_jobs)
        if only_reads and (is_busy or has_jobs) and not needs_real_files:
            command = command._replace(only_lists=True)
        if command.only_lists or is_busy or (assessment.removes and not assessment.runs_code):
            return self._try(sandbox, command)
        return self._try(view, command)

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

    def _needs_real_files(self, has_jobs: bool) -> bool:
        assessment = self._assessment
        if assessment.removes:
            return False
        if any(map(self._is_open_database, assessment.paths)):
            return True
        # A trial's files have locks of their own, so `flock` would not wait for the holder.
        if any(is_locked(os.path.join(self._root, path)) for path in assessment.paths):
            return True
        # In a trial, a reader cannot be taken for the author of what others change meanwhile.
        return has_jobs and (assessment.reversibility != "read-only" or assessment.polls)

    def _renames_a_folder_in_use(self, edits: Sequence[Edit]) -> bool:
        """Applying that makes a new folder, and would leave the process in a deleted one."""
        gone = {path for path, old, new in edits if old and old.is_folder and not new}
        if not gone or not any(new and new.is_folder and not old for _, old, new in edits):
            return False
        in_use = system.working_folders()
        return any(os.path.relpath(folder, self._root) in gone for folder in in_use)

    def _is_open_database(self, path: str) -> bool:
        file = os.path.join(self._root, snapshots.database_of(path))
        if not open_elsewhere(file, for_writing=True):
            return False
        return file.endswith(_OTHER_DATABASES) or snapshots.is_database(file)

    def _try(self, sandbox: Sandbox, command: Command) -> Outcome:
        journal, entry = self._journal, self._entry
        output = WithoutRepeats(command.listener)
        command = command._replace(listener=output.first)
        with ExitStack() as stack:
            if trials.may_work_in_place(sandbox):
                stack.enter_context(self._in_the_workspace(sandbox.runner))
            attempt = trials.attempt(journal, entry, sandbox, command)
            effects = self._effects(attempt)
            if self._must_be_repeated_in_place(command, attempt):
                debug.log("pipeline", "its trial cannot be applied, so it runs again in place")
                stack.close()  # the next try takes the same lock
                view = trials.in_place(journal, self._root, sandbox.runner)
                return self._try(view, command._replace(listener=output.second))
            decision = None
            can_be_rerun = trials.can_be_rerun(command, attempt.result) and not attempt.in_place
            # Without mounts, the first trial has already changed the real /tmp.
            if self._route.mode == "verify" and can_be_rerun and sandbox.runner.can_mount:
                again = trials.attempt(journal, entry, sandbox, command._replace(listener=None))
                decision = judge.disagreement(attempt, effects, again, self._effects(again))
            elif self._route.mode == "verify" or (self._route.mode == "direct" and attempt.edits):
                self._entry = entry._replace(outcome=entry.outcome._replace(mode="sandbox"))
            return self._conclude(attempt, effects, decision)

    def _must_be_repeated_in_place(self, command: Command, attempt: Attempt) -> bool:
        """A copy of an open database cannot be applied, and reading one is enough to make it."""
        if attempt.in_place or self._options.dry_run:
            return False
        if attempt.result.reached_out or not attempt.result.confined:
            return False
        can_be_rerun = trials.can_be_rerun(command, attempt.result) and not attempt.result.exit_code
        if attempt.names_the_copy and not command.policy.allows_external_effects:
            return True
        if can_be_rerun and self._renames_a_folder_in_use(attempt.edits):
            return True
        edits = [*attempt.edits, *attempt.temporary.edits]
        changed = [edit.path for edit in edits if edit.old]
        changed += [*attempt.conflicts, *attempt.temporary.conflicts]
        deleted = {edit.path for edit in edits if not edit.new}
        databases = {snapshots.database_of(path) for path in changed}
        return any(map(self._is_open_database, databases - deleted))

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
