"""Claude Code. Its hooks can ask the person, and can spare them a prompt."""

import os
from collections.abc import Iterator
from functools import partial

from casel.agents.hosts import hook_files, rewriting, ticket
from casel.agents.hosts.call import Call, Reply, decision, denial, updated_command, with_input
from casel.agents.hosts.held import describe, held_outcome, remember
from casel.agents.hosts.hook_files import settings_in, table
from casel.agents.hosts.host import Event, Host, Obstacle
from casel.agents.hosts.shell import note_for, only_reads
from casel.agents.hosts.ticket import Ticket
from casel.harness.actions import Route
from casel.harness.home import is_agent
from casel.harness.messages import how_to_remember

_SHARED, _LOCAL = ".claude/settings.json", ".claude/settings.local.json"
_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
_EDITS = "Write|Edit|MultiEdit|NotebookEdit"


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
    return hook_files.neighbours(HOST, call.root, start, call.settings.hooks.harmless)


def _warning_once(call: Call, others: list[hook_files.Hook]) -> Reply:
    if call.session.get("neighbours") == (commands := [hook.command for hook in others]):
        return {}
    call.session.put("neighbours", commands)
    return {"systemMessage": f"casel: {hook_files.warning(HOST, others[0])}"}


def _hook_files(root: str, start: str) -> list[str]:
    """Of the project's two files, it reads only the local one when it starts in a subfolder."""
    user = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    files = [f"{user}/settings.json", f"{start}/{_SHARED}", f"{start}/{_LOCAL}", f"{root}/{_LOCAL}"]
    for folder in _MANAGED:
        files += [f"{folder}/managed-settings.json"]
        files += hook_files.json_files(f"{folder}/managed-settings.d")
    return [*_of_plugins(user, files), *files]


def _of_plugins(user: str, settings_files: list[str]) -> Iterator[str]:
    installed = table(settings_in(f"{user}/plugins/installed_plugins.json").get("plugins"))
    if not installed:
        return
    enabled: dict[str, object] = {}
    for file in settings_files:
        enabled |= table(settings_in(file).get("enabledPlugins"))
    for name, copies in installed.items():
        for copy in copies if isinstance(copies, list) else [copies]:
            if enabled.get(name) and (folder := table(copy).get("installPath")):
                yield f"{folder}/hooks/hooks.json"
                yield (manifest := f"{folder}/.claude-plugin/plugin.json")
                named = settings_in(manifest).get("hooks")
                for path in named if isinstance(named, list) else [named]:
                    if isinstance(path, str):
                        yield os.path.normpath(f"{folder}/{path}")


HOST = Host(
    name="claude",
    title="Claude Code",
    events={
        "PreToolUse": Event("PreToolUse", f"Bash|Monitor|{_EDITS}"),
        "PostToolUse": Event("PostToolUse", _EDITS),
        "PostToolUseFailure": Event("PostToolUseFailure", _EDITS),
        "Stop": Event("Stop"),
        "UserPromptSubmit": Event("UserPromptSubmit"),
    },
    shell_tools=("Bash", "Monitor"),
    before_command=_before_command,
    edited_files=_edited_files,
    deny=denial,
    ask=partial(decision, "ask"),
    rewritten_command=updated_command,
    hook_files=_hook_files,
    first_step="start Claude Code in the project",
    files=(_SHARED, _LOCAL),  # it runs a hook that is in both only once
    local_files=lambda: (_LOCAL,),
    obstacles=(
        Obstacle("disableAllHooks", "casel will not be called"),
        Obstacle("sandbox.enabled", "casel cannot reach its journal, and no command will run"),
    ),
    reads_bom=True,
)
