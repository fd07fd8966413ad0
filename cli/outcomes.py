"""Tell the person how an action ended, and ask them about one that waits."""

import os
import sys

from casel.cli.output import emit, prompt, say
from casel.harness.actions import Outcome, Request
from casel.harness.journal.changes import MAX_DIFF
from casel.harness.messages import messages_for
from casel.harness.pipeline.approvals import rules_for
from casel.harness.text import cut_middle, printable
from casel.harness.workspace import Workspace
from casel.sandboxes.base import Stream
from casel.sandboxes.errors import DONE
from casel.sandboxes.git.repository import Repository

_last_output: dict[Stream, bytes] = {}  # the last byte of each stream, the latest stream last


def pass_through(stream: Stream, data: bytes) -> None:
    """A listener that shows a command's output as it comes, byte for byte."""
    target = getattr(sys, stream).buffer
    if data:
        _last_output.pop(stream, None)
        _last_output[stream] = data[-1:]
    try:
        target.write(data)
        target.flush()
    except BrokenPipeError:
        say("its output was closed, so the command was stopped; nothing is applied")
        raise


def report(outcome: Outcome, as_json: bool) -> int:
    """Print the outcome, and return the exit status that goes with it."""
    if as_json:
        emit(outcome.as_json())
    else:
        lines = messages_for(outcome)
        if lines and _is_in_mid_line():
            print(file=sys.stderr)
        for line in lines:
            say(line)
    _last_output.clear()
    return outcome.exit_status


def _is_in_mid_line() -> bool:
    """Whether a message would run on from the command's output, and be read as part of it."""
    last = _last_output.get("stderr", b"\n")
    if "stdout" in _last_output and os.path.sameopenfile(1, 2):
        *_, last = _last_output.values()
    return last != b"\n"


def ask_at_prompt(workspace: Workspace, id: str, seconds: float | None = None) -> bool | None:
    """Whether the person approves a waiting request; None leaves it for later."""
    request, outcome = workspace.journal.request(id), workspace.outcome(id)
    assert request
    stakes = outcome.at_stake if outcome else ()
    say("\n  ".join([request.summary, request.reason, *stakes]))
    preview = "the tool's dry run" if request.data.get("dry_run") else "the diff"
    if rules := rules_for(request):
        from casel.cli import remembering

        remembering.announce("[a]lways also stores", rules)
    while True:
        choices = "[y]es, [a]lways, [n]o" if rules else "[y]es, [n]o"
        question = f"Approve? {choices}, [s]how {preview}, or Enter to decide later:"
        reply = prompt(question, seconds).lower()
        seconds = None  # somebody is there
        if not reply:
            return None
        if reply in ("y", "yes", "n", "no"):
            return reply.startswith("y")
        if rules and reply in ("a", "always"):
            remembering.store(workspace.root, rules)
            return True
        if reply in ("s", "show"):
            print(printable(preview_of(workspace, request)), file=sys.stderr)


def preview_of(workspace: Workspace, request: Request) -> str:
    entry = workspace.journal.entry(request.id)
    if request.kind == "merge":
        ends = request.data["old"], request.data["new"]
        patch = Repository(workspace.root).objects.patch(*ends, with_summary=True)
        return cut_middle(patch.decode(errors="replace"), MAX_DIFF)
    if not entry:
        return str(request.data.get("report", request.reason))
    if not (command := request.data.get("dry_run")):
        return workspace.diff(request.id) or "nothing has run, and the tool has no dry run"
    action = entry.action._replace(command=command, id="", on_host=False)
    outcome = workspace.at(entry.root).execute(action, dry_run=True)
    return f"$ {command}\n{outcome.stdout + outcome.stderr or outcome.reason}"


def settle_at_prompt(workspace: Workspace, request: Request, seconds: float | None = None) -> bool:
    """Put an action, a question or a review to the person. False if it is still waiting."""
    if request.kind == "question":
        question = f"{request.summary}\n{request.reason}\nYour answer, or Enter for later:"
        if text := prompt(question, seconds):
            workspace.answer(request.id, text)
        return bool(text)
    approved = ask_at_prompt(workspace, request.id, seconds)
    if approved is None:
        return False
    if request.kind != "action":
        workspace.journal.settle(request.id, "approved" if approved else "denied")
    elif approved:
        workspace.approve(request.id)
    else:
        workspace.deny(request.id)
    return True


def settled(request: Request | None, as_json: bool) -> int:
    assert request
    if as_json:
        emit({"id": request.id, "kind": request.kind, "state": request.state})
    else:
        say(f"{request.state} {request.id}")
    return DONE
