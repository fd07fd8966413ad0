"""Who plays each role: a model, a script or an external agent."""

from collections.abc import Callable, Mapping

from casel.agents.models import endpoint, scripted
from casel.agents.models.api import Request
from casel.agents.models.client import Client, ConversationRefused
from casel.agents.runs import budget, conversation, external_agent, prompt
from casel.agents.runs.run import Run
from casel.agents.state import Answer, RunState, Source, Stopped, Turn
from casel.agents.team import schedule
from casel.agents.team.roles import FOUNDER, Role
from casel.harness.settings.run import Price, RunSettings
from casel.sandboxes.errors import UsageError

_SMALLEST_PROMPT = 2000  # tokens
_LAST_TURN = "This is the last turn of your pass: finish your work and end the pass in this reply."
_HURRY = "Your share of the tokens is spent: finish your work and end the pass now."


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
        models = {self.model(role) for role in roles.values()} - {""}
        if limits.max_cost is not None and (unpriced := models - set(limits.prices)):
            raise UsageError(
                f"max_cost needs a price for {min(unpriced)}: add the table "
                f'[run.prices."{min(unpriced)}"] with `input` and `output` for a million tokens'
            )
        # One model's server may refuse what another's takes, so each has a client.
        self._clients = {
            model: Client(endpoint.find(source.api, source.base_url, model), limits, notify)
            for model in models
        }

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

    def answer(self, run: Run, role: Role) -> Turn:
        """Check the budgets, and then get one reply."""
        state = run.state
        if model := self.model(role):
            return self._ask(run, role, model)
        budget.check(state, self._limits, Answer(), None)
        if self._source.agent:
            task = prompt.for_agent(state, run.settings, role, schedule.team(state, run.roles))
            return Turn(role=role.name, answer=external_agent.attempt(run, task))
        lines, given = self._lines.get(role.name, []), state.replies.get(role.name, 0)
        if given >= len(lines):
            raise Stopped("script_ended", f"the script has no more replies for the {role.name}")
        if self._source.demo:  # it takes a model's way, short of the server
            conversation.bring_up_to_date(run, role, "", "demo")
            return Turn(role=role.name, answer=scripted.as_calls(lines[given], state.usage.turns))
        return Turn(role=role.name, answer=Answer(text=lines[given]))

    def _ask(self, run: Run, role: Role, model: str) -> Turn:
        state, limits, client = run.state, self._limits, self._clients[model]
        server = f"{client.endpoint.api} {client.endpoint.url} {model}"
        messages = conversation.bring_up_to_date(run, role, model, server)
        whole, before = state.conversations[role.name], messages
        while True:
            sent = conversation.tokens(state.conversations[role.name], messages)
            warning = self._warning(run, role, sent)
            if warning and messages[-1].text != warning:
                messages += conversation.say(run, role, warning)
            cap = min(client.reply_tokens, max(limits.context_tokens - sent, _SMALLEST_PROMPT))
            cap = budget.reply_cap(state, limits, sent, cap, self.price(role))
            request = Request(model, prompt.RULES, messages, cap, f"{state.id}-{role.name}"[:64])
            run.doing(f"{role.name}: waiting for {model}")
            try:
                answer = client.answer(request, sent, budget.seconds_left(state.usage, limits))
                return Turn(role=role.name, answer=answer, last=warning == _LAST_TURN)
            except ConversationRefused as refusal:
                limit = min(sent, prompt.token_limit(state, limits, model)) * 3 // 4
                if refusal.is_too_long and limit >= _SMALLEST_PROMPT:
                    state.prompt_limits[model] = limit
                elif not any(message.kind == "reply" for message in messages):
                    state.prompt_limits.pop(model, None)  # the server may be mended by then
                    raise Stopped("model_error", str(refusal)) from None
                state.conversations[role.name] = whole
                messages = conversation.begin(run, role, server, before, str(refusal))

    def _warning(self, run: Run, role: Role, sent: int) -> str:
        """What a side role is told if its pass must end."""
        if role.name == FOUNDER:
            return ""
        if run.state.work.turns.get(role.name, 0) + 1 >= schedule.PASS_TURNS:
            return _LAST_TURN
        if not budget.is_share_spent(run.state, self._limits, role.name, sent):
            return ""
        # To cut off the role that closes the milestone would only send the work round again.
        return _HURRY if role.name in schedule.closers(run.state, run.roles) else _LAST_TURN
