"""Who plays each role: a model, a script or an external agent."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from casel.agents.runs import budget, external_agent, prompt
from casel.agents.runs.run import Run
from casel.agents.state import Answer, RunState, Source, Stopped
from casel.agents.team.roles import FOUNDER, Role
from casel.harness.settings.run import Price, RunSettings
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository

if TYPE_CHECKING:
    from casel.agents.models.chat import Client

_LISTED_FILES = 150


class Responders:
    """Building it checks the keys, the prices and the script, before anything is changed."""

    def __init__(
        self,
        source: Source,
        roles: Mapping[str, Role],
        limits: RunSettings,
        lines: Mapping[str, list[str]],
        notify: Callable[[str], None],
    ) -> None:
        self._source, self._limits, self._lines = source, limits, lines
        self._client: Client | None = None
        models = {self.model(role) for role in roles.values()} - {""}
        if limits.max_cost is not None and (unpriced := models - set(limits.prices)):
            raise UsageError(
                f"max_cost needs a price for {min(unpriced)}: add the table "
                f'[run.prices."{min(unpriced)}"] with `input` and `output` for a million tokens'
            )
        if models:
            from casel.agents.models import chat  # openai takes most of a second to import

            self._client = chat.Client(source.base_url, limits, notify)

    def model(self, role: Role) -> str:
        if self._source.script or (self._source.agent and role.name == FOUNDER):
            return ""
        return role.model or self._source.model

    def price(self, role: Role) -> Price | None:
        return self._limits.prices.get(self.model(role))

    def plays(self, role: Role, state: RunState) -> bool:
        if role.name == FOUNDER or self.model(role):
            return True
        return state.replies.get(role.name, 0) < len(self._lines.get(role.name, ()))

    def answer(self, run: Run, role: Role) -> Answer:
        """Check the budgets, and then get one reply."""
        state, limits = run.state, self._limits
        if self._client and (model := self.model(role)):
            text = prompt.for_model(state, run.settings, role, _context(run, role))
            budget.check(state, limits, self._client.most(text), self.price(role))
            run.doing(f"{role.name}: waiting for {model}")
            return self._client.answer(model, text, budget.seconds_left(state.usage, limits))
        budget.check(state, limits, Answer(), None)
        if self._source.agent:
            return external_agent.attempt(run, prompt.for_agent(state, run.settings, role))
        lines, given = self._lines.get(role.name, []), state.replies.get(role.name, 0)
        if given >= len(lines):
            raise Stopped("script_ended", f"the script has no more replies for the {role.name}")
        return Answer(text=lines[given])


def _context(run: Run, role: Role) -> prompt.Context:
    state, diff = run.state, ""
    if role.name != FOUNDER:
        diff = run.repo.objects.patch(state.tip, state.tree).decode(errors="replace")
    return prompt.Context(_files(run.project.root, state.tip), diff)


@lru_cache(maxsize=1)
def _files(root: str, commit: str) -> str:
    """The files nearest to the root, which say most about a project's layout."""
    paths = Repository(root).objects.tree_entries(commit)
    shown = sorted(sorted(paths, key=lambda path: path.count("/"))[:_LISTED_FILES])
    if more := len(paths) - len(shown):
        shown.append(f"... and {more:,} more")
    return "\n".join(shown)
