"""Run a command's steps in turn, and join their outcomes."""

import os
import shlex
import time
from collections.abc import Iterable, Sequence

from casel.harness.actions import Action, Event, Outcome, RememberedRule, Situation
from casel.harness.analysis.locations import Locations
from casel.harness.journal import new_id, space
from casel.harness.journal.timeline import Entry, Journal
from casel.harness.messages import messages_for
from casel.harness.pipeline import Options, approvals, conclude, trials
from casel.harness.pipeline.commands import CommandRun
from casel.harness.pipeline.steps import progress
from casel.harness.pipeline.steps.host_calls import Call, HostCalls, Made, reply_with
from casel.harness.pipeline.steps.progress import Progress
from casel.harness.pipeline.steps.shell import StepShell, Stop
from casel.harness.pipeline.steps.shell_state import ShellState
from casel.harness.remembered.calls import Need, steering
from casel.harness.remembered.checkouts import ForbiddenError
from casel.harness.remembered.plan import Plan
from casel.harness.router.route import Router
from casel.harness.settings import Settings
from casel.harness.shell.steps import Step
from casel.harness.text import one_line
from casel.sandboxes.base import Result
from casel.sandboxes.files import is_within
from casel.sandboxes.hosts import Hosts
from casel.sandboxes.runners.output import Output
from casel.sandboxes.views.base import Sandbox

_STOPPED = "one of its calls is not covered by a rule"


