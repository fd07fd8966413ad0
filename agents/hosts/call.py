"""One call of the hook: what the host sent, and the workspace and session that it is about.

The hook starts before each command. For most, it needs only the router, so the journal and the
sandboxes are imported when they are used.
"""

import json
import os
import shlex
from functools import cached_property
from typing import TYPE_CHECKING, Any

from casel.agents.hosts.store import JsonStore
from casel.harness.actions import Action, Route, Situation
from casel.harness.analysis.result import Analysis
from casel.harness.home import find_root, state_folder, state_home
from casel.harness.jobs.registry import any_running
from casel.harness.router.route import Router
from casel.harness.settings import Settings
from casel.harness.settings.load import load
from casel.sandboxes.errors import UsageError
from casel.sandboxes.files import is_within
from casel.sandboxes.names import real_path

if TYPE_CHECKING:
    from casel.harness.workspace import Workspace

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
    value = default
    if isinstance(table, dict) and table.get(key) is not None:
        value = table[key]
    if not isinstance(value, str):
        raise UsageError(f"the hook's input has no text in `{key}`")
    return value


def decision(kind: str, reason: str) -> Reply:
    """The answer to PreToolUse, in Claude Code's form, which Codex and Copilot CLI read too."""
    output = {"permissionDecision": kind, "permissionDecisionReason": f"casel: {reason}"}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}}


def denial(reason: str) -> Reply:
    return decision("deny", reason)


def added_context(call: "Call", text: str) -> Reply:
    """Text for the agent after a tool, in Claude Code's form, which Codex and Gemini CLI share."""
    event = text_of(call.payload, "hook_event_name")
    return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}


def with_input(reply: Reply, tool_input: dict[str, Any]) -> Reply:
    output = {**reply.get("hookSpecificOutput", {}), "hookEventName": "PreToolUse"}
    return {**reply, "hookSpecificOutput": {**output, "updatedInput": tool_input}}


def updated_command(reply: Reply) -> str:
    return text_of(reply.get("hookSpecificOutput", {}).get("updatedInput"), "command", "")


def replacement(command: str) -> Reply:
    """Codex's rewrite. It needs the word "allow", but its rules and prompts still apply."""
    return with_input({"hookSpecificOutput": {"permissionDecision": "allow"}}, {"command": command})


def workspace_store(root: str) -> JsonStore:
    return JsonStore(os.path.join(state_folder(root), "hosts"))


def session_store(root: str, trajectory: str) -> JsonStore:
    return JsonStore(os.path.join(state_folder(root), "hosts"), f"{trajectory}-")


class Call:
    def __init__(self, host: str, payload: dict[str, Any]) -> None:
        self.host = host
        self.payload = payload
        self.cwd = real_path(text_of(payload, "cwd", "."))
        self.root = _root_for(host, self.cwd)
        for folder in (state_home(), state_folder(self.root)):
            os.makedirs(folder, 0o700, exist_ok=True)
        self.trajectory = f"{host}-{text_of(payload, 'session_id', '')}"
        self.session = session_store(self.root, self.trajectory)
        self.turn_id = payload.get("prompt_id") or payload.get("turn_id")

    @cached_property
    def ws(self) -> "Workspace":
        from casel.harness.workspace import Workspace

        return Workspace.open(self.root)

    @cached_property
    def settings(self) -> Settings:
        return load(self.root, state_folder(self.root))

    @cached_property
    def _router(self) -> Router:
        return Router(self.settings, state_folder(self.root))

    def route(self, action: Action) -> Route:
        """A forecast, without the session's history. The pipeline routes the action again."""
        if action.on_host:
            return self.ws.route(action)
        route = self._router.route(action, self._situation)
        if route.assessment.takes_pids:  # it matters whether the jobs are confined
            return self.ws.route(action)
        return route

    def analyse(self, action: Action) -> Analysis:
        return self._router.analyse(action, self._situation)

    @cached_property
    def _situation(self) -> Situation:
        has_jobs = any_running(state_folder(self.root), self.root)
        return Situation(self.root, os.environ, has_jobs=has_jobs, is_confined=self._is_off_host)

    def _is_off_host(self) -> bool:
        from casel.sandboxes.base import keeps_off_the_host

        return keeps_off_the_host(self.ws.sandbox.runner)

    def is_confined(self) -> bool:
        """A yes is remembered for the session, and tested again before each command runs."""
        chosen = [self.settings.sandbox.backend, self.settings.sandbox.image]
        if self.session.get("confined") == chosen:
            return True
        if confined := self.ws.sandbox.runner.confined:
            self.session.put("confined", chosen)
        return confined

    @property
    def tool(self) -> str:
        return text_of(self.payload, "tool_name")

    def argument(self, key: str, default: str | None = None) -> str:
        return text_of(self.payload.get("tool_input"), key, default)

    def action(self, **fields: Any) -> Action:
        return Action(role=self.host, trajectory=self.trajectory, turn=self.turn(), **fields)

    def command(self, folder: str = "") -> Action:
        """`folder` is the tool's own argument for where to run it, if it has one."""
        text, cwd = self.argument("command"), self.cwd
        if folder:
            cwd = real_path(os.path.join(cwd, folder))
        if is_within(cwd, self.root):
            return self.action(command=text, cwd=os.path.relpath(cwd, self.root))
        # A refusal would also refuse the `cd` that leads back.
        return self.action(command=f"cd {shlex.quote(cwd)} || exit\n{text}", cwd=".")

    def turn(self) -> str:
        """The host's id of the person's latest message. Without one, a turn lasts until a stop."""
        if not (turn := self.turn_id or self.session.get("turn")):
            self.session.put("turn", turn := os.urandom(8).hex())
        return f"{self.trajectory}-{turn}"


def _root_for(host: str, cwd: str) -> str:
    """The project's workspace, even from a repository nested in it. A worktree is its own."""
    started_in = (host == "claude" and os.environ.get("CLAUDE_PROJECT_DIR")) or "."
    try:
        project = find_root(started_in)
    except UsageError:
        return find_root(cwd)
    try:
        root = find_root(cwd)
    except UsageError:
        return project
    if root == project:
        return project
    if not is_within(root, project):
        # Claude Code stays in folders that the user named. Codex's model may name any.
        if host == "claude":
            return root
        return project
    from casel.sandboxes.git.folders import common_folder, own_folder

    is_worktree = own_folder(root) != common_folder(root)
    return root if is_worktree else project
