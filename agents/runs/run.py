"""A run that is under way: its state, its workspace and its timeline."""

import hashlib
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from casel.agents.runs import dependencies, store
from casel.agents.runs.checkout import Checkout
from casel.agents.state import RunState, Stopped
from casel.agents.team import roles, schedule
from casel.agents.team.roles import Permit, Role
from casel.harness.actions import Action, Event, Outcome, Request
from casel.harness.settings import Settings
from casel.harness.text import one_line
from casel.harness.workspace import Workspace
from casel.sandboxes.git.repository import Repository

# Asks a person to decide on a request. It may leave the request waiting.
Person = Callable[[Workspace, Request], object]


class Observer(Protocol):
    def update(self, state: RunState, doing: str) -> None: ...

    def notify(self, text: str) -> None: ...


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
        return roles.permit_for(role, team, self.ws.root, self.state.branch)

    def execute(
        self,
        action: Action,
        role: Role,
        permit: Permit,
        timeout: float | None,
        background: bool = False,
    ) -> Outcome:
        """The one way in which a run changes files."""
        state = self.state
        action = action._replace(
            role=role.name,
            trajectory=f"{state.id}/{role.name}",
            run=state.id,
            milestone=self.milestone,
            turn=f"{state.id}/{state.usage.turns}",
        )
        self.doing(f"{role.name}: {action.summary}")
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
                return outcome
            self.wait_for(outcome.id)

    def wait_for(self, name: str) -> None:
        """Return once a person has settled the request; stop the run if nobody is there."""
        request = self.project.journal.request(name)
        if request and request.state == "waiting" and self._person:
            self.doing("")
            asked = time.monotonic()
            self._person(self.project, request)
            self._clock += time.monotonic() - asked
            request = self.project.journal.request(name)
            if request and request.state != "waiting":
                return
        self.state.waiting = [name]
        what, verb = one_line(request.summary if request else name), f"approve {name}"
        if request and request.kind == "question":
            verb = f"answer {name} TEXT"
        elif request:
            what += f" ({one_line(request.reason, 300)})"
        raise Stopped("waiting", f"{what}; type `casel {verb}` or `casel deny {name}`")
