"""Let an agent work through the milestones of casel.toml, on a branch and worktree of its own.

Each action is routed, tried and journaled, and a milestone closes only when the gate passes with
evidence. With TASK, that is the only milestone. The model's key is read from OPENAI_API_KEY
or ANTHROPIC_API_KEY.
Exits 0 when all milestones are closed, 75 when the run waits for a person, and 1 otherwise.

Example:
  casel run --model gpt-6.2-sol --max-turns 100
  casel run "make mean() keep its fraction" --agent 'claude -p --permission-mode acceptEdits'
"""

import argparse
import math
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from casel.agents.models import scripted
from casel.agents.models.endpoint import APIS
from casel.agents.runs import archive, budget, start, store
from casel.agents.runs.run import Person
from casel.agents.state import RunState, Source
from casel.cli import output, progress
from casel.cli.outcomes import settle_at_prompt
from casel.harness.workspace import Workspace
from casel.sandboxes.backends import BACKENDS
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository

_BUDGETS = {
    "max_turns": "calls of a model or an agent",
    "max_tokens": "tokens, input and output together",
    "max_cost": "money, at the prices in [run.prices]",
    "max_minutes": "minutes of work",
    "max_attempts": "attempts of an external agent at each milestone",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", metavar="TASK", help="what to do, in words")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", metavar="NAME", help="a model that plays all roles")
    source.add_argument("--agent", metavar="COMMAND", help="a shell command as the founder")
    source.add_argument("--script", metavar="FILE", help="JSON Lines of replies, as a run records")
    parser.add_argument("--confine", action="store_true", help="confine the agent, as `wrap` does")
    parser.add_argument("--in-place", action="store_true", help="edit this checkout, undoably")
    parser.add_argument("--backend", choices=BACKENDS, help="the sandbox for commands and checks")
    parser.add_argument("--image", help="the image of the docker backend")
    add_shared_flags(parser)


def add_shared_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--base-url", metavar="URL", help="the model's server")
    parser.add_argument("--api", choices=APIS, help="what it speaks, if casel should not choose")
    parser.add_argument("--carry", metavar="FILE", help="save the stopped run in this one file")
    output.add_json_flag(parser)
    budgets = parser.add_argument_group("budgets, as totals for the run")
    for name, kind in budget.LIMITS.items():
        budgets.add_argument(
            budget.flag(name), type=_amount(kind), metavar="N", help=_BUDGETS[name]
        )


def _amount(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 <= (value := kind(text)) < math.pow(2, 53):
            raise ValueError(text)
        return value

    return number


def limits_of(args: argparse.Namespace) -> dict[str, float]:
    return {name: value for name in budget.LIMITS if (value := getattr(args, name)) is not None}


def model_of(args: argparse.Namespace) -> dict[str, str]:
    return {key: value for key in ("model", "base_url", "api") if (value := getattr(args, key))}


def run(args: argparse.Namespace) -> int:
    ws = Workspace.open()
    return conclude(ws, begin(ws, args), args.json, args.carry)


def begin(ws: Workspace, args: argparse.Namespace, defers_reviews: bool = False) -> RunState:
    if not (args.model or args.agent or args.script or "").strip():
        raise UsageError("--model, --agent or --script must not be empty")
    if args.confine and not args.agent:
        raise UsageError("--confine is for --agent; a model's commands are always confined")
    if args.carry and args.in_place:
        raise UsageError("a run made with --in-place stays in its checkout: leave out --carry")
    if args.carry:
        archive.check_target(args.carry)
        archive.check_unused(ws, args.carry)
    source = Source(
        model=args.model or "",
        base_url=args.base_url or "",
        api=args.api or "",
        agent=args.agent or "",
        confine=args.confine,
        script=bool(args.script),
    )
    options = {"in_place": args.in_place, "backend": args.backend, "image": args.image}
    state = start.plan(ws, source, args.task, limits=limits_of(args), **options)
    state.defers_reviews = defers_reviews
    script = scripted.read(args.script) if args.script else None
    with following(ws, state.id, args.carry) as observer:
        return start.begin(ws, state, script, observer, person(args))


@contextmanager
def following(ws: Workspace, name: str, archive_file: str | None) -> Iterator[progress.Lines]:
    """Show the run as it goes. One that fails, or that a CI job's limit ends, is still archived."""
    try:
        with progress.watching(ws.journal) as observer:
            yield observer
    except BaseException as error:
        if name in store.names(ws.state):
            if archive_file:
                # Opening it again settles the action that was cut off.
                archive.pack(Workspace.open(ws.root), store.load(ws.state, name), archive_file)
            if isinstance(error, KeyboardInterrupt | SystemExit):
                output.say(f"interrupted; go on with `{_resume_command(name, archive_file)}`")
        raise


def _resume_command(name: str, archive_file: str | None) -> str:
    if archive_file:
        return f"casel resume --carry {shlex.quote(archive_file)}"
    return f"casel resume {name}"


def person(args: argparse.Namespace) -> Person | None:
    if output.person_is_present() and not args.json:
        return settle_at_prompt
    return None


def conclude(ws: Workspace, state: RunState, as_json: bool, archive_file: str | None = None) -> int:
    if archive_file:
        archive.pack(ws, state, archive_file)
    recording = store.folder(ws.state, state.id) / store.RECORDING
    summary = {
        "id": state.id,
        "branch": state.branch,
        "closed": state.with_status("closed"),
        "review": state.with_status("review"),
        "stopped": state.stopped,
        "detail": state.detail,
        "waiting": state.waiting,
        "usage": state.usage.model_dump(),
        "confined": state.confined,
        "script": str(recording) if recording.exists() else "",
    }
    if as_json:
        output.emit(summary)
        return state.exit_status
    output.show(f"\nrun {state.id}: {state.headline} ({progress.spending(state.usage)})")
    if state.stopped != "done":
        output.show(f"{'waiting' if state.waiting else 'stopped'}: {state.detail}")
    if not state.source.demo:
        output.show("\n".join(["", *table(_next_steps(ws, state, archive_file))]))
    return state.exit_status


def _next_steps(ws: Workspace, state: RunState, archive_file: str | None) -> dict[str, str]:
    steps = {}
    if state.stopped not in ("done", "denied"):
        steps[_resume_command(state.id, archive_file)] = "go on"
    if state.in_place:
        steps[f"casel undo {state.id}"] = "take the whole run back"
    elif state.tip != state.base:
        steps[f"git diff {state.base[:10]} {state.branch}"] = "what it changed"
        branch = Repository(ws.root).refs.target().removeprefix("refs/heads/")
        target = shlex.quote(branch or "BRANCH")
        steps[f"casel merge --into {target} {state.branch}"] = "test it as merged, and land it"
    return {**steps, f"casel report {state.id}": "the timeline, verdicts and spend"}


def table(steps: dict[str, str]) -> list[str]:
    width = max(map(len, steps))
    return [f"  {command:<{width}}  # {why}" for command, why in steps.items()]
