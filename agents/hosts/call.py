"""One call of the hook: what the host sent, and the workspace and session that it is about."""

import json
import os
from typing import Any

from casel.agents.hosts.notes import Notes
from casel.harness.actions import Action
from casel.harness.home import find_root
from casel.harness.workspace import Workspace
from casel.sandboxes import git
from casel.sandboxes.errors import UsageError
from casel.sandboxes.files import is_within

MAX_BYTES = 50_000_000

Reply = dict[str, Any]


def read_payload(content: bytes) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise UsageError(f"the hook's input is over {MAX_BYTES:,} bytes")
    try:
        payload = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the hook's input is not JSON: {error}") from None
    if not isinstance(payload, dict):
        raise UsageError("the hook's input is not a JSON object")
    return payload


def text_of(table: object, key: str, default: str | None = None) -> str:
    value = table.get(key) if isinstance(table, dict) else None
    value = default if value is None else value
    if not isinstance(value, str):
        raise UsageError(f"the hook's input has no text in `{key}`")
    return value


def decision(kind: str, reason: str) -> Reply:
    """The answer to PreToolUse."""
    output = {"permissionDecision": kind, "permissionDecisionReason": f"casel: {reason}"}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}}


def replacement(command: str) -> Reply:
    """Codex's rewrite. It needs the word "allow", but its rules and prompts still apply."""
    output = {"permissionDecision": "allow", "updatedInput": {"command": command}}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}}


def session_notes(ws: Workspace, trajectory: str) -> Notes:
    return Notes(os.path.join(ws.state, "hosts"), f"{trajectory}-")


class Call:
    def __init__(self, host: str, payload: dict[str, Any]) -> None:
        self.host = host
        self.payload = payload
        self.cwd = os.path.realpath(text_of(payload, "cwd", "."))
        self.ws = Workspace.open(_root_for(self.cwd))
        self.trajectory = f"{host}-{text_of(payload, 'session_id', '')}"
        self.notes = session_notes(self.ws, self.trajectory)

    def argument(self, key: str) -> str:
        return text_of(self.payload.get("tool_input"), key)

    def action(self, **fields: Any) -> Action:
        return Action(role=self.host, trajectory=self.trajectory, turn=self._turn(), **fields)

    def command(self) -> Action:
        if not is_within(self.cwd, self.ws.root):
            raise UsageError(f"{self.cwd} is outside the project: start in {self.ws.root}")
        return self.action(
            command=self.argument("command"), cwd=os.path.relpath(self.cwd, self.ws.root)
        )

    def _turn(self) -> str:
        """The host's id of the person's latest message. Without one, a turn lasts until a stop."""
        turn = self.payload.get("prompt_id") or self.payload.get("turn_id")
        if not (turn := turn or self.notes.get("turn")):
            self.notes.put("turn", turn := os.urandom(8).hex())
        return f"{self.trajectory}-{turn}"


def _root_for(cwd: str) -> str:
    """The project's workspace, even from a repository nested in it. A worktree is its own."""
    started_in = os.environ.get("CLAUDE_PROJECT_DIR") or "."
    try:
        project = find_root(started_in)
    except UsageError:
        return find_root(cwd)
    try:
        root = find_root(cwd)
    except UsageError:
        return project
    nested = is_within(root, project) and git.own_folder(root) == git.common_folder(root)
    return project if nested else root
