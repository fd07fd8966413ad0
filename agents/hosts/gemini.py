"""Gemini CLI. Its own policies and prompts judge the rewritten command."""

import os

from casel.agents.hosts import rewriting
from casel.agents.hosts.call import Call, Reply, text_of
from casel.agents.hosts.host import Event, Host, Obstacle
from casel.sandboxes.errors import RefusedError

_SETTINGS = ".gemini/settings.json"
_SYSTEM = ("/etc/gemini-cli", "/Library/Application Support/GeminiCli")
_SHELL, _EDITS = "run_shell_command", "write_file|replace"


def _before_command(call: Call) -> Reply:
    action, given = call.command(call.argument("dir_path", "")), call.payload["tool_input"]
    try:
        text = rewriting.without_asking(call, action, background=bool(given.get("is_background")))
    except RefusedError as refusal:
        return _deny(str(refusal))
    return {"hookSpecificOutput": {"tool_input": {**given, "command": text}}} if text else {}


def _deny(reason: str) -> Reply:
    return {"decision": "deny", "reason": f"casel: {reason}"}


def _rewritten_command(reply: Reply) -> str:
    return text_of(reply.get("hookSpecificOutput", {}).get("tool_input"), "command", "")


def _users_settings() -> str:
    home = os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~")
    return os.path.abspath(f"{home}/{_SETTINGS}")


def _hook_files(_root: str, start: str) -> list[str]:
    """It looks for a project's settings only in the folder in which it starts."""
    system = (f"{folder}/settings.json" for folder in _SYSTEM)
    return [_users_settings(), f"{start}/{_SETTINGS}", *system]


HOST = Host(
    name="gemini",
    title="Gemini CLI",
    events={
        "BeforeTool": Event("PreToolUse", f"{_SHELL}|{_EDITS}"),
        "AfterTool": Event("PostToolUse", _EDITS),
        "AfterAgent": Event("Stop"),
        "BeforeAgent": Event("UserPromptSubmit"),
    },
    shell_tools=(_SHELL,),
    before_command=_before_command,
    edited_files=lambda call: [call.argument("file_path")],
    deny=_deny,
    rewritten_command=_rewritten_command,
    hook_files=_hook_files,
    first_step="start Gemini CLI in the project, and trust the folder: until then it skips hooks",
    files=(_SETTINGS,),
    local_files=lambda: (_users_settings(),),
    obstacles=(
        Obstacle("hooksConfig.enabled", "casel will not be called", lambda on: on is False),
        Obstacle("hooksConfig.disabled", "casel is skipped", lambda names: "casel" in str(names)),
        Obstacle("tools.sandbox", "casel cannot reach its journal, and no command will run"),
    ),
    timeout_unit=1000,
    reads_comments=True,
)
