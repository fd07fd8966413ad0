"""Route one action: assess it, find the user's rule, and choose a mode."""

import os

from casel.harness.actions import Action, Assessment, Route, Situation
from casel.harness.analysis.locations import Locations
from casel.harness.analysis.programs import analyse
from casel.harness.analysis.result import Analysis
from casel.harness.catalogue.load import Catalogue
from casel.harness.router import calibration_file, failure, rules
from casel.harness.router.assess import SEVERITY, assessment_of
from casel.harness.router.choose import choose, policy_for
from casel.harness.router.confinement import confined_parts
from casel.harness.settings import Settings
from casel.harness.settings.router import EFFECTS, Effect
from casel.harness.shell.scope import Scope
from casel.harness.shell.syntax import LimitError
from casel.sandboxes.errors import UsageError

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
            analysis = self.analyse(action, situation)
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
        if weighing and not rule:
            return route._replace(rule=weighing[0].match)
        return route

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
