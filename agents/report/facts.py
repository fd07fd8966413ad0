"""What a report says, gathered from a run's state and its timeline."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from casel.agents.state import Progress, RunState
from casel.gates.verdicts.verdict import Verdict
from casel.harness.actions import Event, Request
from casel.harness.workspace import Workspace
from casel.sandboxes.git.process import GitError
from casel.sandboxes.git.repository import Repository

_REJECTED = ("refused", "rejected", "sent_back", "conflict", "denied")


class Milestone(NamedTuple):
    progress: Progress
    verdict: Verdict | None
    turns: int
    paths: list[str]  # that its commit changes


class Role(NamedTuple):
    name: str
    turns: int
    actions: int
    rejections: int
    tokens: int
    cost: float
    risk: float


class Facts(NamedTuple):
    state: RunState
    events: list[Event]
    milestones: list[Milestone]
    roles: list[Role]
    actions: list[Event]  # the last event of each, which has its final status
    rejections: list[Event]
    waiting: list[Request]

    @property
    def ending(self) -> str:
        return self.state.stopped or "running or interrupted"

    @property
    def modes(self) -> Mapping[str, int]:
        return Counter(action.mode for action in self.actions)

    @property
    def riskiest(self) -> Event | None:
        return max(filter(risk, self.actions), key=risk, default=None)

    @property
    def cautions(self) -> list[str]:
        """What a reader must know before trusting the run."""
        state, found = self.state, []
        if not state.confined:
            found.append("Commands and checks ran unconfined.")
        if state.source.agent:
            routed = "were" if state.agent_routed else "were not"
            found.append(f"The external agent's single commands {routed} routed by casel.")
            found += filter(None, [state.agent_confinement])
        if state.source.script:
            found.append("A script played the roles, not a model.")
        return found


def gather(ws: Workspace, state: RunState) -> Facts:
    events = list(ws.journal.events(run=state.id))
    actions = list({event.id: event for event in events if event.kind == "action"}.values())
    rejections = [e for e in events if e.status in _REJECTED or e.kind == "rollback"]
    turns = [event for event in events if event.kind == "turn"]
    turns_on = Counter(turn.data.get("milestone") for turn in turns)
    milestones = [
        Milestone(
            progress,
            Verdict.from_json(progress.verdict) if progress.verdict else None,
            turns_on[progress.milestone.id],
            _paths(ws, progress),
        )
        for progress in state.milestones
    ]
    roles = [
        Role(
            name,
            turns=sum(turn.role == name for turn in turns),
            actions=sum(action.role == name for action in actions),
            rejections=sum(event.role == name for event in rejections),
            tokens=sum(tokens(turn) for turn in turns if turn.role == name),
            cost=sum(turn.data.get("cost") or 0.0 for turn in turns if turn.role == name),
            risk=sum(risk(action) for action in actions if action.role == name),
        )
        # The state names only the roles that are still there.
        for name in dict.fromkeys(event.role for event in turns + actions if event.role)
    ]
    ids = {event.id for event in events} | {progress.request for progress in state.milestones}
    waiting = [r for r in ws.journal.waiting() if r.id in ids or r.data.get("run") == state.id]
    return Facts(state, events, milestones, roles, actions, rejections, waiting)


def _paths(ws: Workspace, progress: Progress) -> list[str]:
    if progress.commit:
        with suppress(GitError):  # the branch is deleted, and git has pruned its commits
            changes = Repository(ws.root).objects.differences(progress.base, progress.commit)
            return [change.path for change in changes]
    return []


def risk(action: Event) -> float:
    return float((action.data.get("p") or 0) * (action.data.get("c") or 0))


def tokens(turn: Event) -> int:
    return int(turn.data.get("input_tokens", 0) + turn.data.get("output_tokens", 0))


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
