"""Route one action: assess it, find the user's rule, and choose a mode."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from casel.harness.actions import Action, Assessment, Route, Situation
from casel.harness.analysis.locations import Locations
from casel.harness.analysis.programs import analyse, analyse_call
from casel.harness.analysis.result import Analysis, sentence
from casel.harness.catalogue.load import Catalogue
from casel.harness.catalogue.usage import EXTERNAL
from casel.harness.router import calibration_file, failure, rules
from casel.harness.router.assess import SEVERITY, assessment_of
from casel.harness.router.choose import choose, policy_for
from casel.harness.router.confinement import confined_parts
from casel.harness.settings import Settings
from casel.harness.settings.router import EFFECTS, Effect
from casel.harness.shell.scope import MARKS, Scope
from casel.harness.shell.syntax import LimitError
from casel.harness.shell.walk import Call
from casel.sandboxes.errors import UsageError

if TYPE_CHECKING:
    from casel.harness.remembered.calls import Need
    from casel.harness.remembered.plan import Plan
    from casel.harness.shell.steps import Step

SMALL_EDIT = 100_000  # characters
_FILE_TOOL_C = 0.1


class Router:
    def __init__(self, settings: Settings, state_folder: str) -> None:
        self._settings = settings
        self._catalogue = Catalogue(settings.tool)
        self._calibration = calibration_file.load(state_folder)
        self.policy = policy_for(settings.router, self._calibration.threshold)
        self._check_examples()

    def assess(self, action: Action, situation: Situation) -> Assessment:
        return self.route(action, situation).assessment

    def route(self, action: Action, situation: Situation) -> Route:
        if action.kind == "command":
            return self._route_command(action, situation)
        if action.kind == "ask":
            question = Assessment(0.0, 0.0, "read-only", ambiguity=1.0, reason=action.content)
            return Route("clarify", action.content, question)
        is_small = action.kind != "import" and len(action.content) + len(action.old) <= SMALL_EDIT
        assessment = _assess_file_tool(action, is_small)._replace(stale=situation.stale)
        return choose(assessment, self.policy, spent=situation.spent, shell=not is_small)

    def effect(self, command: str, situation: Situation) -> Effect:
        """The gravest effect of a command, as the catalogue's examples state it."""
        parts = self.analyse(Action(command=command), situation).parts
        return max((part.effect for part in parts), key=EFFECTS.index, default="read")

    def _route_command(self, action: Action, situation: Situation) -> Route:
        try:
            analysis = self._with_tasks(action, situation)
        except LimitError as error:
            reason = f"{error}: split it, or put it in a script file"
            return Route("abstain", reason, Assessment(1.0, 1.0, "reversible", reason=reason))
        p = self._calibration.probability(action.summary, situation.history)
        matching = list(rules.matching(self._settings.rule, analysis))
        forbidding = [rule for then in ("deny", "ask") for rule in matching if rule.then == then]
        rule = forbidding[0] if forbidding else rules.allowing(self._settings.rule, analysis)
        if not (rule or action.on_host):  # else it runs on the host, if at all
            analysis.parts = confined_parts(analysis, self._settings.sandbox, situation)
        assessment = assessment_of(analysis, p, situation)
        if analysis.refusal:
            return Route("abstain", analysis.refusal, assessment)
        weighing = [one for one in matching if one.severity is not None]
        if weighing:
            assessment = assessment._replace(c=max(one.severity or 0.0 for one in weighing))
        route = choose(assessment, self.policy, spent=situation.spent, rule=rule)
        is_external = assessment.reversibility in ("compensable", "irreversible")
        if is_external and not (rule or action.on_host or assessment.ambiguity):
            route = self._with_remembered_rules(route, analysis, situation)
        if weighing and not route.rule:
            return route._replace(rule=weighing[0].match)
        return route

    def _with_remembered_rules(
        self, route: Route, analysis: Analysis, situation: Situation
    ) -> Route:
        from casel.harness.remembered.store import rules_of

        plan = self._plan(analysis, situation)
        if not plan:
            return route
        stored = rules_of(situation.root)
        if plan.obstacle:
            if stored and plan.obstacle != route.reason:
                route = route._replace(reason=f"{route.reason}; no rule covers it: {plan.obstacle}")
            return route._replace(obstacle=plan.obstacle)
        missing = [need.rule for need in plan.needs if not need.is_met_by(stored)]
        needed = tuple(dict.fromkeys(missing or (need.rule for need in plan.needs)))
        if missing:
            return route._replace(allow=needed)
        names = ", ".join(rule.text for rule in needed)
        reason = f"remembered rules allow {names}; the rest stays in the sandbox"
        return route._replace(mode="direct", reason=reason, rule=names, allow=needed, in_steps=True)

    def plan(self, action: Action, situation: Situation) -> Plan | None:
        """The steps of a command, whether or not the stored rules cover its calls."""
        return self._plan(self._with_tasks(action, situation), situation)

    def _with_tasks(self, action: Action, situation: Situation) -> Analysis:
        """A task of mise's is read through if it makes calls that a rule can cover."""
        analysis = self.analyse(action, situation)
        if "mise " not in action.command or list(rules.matching(self._settings.rule, analysis)):
            return analysis
        from casel.harness.remembered.plan import calls_in
        from casel.harness.remembered.tasks import written_out

        if text := written_out(analysis):
            whole = self.analyse(action._replace(command=text), situation)
            if len(calls_in(whole)) > len(calls_in(analysis)):
                return whole
        return analysis

    def _plan(self, analysis: Analysis, situation: Situation) -> Plan | None:
        from casel.harness.remembered.plan import plan_of

        plan = plan_of(analysis, situation)
        if not plan:
            return None
        plan.analysis.parts = confined_parts(plan.analysis, self._settings.sandbox, situation)
        for part in plan.analysis.parts:
            if part.effect in EXTERNAL and not plan.obstacle:
                return plan._replace(obstacle=sentence(part.call, part.why))
        return plan

    def route_step(self, plan: Plan, step: Step, p: float, situation: Situation) -> Route:
        assessment = assessment_of(plan.analysis_of(step), p, situation)
        return Route("sandbox", assessment.reason, assessment)

    def need_of(
        self, words: Sequence[str], folder: str, assigned: Mapping[str, str], situation: Situation
    ) -> Need | None:
        """For a call that a step is making: None if it changes nothing outside.

        Raises NotCoveredError unless a stored rule covers it.
        """
        from casel.harness.remembered.calls import need_of
        from casel.harness.remembered.checkouts import ForbiddenError, NotCoveredError
        from casel.harness.remembered.store import rules_of

        locations = Locations(situation.root, situation.env, self._settings.sandbox.writable)
        call = Call(words, Scope(folder, {}), " ".join(words))
        try:
            analysis = analyse_call(call, self._catalogue, locations)
        except LimitError as error:
            raise ForbiddenError(f"is past a limit: {error}") from None
        external = [part for part in analysis.parts if part.effect in EXTERNAL]
        if not external:
            return None
        matching = {rule.then: rule for rule in rules.matching(self._settings.rule, analysis)}
        if "deny" in matching:
            raise ForbiddenError(f"is denied by the rule `{matching['deny'].match}`")
        if "ask" in matching:
            raise NotCoveredError(
                f"comes under the rule `{matching['ask'].match}`, which asks first"
            )
        if not MARKS.isdisjoint(call.text):
            raise NotCoveredError("holds characters that are not text")
        need = need_of(words, external[0].call.scope.cwd, assigned, situation.env, locations)
        if not need.is_met_by(rules_of(situation.root)):
            raise NotCoveredError(f"needs a rule for {need.rule.text}")
        return need

    def analyse(self, action: Action, situation: Situation) -> Analysis:
        root, env = situation.root, situation.env
        scope = Scope(os.path.normpath(os.path.join(root, action.cwd)), env)
        locations = Locations(root, env, self._settings.sandbox.writable)
        return analyse(action.command, scope, self._catalogue, locations)

    def _check_examples(self) -> None:
        situation = Situation("/workspace", {"HOME": "/home/user"})
        for tool in self._settings.tool:
            for stated, commands in tool.examples.items():
                for command in commands:
                    try:
                        found: str = self.effect(command, situation)
                    except LimitError as error:
                        found = str(error)
                    if found != stated:
                        raise UsageError(
                            f"casel.toml: the tool {tool.name!r} lists {command[:80]!r} under "
                            f"examples.{stated}, but its patterns say: {found}"
                        )


def _assess_file_tool(action: Action, is_small: bool) -> Assessment:
    if action.kind == "read":
        return Assessment(
            failure.FILE_TOOL_P, SEVERITY["read"], "read-only", reason="it only reads"
        )
    if is_small:
        reason = "it is a small edit, and the journal can undo it"
        return Assessment(failure.FILE_TOOL_P, _FILE_TOOL_C, "reversible", reason=reason)
    reason = "it is a large change, so its effects are measured first"
    return Assessment(failure.FILE_TOOL_P, SEVERITY["run"], "reversible", reason=reason)
