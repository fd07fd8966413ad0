"""Copilot CLI. An `allow` from a hook would override the user's deny rules, so casel gives none."""

import os

from casel.agents.hosts import rewriting
from casel.agents.hosts.call import Call, Reply, denial, updated_command, with_input
from casel.agents.hosts.hook_files import json_files
from casel.agents.hosts.host import Host, Obstacle, claudes_events
from casel.agents.hosts.patches import files_in_patch
from casel.sandboxes.errors import RefusedError

_SETTINGS = (
    *(".claude/settings.json", ".claude/settings.local.json"),
    *(".github/copilot/settings.json", ".github/copilot/settings.local.json"),
)


def has_sent(payload: Reply) -> bool:
    """Its events have a time, and Claude Code's have a mode."""
    return "timestamp" in payload and "permission_mode" not in payload


def _before_command(call: Call) -> Reply:
    action, given = call.command(), call.payload["tool_input"]
    if rewriting.is_rewritten(call.argument("command")):
        return {}  # it runs each copy of the hook that it finds, on the result of the last
    try:
        text = rewriting.without_asking(call, action, background=given.get("mode") == "async")
    except RefusedError as refusal:
        return denial(str(refusal))
    return with_input({}, {**given, "command": text}) if text else {}


def _edited_files(call: Call) -> list[str]:
    if isinstance(patch := call.payload.get("tool_input"), str):
        return files_in_patch(patch)
    if call.argument("command", "") == "view":  # of the one tool that some models get for all
        return []
    return files_in_patch(call.argument("input", "")) or [call.argument("path")]


def _hook_files(root: str, _start: str) -> list[str]:
    user = os.environ.get("COPILOT_HOME") or os.path.expanduser("~/.copilot")
    of_user = [*json_files(f"{user}/hooks"), f"{user}/settings.json"]
    return [*of_user, *json_files(f"{root}/.github/hooks"), *(f"{root}/{s}" for s in _SETTINGS)]


HOST = Host(
    name="copilot",
    title="Copilot CLI",
    # Events with capitals come in Claude Code's form, and with its names for the tools.
    events=claudes_events("Bash", "Write|Edit"),
    shell_tools=("Bash",),
    before_command=_before_command,
    edited_files=_edited_files,
    deny=denial,
    tell=lambda _call, text: {"additionalContext": text},
    rewritten_command=updated_command,
    hook_files=_hook_files,
    first_step="start Copilot CLI in the project, and trust the folder: until then it skips hooks",
    files=(".github/hooks/casel.json",),
    new_settings={"version": 1},
    obstacles=(Obstacle("disableAllHooks", "casel will not be called"),),
    tells_errors=False,
)
