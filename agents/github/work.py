"""In the job that has the agent: keep the token out, carry out commands, and leave a result."""

import os
import re
from collections.abc import Mapping, Sequence

from casel.agents.github import comments
from casel.agents.github.api import TOKEN
from casel.agents.github.handover import Files, Result
from casel.agents.github.orders import Command
from casel.agents.report import facts, page, summary
from casel.agents.runs import budget, commit_message
from casel.agents.state import RunState
from casel.harness.actions import Request
from casel.harness.messages import status_text
from casel.harness.text import one_line
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository

_TOKENS = (TOKEN, "GITHUB_TOKEN", "GH_TOKEN")
_IN_URL = re.compile(r"https?://([^/@:\s]*:[^/@\s]+|(gh[a-z]|github_pat)_\w+:?)@")


def check_no_token(ws: Workspace) -> None:
    """A sandbox would withhold it, but an external agent and an approved command have none."""
    if names := [name for name in _TOKENS if os.environ.get(name)]:
        raise UsageError(f"{names[0]} is set where the agent works: take it out of that job's env")
    settings = Repository(ws.root).config.all()
    remotes = [each for each in settings if each.key.startswith(("remote.", "url.", "submodule."))]
    if any(_IN_URL.search(f"{each.key} {each.value}") for each in remotes):
        raise UsageError(
            "a URL in git's settings holds a token, within the agent's reach: "
            "take it out before the step that works"
        )
    if any(setting.key.endswith(".extraheader") for setting in settings):
        raise UsageError(
            "the checkout holds a token, within the agent's reach: "
            "give actions/checkout `persist-credentials: false`"
        )


def decide(ws: Workspace, state: RunState, commands: Sequence[Command]) -> list[str]:
    """Settle the requests that the commands name, and say how that went. None, if one is wrong."""
    waiting = {request.id: request for request in facts.gather(ws, state).waiting}
    chosen = []
    for command in commands:
        if command.verb == "resume":
            continue
        if not (request := waiting.pop(command.id, None)):
            others = f"; these do: {', '.join(waiting)}" if waiting else ""
            raise UsageError(f"nothing with the id {one_line(command.id, 40)} waits{others}")
        is_other_kind = (command.verb == "answer") != (request.kind == "question")
        if command.verb != "deny" and (is_other_kind or comments.is_too_long(request)):
            raise UsageError(f"{request.id} takes {comments.choices(request)}")
        chosen.append((command, request))
    return [_settle(ws, command, request) for command, request in chosen]


def _settle(ws: Workspace, command: Command, request: Request) -> str:
    if command.verb == "answer":
        ws.answer(request.id, command.text)
        return f"{request.id} is answered."
    if request.kind == "review":
        ws.journal.settle(request.id, "approved" if command.verb == "approve" else "denied")
    elif command.verb == "deny":
        ws.deny(request.id)
    else:
        # Not its output: it ran outside the sandbox, and may have printed a key.
        outcome = ws.approve(request.id)
        if outcome.status != "committed":
            return f"{request.id} is approved, but {status_text(outcome.status)}: {outcome.reason}"
        if outcome.exit_code:
            return f"{request.id} is approved, and exited with status {outcome.exit_code}."
    return f"{request.id} is {'approved' if command.verb == 'approve' else 'denied'}."


def message(commands: Sequence[Command]) -> str:
    """What they say to the agent, besides answers."""
    texts = []
    for command in commands:
        if command.verb == "deny" and command.text:
            texts.append(f"Why {command.id} is denied: {command.text}")
        elif command.verb == "resume" and command.text:
            texts.append(command.text)
    return "\n\n".join(texts)


def renewed_budgets(ws: Workspace, state: RunState, flags: Mapping[str, float]) -> dict[str, float]:
    """A comment has no flags to raise a total with, so each gets the whole budget anew."""
    usage, settings = state.usage, ws.settings.run
    spent = {
        "max_turns": usage.turns,
        "max_tokens": usage.tokens,
        "max_cost": usage.cost,
        "max_minutes": usage.seconds / 60,
        "max_attempts": state.work.attempts,
    }
    whole = {name: getattr(settings, name) for name in spent}
    if state.stopped == "max_cost":
        whole["max_cost"] = budget.cost_limit(settings)
    whole |= flags
    return {
        name: whole[name] + used
        for name, used in spent.items()
        if whole[name] is not None and (used or name in state.limits)
    }


def leave_result(ws: Workspace, state: RunState, files: Files, decisions: Sequence[str]) -> None:
    found = facts.gather(ws, state)
    files.page.write_text(page.render(ws, found), encoding="utf-8")
    if state.tip != state.base:
        Repository(ws.root).remotes.write_bundle(str(files.bundle), [state.ref, f"^{state.base}"])
    result = Result(
        comment=comments.of_run(ws, found, decisions),
        run=state.id,
        title=commit_message.title(state.milestones[0]),
        report=summary.render(found, on_github=True),
        closes=not state.remaining and not state.with_status("denied"),
    )
    files.leave(result)
