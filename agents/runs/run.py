"""A run that is under way: its state, its workspace and its timeline."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

from casel.agents.runs import dependencies, store, submodules
from casel.agents.runs.checkout import Checkout
from casel.agents.state import Held, RunState, Stopped
from casel.agents.team import roles, schedule
from casel.agents.team.roles import Permit, Role
from casel.gates.verdicts.verdict import Verdict
from casel.gates.verification.edits import verified
from casel.harness.actions import Action, Event, Outcome, Request
from casel.harness.settings import Settings
from casel.harness.text import cut_middle, one_line
from casel.harness.workspace import Workspace
from casel.sandboxes.base import Stream
from casel.sandboxes.git.repository import Repository

_PATIENCE = 60.0  # seconds for which a person at the terminal is asked before the run goes on
_MOST_HELD = 5  # for one milestone
_ACCOUNT_CHARACTERS = 3000
_GO_ON = (
    "nothing was done: it waits for a person, and you will be told what they decide. Go on with "
    "what does not depend on it. If nothing is left, send `give_up`, and the milestone waits"
)


class Person(Protocol):
    def __call__(self, ws: Workspace, request: Request, seconds: float | None = None, /) -> object:
        """Ask a person to decide, for at most `seconds`. It may leave the request waiting."""


class Observer(Protocol):
    def update(self, state: RunState, doing: str) -> None: ...

    def notify(self, text: str) -> None: ...

    def agent_output(self, stream: Stream, data: bytes) -> None:
        """What an external agent prints, as it comes. No data ends the stream."""


class Run:
    def __init__(
        self,
        project: Workspace,
        state: RunState,
        settings: Settings,
        observer: Observer,
        person: Person | None = None,
    ) -> None:
        """`project` is the user's own checkout; `ws` is the one that the run works in."""
        self.project, self.state, self.settings = project, state, settings
        self.repo = Repository(project.root)
        self.observer, self._person = observer, person
        self.roles = roles.load_roles(settings.role)
        self.folder = store.folder(project.state, state.id)
        self.checkout = Checkout(project, state)
        self.checkout.prepare(settings)
        self.ws = project.at(self.checkout.root, settings)
        self.has_claimed = False  # see `rollback.snapshot`
        self.green_verdict: Verdict | None = None  # see `rollback.check`
        self._clock = time.monotonic()

    @property
    def milestone(self) -> str:
        return next((progress.milestone.id for progress in self.state.remaining), "")

    def save(self) -> None:
        now = time.monotonic()
        self.state.usage.seconds += now - self._clock
        self._clock = now
        store.save(self.project.state, self.state)

    def doing(self, what: str) -> None:
        self.observer.update(self.state, what)

    def id_for(self, *step: object) -> str:
        """The same for the same step of the same turn, so that a resumed step happens once."""
        key = ascii((self.state.id, self.state.usage.turns, *step))
        return hashlib.sha256(key.encode()).hexdigest()[:12]

    def log(
        self,
        kind: str,
        summary: str,
        role: str = "",
        status: str = "",
        reason: str = "",
        data: Mapping[str, Any] = {},
        step: int = 0,
    ) -> None:
        name = self.id_for(kind, summary, role, status, step)
        if next(self.project.journal.events(id=name), None) is None:
            data = {"milestone": self.milestone, "turn": self.state.usage.turns, **data}
            summary, reason = one_line(summary, 500), one_line(reason, 500)
            event = Event(kind, summary, name, role, "", status, reason, self.state.id, data)
            self.project.journal.log(event)

    def changed_paths(self, old: str, new: str) -> list[str]:
        return [change.path for change in self.repo.objects.differences(old, new)]

    def permit(self, role: Role) -> Permit:
        team = schedule.team(self.state, self.roles)
        by_role = roles.permit_for(role, team, self.ws.root, self.state.branch)

        def permit(action: Action, paths: Sequence[str]) -> str | None:
            if inside := sorted(self._submodule_files.intersection(paths)):
                return f"{inside[0]} belongs to a submodule, which a run cannot change"
            return by_role(action, paths)

        return permit

    @cached_property
    def _submodule_files(self) -> set[str]:
        if self.state.in_place:
            return set()
        return submodules.files(self.project.root, self.state.base)

    def note_account(self, role: Role, words: str) -> None:
        """Keep what a role says of its changes, for the commit. Later words add to earlier ones."""
        accounts, words = self.state.remaining[0].accounts, words.strip()
        earlier = accounts.get(role.name, "")
        if words not in earlier:
            accounts[role.name] = cut_middle(f"{earlier}\n\n{words}".strip(), _ACCOUNT_CHARACTERS)

    def execute(
        self,
        action: Action,
        role: Role,
        permit: Permit,
        timeout: float | None,
        background: bool = False,
    ) -> Outcome:
        """The one way in which a run changes files. What is pending, the run goes on without."""
        state = self.state
        action = action._replace(
            role=role.name,
            trajectory=f"{state.id}/{role.name}",
            run=state.id,
            milestone=self.milestone,
            turn=f"{state.id}/{state.usage.turns}",
        )
        self.doing(f"{role.name}: {action.summary}")
        if (known := self._already_held(action)) is not None:
            return known
        env = {}
        if self.ws.sandbox.name != "docker":
            env = dependencies.activation(self.project.root, self.ws.root)
        while True:
            outcome = self.ws.execute(
                action,
                permit=permit,
                keep_on_failure="always",
                timeout=timeout,
                env=env,
                background=background,
            )
            state.confined &= outcome.confined or outcome.mode in ("approve", "direct")
            if outcome.job and role.name not in state.job_roles:
                state.job_roles.append(role.name)
            if outcome.status != "pending":
                return verified(self.ws, outcome, check_follows=True)
            if not self._goes_on_without(action):
                self.wait_for(outcome.id)
            elif not self._ask(outcome.id, _PATIENCE):
                return self._hold(outcome)

    def _goes_on_without(self, action: Action) -> bool:
        """A script cannot change its course, and an import is all of an agent's work."""
        is_wanted = self.settings.run.on_hold == "continue"
        return is_wanted and not self.state.source.script and action.kind != "import"

    def _hold(self, outcome: Outcome) -> Outcome:
        state = self.state
        if (held := Held(id=outcome.id, milestone=self.milestone)) not in state.held:
            state.held.append(held)
        if sum(each.milestone == self.milestone for each in state.held) >= _MOST_HELD:
            state.remaining[0].waits = True
        return outcome._replace(notes=(*outcome.notes, _GO_ON))

    def _already_held(self, action: Action) -> Outcome | None:
        """The person is not asked twice, and an agent that insists has nothing else to do."""
        for held in self.state.held:
            entry = self.project.journal.entry(held.id)
            if not entry or entry.outcome.status != "pending" or held.id == action.id:
                continue
            if _content(entry.action) == _content(action):
                self.state.remaining[0].waits |= held.milestone == self.milestone
                return entry.outcome._replace(notes=(_GO_ON,))
        return None

    def wait_for(self, *names: str) -> None:
        """Return once a person has settled one of the requests; stop the run if nobody does."""
        if any(map(self._ask, names)):
            return
        self.state.waiting = list(names)
        raise Stopped("waiting", "\n".join(map(self._describe, names)))

    def _ask(self, name: str, seconds: float | None = None) -> bool:
        """Whether a person at the terminal has settled the request."""
        request = self.project.journal.request(name)
        if not (request and request.state == "waiting" and self._person):
            return False
        self.doing("")
        asked = time.monotonic()
        self._person(self.project, request, seconds)
        self._clock += time.monotonic() - asked
        request = self.project.journal.request(name)
        return bool(request and request.state != "waiting")

    def _describe(self, name: str) -> str:
        request = self.project.journal.request(name)
        what, verb = one_line(request.summary if request else name), f"approve {name}"
        if request and request.kind == "question":
            verb = f"answer {name} TEXT"
        elif request:
            what += f" ({one_line(request.reason, 300)})"
        return f"{what}; type `casel {verb}` or `casel deny {name}`"


def _content(action: Action) -> tuple[str, ...]:
    return action.kind, action.command, action.path, action.content, action.old