class StepsRun:
    def __init__(
        self,
        journal: Journal,
        entry: Entry,
        plan: Plan,
        options: Options,
        settings: Settings,
        router: Router,
        situation: Situation,
        sandbox: Sandbox,
    ) -> None:
        self._journal = journal
        self._entry = entry
        self._plan = plan
        self._options = options
        self._router = router
        self._situation = situation
        self._sandbox = sandbox
        # Enough of another checkout for `cd` to find it, where the sandbox hides it.
        markers = (need.checkout.marker for need in plan.needs if not need.checkout.is_workspace)
        readable = (*settings.sandbox.readable, *filter(None, markers))
        self._settings = settings._replace(sandbox=settings.sandbox._replace(readable=readable))
        self._start = os.path.realpath(os.path.join(entry.root, entry.action.cwd))
        self._output = Output(options.listener)
        self._rules: dict[RememberedRule, None] = {}  # that have let a call out
        self._outcomes: list[Outcome] = []
        self._deadline = options.timeout and time.monotonic() + options.timeout
        locations = Locations(entry.root, situation.env, settings.sandbox.writable)
        self._host = HostCalls(locations, options, self._deadline, self._before_call)

    def run(self) -> Outcome:
        size = len(self._plan.steps)
        return self._run_from(Progress(size, size - 1, {(): ShellState(self._start)}))

    def resume(self, at: Progress, approved: Outcome) -> Outcome:
        """Go on after a person has approved what was held at that point."""
        if at.waiting_call:
            result = Result(approved.exit_code or 0, approved.stdout, approved.stderr, False, False)
            at = at._replace(made=[*at.made, Made(at.waiting_call, reply_with(result))])
        self._outcomes.append(approved)
        return self._run_from(at._replace(waiting_call=()), shown_as=approved)

    def _run_from(self, at: Progress, shown_as: Outcome | None = None) -> Outcome:
        journal = self._journal
        with journal.database.transaction(durable=True):
            journal.save(trials.cut_off(self._entry, is_confined=False)._replace(state="dropped"))
        with space.in_use(journal):
            while at.step is not None:
                outcome, at = self._run_step(self._plan.steps[at.step], at)
                self._outcomes.append(outcome)
                if outcome.status == "pending":
                    return self._wait(outcome, at)
                if outcome.status not in ("committed", "discarded") or not _has_run(outcome):
                    break
            if not shown_as and (joined := progress.joined(journal, self._whole(), self._outcomes)):
                return joined
            return self._apart(shown_as or self._outcomes[-1])

    def _run_step(self, step: Step, at: Progress) -> tuple[Outcome, Progress]:
        state = at.shell_in(step.subshells)
        action = self._action(step.command, self._start)
        programs = self._plan.programs_of(step)
        shell = StepShell(
            self._entry.root, action.cwd, self._output.add, self._need_of, self._host, at.made
        )
        route = self._router.route_step(self._plan, step, self._entry.p, self._situation)
        outcome = Outcome(action.id, route.mode, "committed", route.reason)
        entry = Entry(self._entry.root, action, outcome)
        prelude = "" if step.subshells else self._options.prelude
        script = shell.script(step, state, at.statuses, programs, prelude)
        options = self._options_for(step, shell, script)
        if programs:
            options = options._replace(stdin=shell.channel.input)
        try:
            run = CommandRun(self._journal, entry, route, options, self._settings)
            outcome = run.run(self._sandbox)
        finally:
            shell.channel.close()
        if shell.stop:
            progress.forget_unless_changed(self._journal, action.id)
            at = at._replace(made=shell.made, waiting_call=shell.stop.call.words)
            return self._hold_call(shell.stop), at
        status = outcome.exit_code or 0
        if not shell.end:
            return outcome, Progress(at.steps, step.on_exit[bool(status)], at.shells, (status,))
        shells = {**at.shells, step.subshells: shell.state()}
        following = step.on_failure if status else step.on_success
        return outcome, Progress(at.steps, following, shells, shell.end.statuses)

    def _options_for(self, step: Step, shell: StepShell, script: str) -> Options:
        options = self._options

        def permit(action: Action, paths: Sequence[str]) -> str | None:
            if shell.stop:
                return _STOPPED
            return options.permit(action, paths) if options.permit else None

        def tidy(result: Result) -> Result:
            stderr = shell.channel.without_messages(result.stderr)
            return result._replace(
                stderr=stderr, reached_out=result.reached_out or bool(shell.made)
            )

        # Later steps build on a failed one, and what has left the machine cannot be taken back.
        is_needed = step.on_failure is not None or self._rules or self._plan.programs_of(step)
        return options._replace(
            permit=permit,
            keep_on_failure="always" if is_needed else options.keep_on_failure,
            timeout=self._deadline and max(round(self._deadline - time.monotonic(), 1), 0.1),
            listener=shell.channel.listen,
            script=script,
            tidy=tidy,
        )

    def _action(self, command: str, folder: str) -> Action:
        root = self._entry.root
        is_inside = is_within(folder, root) and os.path.isdir(folder)
        cwd = os.path.relpath(folder, root) if is_inside else ""
        action = self._entry.action
        return action._replace(command=command, cwd=cwd, id=new_id(), turn=action.turn or action.id)

    def _need_of(self, call: Call) -> Need | None:
        return self._router.need_of(call.words, call.folder, call.assigned, self._situation)

    def _before_call(self, call: Call, rule: RememberedRule) -> None:
        """Recorded first, so that the journal tells of it even if casel is killed."""
        self._rules[rule] = None
        action, summary = self._entry.action, one_line(shlex.join(call.words), 400)
        event = Event("rule", summary, action.id, action.role, reason=_allowed_by(rule))
        data = {"rule": rule.id, "turn": action.turn}
        with self._journal.database.transaction(durable=True):
            self._journal.log(event._replace(run=action.run, data=data))

    def _hold_call(self, stop: Stop) -> Outcome:
        """As a command of its own, with the words that it really had."""
        call, error = stop
        own = [f"{name}={shlex.quote(call.assigned[name])}" for name in steering(call.assigned)]
        action = self._action(" ".join([*own, shlex.join(call.words)]), call.folder)
        if not action.cwd:
            action = action._replace(command=f"cd {shlex.quote(call.folder)} && {action.command}")
        route = self._router.route(action, self._situation)
        if route.in_steps:  # its text suggests that it is covered
            route = route._replace(allow=(), obstacle=str(error))
        reason = f"`{one_line(shlex.join(call.words), 80)}` {error}"
        entry = Entry(self._entry.root, action, Outcome(action.id, "approve", "pending", reason))
        if isinstance(error, ForbiddenError) or not self._settings.router.approvals:
            refused = Outcome(action.id, "abstain", "refused", reason)
            return conclude.write(self._journal, entry._replace(outcome=refused))
        return approvals.hold_command(self._journal, entry, self._options, route)

    def _wait(self, held: Outcome, at: Progress) -> Outcome:
        options = self._options
        if at.step is None:
            return self._apart(held)
        progress.save(self._journal, held.id, self._entry.action.id, at, options)
        note = "the rest of the command has not run; it follows once this is approved"
        if options.permit or options.check:
            note = "the rest of the command has not run; run it again once this is approved"
        return self._apart(held.with_notes(note))

    def _whole(self) -> Entry:
        """The command as one action, but for its edits."""
        outcomes, last = self._outcomes, self._outcomes[-1]
        output = self._output.result(0, timed_out=False, confined=True)
        rules = [_allowed_by(rule) for rule in self._rules]
        status, reason = last.status, last.reason
        has_changed = any(one.status == "committed" and one.changes for one in outcomes)
        if status in ("committed", "discarded") and _has_run(last) and (rules or has_changed):
            status, reason = "committed", "; ".join(rules) or reason
        if last.timed_out and outcomes[1:]:
            reason = f"timed out after {self._options.timeout:g} s; its last part was not applied"
        notes = [note for one in outcomes for note in one.notes]
        notes += [f"{rule}; that part cannot be undone" for rule in rules]
        outcome = last._replace(
            id=self._entry.action.id,
            mode="direct" if rules and status == "committed" else last.mode,
            status=status,
            reason=reason,
            confined=not rules and all(one.confined for one in outcomes),
            stdout=output.stdout,
            stderr=output.stderr,
            undoable=all(one.undoable for one in outcomes) and not rules,
            notes=tuple(dict.fromkeys(notes)),
            hosts=Hosts(*(_all(one.hosts[at] for one in outcomes) for at in (0, 1))),
            rules=tuple(rule.id for rule in self._rules),
        )
        return self._entry._replace(outcome=outcome)

    def _apart(self, main: Outcome) -> Outcome:
        """The steps stay actions of their own. The outcome is `main`'s, and names the rest."""
        others = (one for one in self._outcomes if one.id != main.id and one.status == "committed")
        lines = [line for one in others for line in messages_for(one._replace(notes=()))]
        whole = self._whole()
        notes = tuple(dict.fromkeys([*lines, *whole.outcome.notes, *main.notes]))
        last = self._outcomes[-1]
        shown = main if whole.outcome.status == "committed" else last
        outcome = whole.outcome._replace(id=shown.id, changes=shown.changes, notes=notes)
        self._journal.save(whole._replace(outcome=outcome))
        return outcome


def _has_run(outcome: Outcome) -> bool:
    return not (outcome.timed_out or outcome.rejected)


def _allowed_by(rule: RememberedRule) -> str:
    return f"the rule {rule.id} allowed {rule.text}"


def _all(lists: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for items in lists for item in items))
