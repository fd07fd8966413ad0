"""Claude Code's shell commands."""

import os
import re
import shlex

from casel.agents.hosts import ticket
from casel.agents.hosts.call import Call, Reply, decision, text_of
from casel.agents.hosts.held import describe, held_outcome, remember
from casel.agents.hosts.shell import note_for, only_reads
from casel.agents.hosts.ticket import Ticket
from casel.harness.actions import Route
from casel.harness.home import is_agent
from casel.harness.messages import how_to_remember
from casel.harness.shell import syntax
from casel.harness.text import one_line


def before_tool(call: Call, tool: str) -> Reply:
    if tool in ("Bash", "Monitor"):
        return _before_command(call, tool)
    from casel.agents.hosts import edits

    key = "notebook_path" if tool == "NotebookEdit" else "file_path"
    protected = edits.before(call, [call.argument(key)])
    if protected:
        return decision("ask", protected)
    return {}


def _before_command(call: Call, tool: str) -> Reply:
    if tool == "Monitor" and not text_of(call.payload.get("tool_input"), "command", ""):
        return {}
    action = call.command()
    on_host = call.payload["tool_input"].get("dangerouslyDisableSandbox") is True
    action = action._replace(on_host=on_host)
    route = call.route(action)
    if route.mode == "abstain":
        return decision("deny", f"refused: {call.ws.execute(action).reason}")
    if problem := _syntax_problem(action.command):
        return decision("deny", f"bash cannot read this command: {problem}")
    reads = only_reads(route)
    in_background = tool == "Monitor" or bool(call.payload["tool_input"].get("run_in_background"))

    follows_cd = not in_background and _mentions(action.command, "cd", "pushd")
    plain = Ticket(
        call.root, action, background=in_background, follows_cd=follows_cd, can_ask=not is_agent()
    )
    if held := _held(call, plain, route):
        return _rewritten(call, plain._replace(approves=held[0]), "ask", held[1])
    plain = plain._replace(note=note_for(call, action))
    if not call.is_confined():
        # Claude Code judges it. As a read has nothing to undo, it keeps its familiar text.
        if reads:
            return {}
        return _rewritten(call, plain)
    if call.payload.get("permission_mode") == "plan" and not reads:
        return _rewritten(call, plain)
    return _rewritten(call, plain._replace(confined=True), "allow", route.reason)


def _held(call: Call, what: Ticket, route: Route) -> tuple[str, str] | None:
    """The id and the description of what a person must approve for this command.

    A hold on measured effects comes after the hook, so the prompt waits for a repeat.
    """
    if is_agent():
        return None  # Under another agent, nobody is at the prompt.
    action = what.action
    outcome = held_outcome(call, action)
    if outcome is None and route.mode == "approve":
        # Nothing runs. The request is stored, for a session that cannot prompt.
        outcome = call.ws.execute(action, background=what.background)
        remember(call.session, action, outcome)
    if outcome is None or outcome.status == "refused":
        return None
    elsewhere = f"If you cannot be asked here, run `casel approve {outcome.id}` in a terminal."
    always = how_to_remember(call.ws.journal.request(outcome.id))
    return outcome.id, "\n".join([describe(outcome), elsewhere, *always])


def _rewritten(call: Call, what: Ticket, kind: str = "", reason: str = "") -> Reply:
    """Without a `kind` of decision, Claude Code's own prompts decide."""
    token = ticket.issue(what)
    start = shlex.join([*ticket.program(), "hook", "run", token])
    if what.follows_cd:
        start += f" && cd -P {shlex.quote(ticket.folder_link(token))}"
    # Claude Code applies its deny and ask rules to the rewritten text alone. The original stays in
    # it as dead code, so that they fire wherever they were set, and the person can read it.
    command = f"if false; then :\n{what.action.command}\n\nfi; {start}"
    output = decision(kind, reason)["hookSpecificOutput"] if kind else {}
    updated = {**call.payload["tool_input"], "command": command}
    return {
        "hookSpecificOutput": {**output, "hookEventName": "PreToolUse", "updatedInput": updated}
    }


def _mentions(command: str, *words: str) -> bool:
    return any(word in command and re.search(rf"\b{word}\b", command) for word in words)


def _syntax_problem(command: str) -> str:
    """Only a complete script is sure to stay inside `if false`; a stray `fi` would get out."""
    if "\0" in command:
        return "it holds a NUL character"
    # Any other mistake leaves the `if` open, so that the host's shell runs nothing.
    could_close = _mentions(command, "fi", "else", "elif") or "\\\n" in command or "<<" in command
    if not could_close and not syntax.parse(command.encode(errors="replace") + b"\n").has_error:
        return ""
    import subprocess

    done = subprocess.run(
        ["bash", "-n"],
        input=command,
        capture_output=True,
        errors="replace",
        env={"PATH": os.environ.get("PATH", os.defpath)},
    )
    if done.returncode and not done.stderr:
        return "a syntax error"
    return one_line(done.stderr, 300)
