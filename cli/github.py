"""Do one step of the GitHub action that turns a labelled issue into a pull request.

`accept` checks the event and who sent it, `prepare` finds the issue's saved run, `work` starts or
resumes it with no token, and `publish` pushes its branch and replies. See examples/issue.yml.

Example:
  casel github work --run-flags='--model gpt-6.2-sol --max-turns 100'
"""

import argparse
import json
import secrets
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from casel.agents.github import comments, handover, orders, publish, work
from casel.agents.github.api import GitHub, variable
from casel.agents.github.handover import Files, Result
from casel.agents.github.orders import Order
from casel.agents.runs import archive, start
from casel.agents.state import RunState
from casel.cli import run as run_command
from casel.cli.dispatch import Parser
from casel.cli.output import say
from casel.gates.verdicts.ci import append_to
from casel.harness import home
from casel.harness.workspace import Workspace
from casel.sandboxes import errors
from casel.sandboxes.git.repository import Repository


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("step", choices=_STEPS)
    parser.add_argument("--label", default="casel", help="the label that starts a run")
    parser.add_argument("--run-flags", default="", metavar="FLAGS", help="those of `casel run`")


def run(args: argparse.Namespace) -> int:
    home.require_person("`casel github`")
    return _STEPS[args.step](args)


def _accept(args: argparse.Namespace) -> int:
    github, event = GitHub(), _event()
    try:
        order = orders.read(github, event, args.label)
    except errors.RefusedError as error:
        say(f"nothing to do: {error}")
        return errors.DONE
    except errors.UsageError as error:
        github.comment(event["issue"]["number"], comments.of_error(error))
        raise
    github.acknowledge(event["issue"]["number"], event.get("comment", {}).get("id", 0))
    append_to("GITHUB_OUTPUT", f"issue={order.issue}")
    return errors.DONE


def _prepare(args: argparse.Namespace) -> int:
    """Each job checks the sender again, so a workflow that leaves one out opens no door."""
    github, files = GitHub(), Files()
    order = orders.read(github, _event(), args.label)
    with _reporting(files):
        saved = handover.latest_saved(github, order.issue) if order.commands else ""
    files.order.write_text(order.model_dump_json(), encoding="utf-8")
    append_to("GITHUB_OUTPUT", f"artifact={handover.artifact_of(order.issue)}\nsaved={saved}")
    return errors.DONE


def _work(args: argparse.Namespace) -> int:
    files = Files()
    if not files.order.exists():
        raise errors.UsageError("there is no order: `casel github prepare` comes first")
    order = Order.model_validate_json(files.order.read_bytes())
    with _reporting(files), _without_workflow_commands():
        ws = Workspace.open()
        work.check_no_token(ws)
        flags = _run_flags(args.run_flags)
        flags.task, flags.carry = order.task, str(files.carry)
        decisions: list[str] = []
        if order.commands:
            state, decisions = _resume(ws, order, flags)
        else:
            state = run_command.begin(ws, flags, defers_reviews=True)
        status = run_command.conclude(ws, state, flags.json, flags.carry)
        work.leave_result(ws, state, files, decisions)
    return errors.DONE if status == errors.WAITING else status


def _resume(ws: Workspace, order: Order, flags: argparse.Namespace) -> tuple[RunState, list[str]]:
    state = archive.unpack(ws, flags.carry)
    if order.run and order.run != state.id:
        raise errors.UsageError(f"the later run {state.id} has taken the place of this one")
    limits = work.renewed_budgets(ws, state, run_command.limits_of(flags))
    source = run_command.model_of(flags) if state.source.model else {}
    with run_command.following(ws, state.id, flags.carry) as observer:
        decisions = work.decide(ws, state, order.commands)
        message = work.message(order.commands)
        return start.resume(ws, state.id, observer, None, limits, source, message), decisions


def _publish(args: argparse.Namespace) -> int:
    github, event = GitHub(), _event()
    order = orders.read(github, event, args.label)
    publish.publish(github, Repository(home.find_root()), event, order, Files())
    return errors.DONE


_STEPS = {"accept": _accept, "prepare": _prepare, "work": _work, "publish": _publish}


def _event() -> Any:
    return json.loads(Path(variable("GITHUB_EVENT_PATH")).read_bytes())


def _run_flags(text: str) -> argparse.Namespace:
    parser = Parser(prog="casel run", allow_abbrev=False)
    run_command.configure(parser)
    try:
        flags: argparse.Namespace = parser.parse_args(shlex.split(text))
    except (ValueError, errors.UsageError) as error:
        raise errors.UsageError(f"the action's run-flags are wrong: {error}") from None
    if flags.task or flags.carry or flags.in_place:
        raise errors.UsageError("the action's run-flags take no TASK, --carry or --in-place")
    return flags


@contextmanager
def _reporting(files: Files) -> Iterator[None]:
    """This job cannot write a comment, so it leaves an error to the one that can."""
    try:
        yield
    except errors.CaselError as error:
        files.leave(Result(comment=comments.of_error(error)))
        raise


@contextmanager
def _without_workflow_commands() -> Iterator[None]:
    """The timeline quotes the issue and the agent, which the runner must not take for commands."""
    word = secrets.token_hex()
    print(f"::stop-commands::{word}", flush=True)
    try:
        yield
    finally:
        print(f"::{word}::", flush=True)
