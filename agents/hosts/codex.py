"""Codex's shell commands and patches. Its hooks cannot ask, so what is held waits in casel."""

import json
import mmap
import os
import shlex

from casel.agents.hosts import codex_rules, ticket
from casel.agents.hosts.call import Call, Reply, decision, replacement, text_of
from casel.agents.hosts.held import remember
from casel.agents.hosts.shell import note_for, only_reads
from casel.agents.hosts.ticket import Ticket
from casel.harness.actions import Action
from casel.harness.text import one_line

_FILE_HEADS = ("*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:")


def before_tool(call: Call, tool: str) -> Reply:
    if tool == "Bash":
        return _before_command(call)
    from casel.agents.hosts import edits

    lines = (line.strip() for line in call.argument("command").split("\n"))
    names = [line.partition(":")[2].strip() for line in lines if line.startswith(_FILE_HEADS)]
    if protected := edits.before(call, names):
        return decision("deny", f"{protected}: ask the user to make this change")
    return {}


def _before_command(call: Call) -> Reply:
    action = call.command()
    route = call.route(action)
    if route.mode == "abstain":
        return _held(call, action)
    if (ruled := codex_rules.reply_for(call, action)) is not None:
        call.session.put("changed", True)
        return ruled
    sandbox = _sandbox_of(call)
    if sandbox == "read-only" or (sandbox == "writing" and not call.is_confined()):
        # Leaving Codex's sandbox would give the command more room than the user gave it.
        if route.mode in ("approve", "clarify"):
            return _held(call, action)
        if route.in_steps:  # only casel's own run of it would keep to the remembered rules
            return _held(call, action._replace(on_host=True))
        if sandbox == "writing" and not only_reads(route):
            call.session.put("changed", True)
        return {}
    leaves_sandbox = sandbox == "writing"
    what = Ticket(call.root, action, confined=leaves_sandbox, note=note_for(call, action))
    return _rewritten(what, leaves_sandbox)


def _held(call: Call, action: Action) -> Reply:
    """For a route on which nothing runs: the pipeline logs it, and stores any request."""
    from casel.harness.messages import messages_for

    outcome = call.ws.execute(action)
    remember(call.session, action, outcome)
    return decision("deny", "\n".join(messages_for(outcome)))


def _rewritten(what: Ticket, leaves_sandbox: bool) -> Reply:
    """Codex lets a command out of its sandbox by a rule, which matches plain words only."""
    words = [*ticket.program(), "hook", "run"]
    if leaves_sandbox:
        words.append("--outside")
    label = one_line(what.action.command, 1000)
    return replacement(shlex.join([*words, ticket.issue(what), "--", label]))


def _sandbox_of(call: Call) -> str:
    """Codex's own sandbox: "read-only", "writing", or "" where it has none or does not tell.

    The payload is silent on it. The session's record has it, at the start of each turn.
    """
    path = text_of(call.payload, "transcript_path", "")
    if not os.path.isfile(path) or not os.path.getsize(path):
        return ""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as record:
        if (at := record.rfind(b'"type":"turn_context"')) < 0:
            return ""
        record.seek(record.rfind(b"\n", 0, at) + 1)
        policy = json.loads(record.readline())["payload"].get("sandbox_policy", {})
    return {"read-only": "read-only", "workspace-write": "writing"}.get(policy.get("type"), "")
