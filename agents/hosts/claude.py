"""Claude Code. Its hooks can ask the person, and can spare them a prompt."""

import os
from functools import partial

from casel.agents.hosts import claude_hooks, hook_files, rewriting, ticket
from casel.agents.hosts.call import (
    Call,
    Reply,
    decision,
    denial,
    text_of,
    updated_command,
    with_input,
)
from casel.agents.hosts.claude_hooks import LOCAL, SHARED
from casel.agents.hosts.held import describe, held_outcome, remember
from casel.agents.hosts.host import Host, Obstacle, claudes_events
from casel.agents.hosts.shell import note_for, only_reads
from casel.agents.hosts.ticket import Ticket
from casel.harness.actions import Route
from casel.harness.home import is_agent
from casel.harness.messages import how_to_remember


def _edited_files(call: Call) -> list[str]:
    """`path` is the name that other programs which run these hooks give it."""
    key = "notebook_path" if call.tool == "NotebookEdit" else "file_path"
    return [call.argument(key, call.argument("path", "") or None)]


def _before_command(call: Call) -> Reply:
    tool = call.tool
    if tool == "Monitor" and not call.argument("command", ""):
        return {}
    action = call.command()
    on_host = call.payload["tool_input"].get("dangerouslyDisableSandbox") is True
    action = action._replace(on_host=on_host)
    route = call.route(action)
    if route.mode == "abstain":
        return decision("deny", f"refused: {call.ws.execute(action).reason}")
    if problem := rewriting.syntax_problem(action.command):
        return decision("deny", f"bash cannot read this command: {problem}")
    reads = only_reads(route)
    in_background = tool == "Monitor" or bool(call.payload["tool_input"].get("run_in_background"))

    follows_cd = not in_background and rewriting.mentions(action.command, "cd", "pushd")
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
    if others := _neighbours(call):
        # Of two rewrites the slower one wins, and an `allow` from here would go to that command.
        return _rewritten(call, plain) | _warning_once(call, others)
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
    command = rewriting.text_for(what, ticket.issue(what))
    reply = decision(kind, reason) if kind else {}
    return with_input(reply, {**call.payload["tool_input"], "command": command})


def _neighbours(call: Call) -> list[hook_files.Hook]:
    start = os.environ.get("CLAUDE_PROJECT_DIR") or call.root
    folders, session = (call.root, start, call.cwd), text_of(call.payload, "session_id", "")
    hooks = [
        *hook_files.before_commands(HOST, call.root, start),
        *claude_hooks.of_session(HOST, folders, session, subagent="agent_type" in call.payload),
    ]
    return hook_files.neighbours(hooks, call.settings.hooks.harmless)


def _warning_once(call: Call, others: list[hook_files.Hook]) -> Reply:
    if call.session.get("neighbours") == (commands := [hook.command for hook in others]):
        return {}
    call.session.put("neighbours", commands)
    return {"systemMessage": f"casel: {hook_files.warning(HOST, others[0])}"}


HOST = Host(
    name="claude",
    title="Claude Code",
    events=claudes_events("Bash|Monitor", "Write|Edit|MultiEdit|NotebookEdit"),
    shell_tools=("Bash", "Monitor"),
    before_command=_before_command,
    edited_files=_edited_files,
    deny=denial,
    ask=partial(decision, "ask"),
    rewritten_command=updated_command,
    hook_files=claude_hooks.files,
    first_step="start Claude Code in the project",
    files=(SHARED, LOCAL),  # it runs a hook that is in both only once
    local_files=lambda: (LOCAL,),
    obstacles=(
        Obstacle("disableAllHooks", "casel will not be called"),
        Obstacle("allowManagedHooksOnly", "casel will not be called"),
        Obstacle("sandbox.enabled", "casel cannot reach its journal, and no command will run"),
    ),
    reads_bom=True,
)
