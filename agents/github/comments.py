"""What casel replies on an issue or a pull request."""

from collections.abc import Iterator, Sequence

from casel.agents.report import summary
from casel.agents.report.facts import Facts
from casel.gates.verdicts.markdown import block, words
from casel.harness.actions import Request
from casel.harness.text import cut_middle
from casel.harness.workspace import Workspace

_SHOWN = 4000  # characters of a command, a question or a diff
_KINDS = {"question": "A question", "action": "A held action", "review": "A review"}


def of_run(ws: Workspace, facts: Facts, decisions: Sequence[str]) -> str:
    state = facts.state
    parts = [
        " ".join(words(decision, 600) for decision in decisions),
        f"**Run {state.id}: {state.headline}.** {summary.status(facts, on_github=True)}",
    ]
    for request in facts.waiting:
        parts += _request(ws, request)
    if state.stopped not in ("done", "waiting", "denied"):
        parts.append("To go on with a new budget, write `/casel resume`, and any advice after it.")
    return summary.joined(parts)


def of_error(error: Exception) -> str:
    return f"casel could not do that:\n\n{block(cut_middle(str(error), _SHOWN))}"


def is_too_long(request: Request) -> bool:
    """Nobody may approve a command of which they were shown only a part."""
    return request.kind == "action" and len(request.summary) > _SHOWN


def choices(request: Request) -> str:
    if is_too_long(request):
        return f"`/casel deny {request.id}`, as it is too long to be shown and approved here"
    first = f"answer {request.id} TEXT" if request.kind == "question" else f"approve {request.id}"
    return f"`/casel {first}` or `/casel deny {request.id}`"


def _request(ws: Workspace, request: Request) -> Iterator[str]:
    """With what the person is to decide on: they have no terminal to look it up."""
    yield f"### {_KINDS[request.kind]} waits"
    details = request.summary
    if request.kind == "review":
        details = request.data.get("report") or request.reason
    elif request.kind == "action":
        yield words(request.reason, 600)
    yield block(cut_middle(details, _SHOWN))
    if request.kind == "action" and (diff := ws.diff(request.id)):
        yield block(cut_middle(diff, _SHOWN))
    if request.data.get("on_host"):
        yield "If approved, it runs on the runner, outside the sandbox."
    yield f"Write {choices(request)}."
