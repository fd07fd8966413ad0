"""Route one action: assess it, find the user's rule, and choose a mode."""

from casel.harness.actions import Action, Assessment, Route, Situation
from casel.harness.router import failure
from casel.harness.router.choose import Policy, choose
from casel.harness.settings import Settings


class Router:
    def __init__(self, settings: Settings, state_folder: str) -> None:
        self._calibration = failure.load(state_folder)
        self._policy = Policy(approvals=settings.router.approvals)

    def assess(self, action: Action, situation: Situation) -> Assessment:
        p = self._calibration.probability(action.summary, situation.history)
        if action.kind == "ask":
            return Assessment(p, 0.0, "read-only", 1.0, reason=action.content)
        if action.kind == "read":
            return Assessment(p, 0.02, "read-only", reason="it only reads")
        return Assessment(p, 0.1, "reversible", stale=situation.stale, reason="it may write")

    def route(self, action: Action, situation: Situation) -> Route:
        shell = action.kind in ("command", "import")
        return choose(self.assess(action, situation), self._policy, shell=shell)
