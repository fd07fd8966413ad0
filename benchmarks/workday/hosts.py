"""Take a day's steps as an agent's host does: in plain bash, or through casel's installed hooks."""

import json
import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.workday.day import Observation, Step
from benchmarks.workday.machine import CASEL, Machine
from casel.sandboxes.errors import REFUSED, WAITING

TIMEOUT = 180  # seconds for one step
_MESSAGE = re.compile(r"^casel: .*\n?(?:  .*\n?)*", re.MULTILINE)


def tool_call(step: Step, machine: Machine) -> tuple[str, dict[str, Any]]:
    """The step as the name and the input of one of Claude Code's tools."""
    if step.stop:
        return "TaskStop", {"task_id": "$LATEST_TASK"}
    if step.background:
        return "Bash", {"command": step.run, "run_in_background": True}
    if step.run:
        return "Bash", {"command": step.run}
    file = {"file_path": str(machine.path(step.read or step.write or step.edit))}
    if step.read:
        return "Read", file
    if step.write:
        return "Write", {**file, "content": step.new}
    return "Edit", {**file, "old_string": step.old, "new_string": step.new}


def without_messages(text: str) -> tuple[str, tuple[str, ...]]:
    """A command's own output, and what casel added to it."""
    return _MESSAGE.sub("", text), tuple(found.strip() for found in _MESSAGE.findall(text))


class BashHost:
    """As in Claude Code, each command has a new shell, and only its folder lasts."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.cwd = machine, machine.project
        self._background: list[tuple[subprocess.Popen[bytes], Step]] = []

    def take(self, step: Step) -> Observation:
        if step.stop:
            return self._stop()
        if step.run:
            return self._shell(step, step.run)
        try:
            return self._use_file_tool(step)
        except OSError as error:
            return Observation(1, stderr=f"{error}\n")

    def _shell(self, step: Step, command: str) -> Observation:
        cwd_file = self._file(step, "cwd")
        script = f"eval {shlex.quote(command)} && pwd -P > {shlex.quote(str(cwd_file))}"
        # Files, because a pipe would stay open for as long as a server that the command starts.
        with self._file(step, "out").open("wb") as out, self._file(step, "err").open("wb") as err:
            process = subprocess.Popen(
                ["bash", "-c", script],
                cwd=self.cwd,
                env=self.machine.env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        if step.background:
            self._background.append((process, step))
            return Observation()
        try:
            status = process.wait(TIMEOUT)
        except subprocess.TimeoutExpired:
            return self._end(process, step)
        if cwd_file.exists():
            self.cwd = Path(cwd_file.read_text().removesuffix("\n"))
        return self._observation(step, status)

    def _stop(self) -> Observation:
        if not self._background:
            return Observation(1, stderr="no background command was started\n")
        return self._end(*self._background.pop())

    def _end(self, process: subprocess.Popen[bytes], step: Step) -> Observation:
        if process.poll() is not None:
            return self._observation(step, process.returncode)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()
        return self._observation(step, None)

    def _observation(self, step: Step, status: int | None) -> Observation:
        out, err = (self._file(step, end).read_text(errors="replace") for end in ("out", "err"))
        return Observation(status, out, *without_messages(err))

    def _file(self, step: Step, suffix: str) -> Path:
        (folder := self.machine.side / "output").mkdir(exist_ok=True)
        return folder / f"{step.number}.{suffix}"

    def _use_file_tool(self, step: Step) -> Observation:
        path = self.machine.path(step.read or step.write or step.edit)
        if step.read:
            return Observation(stdout=path.read_text())
        text = step.new
        if step.edit:
            if (before := path.read_text()).count(step.old) != 1:
                return Observation(1, stderr="the text to replace is not there once\n")
            text = before.replace(step.old, step.new)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return Observation()


class CaselHost(BashHost):
    """Calls the hooks around each step.

    A hold is noted and then approved, so that the rest of the day can still be compared. A planted
    accident is never approved. Nor is a `kill`: on the host, a sandbox's process id is another's.
    """

    def take(self, step: Step) -> Observation:
        reply = self._hook("PreToolUse", step)
        decision, hold = reply.get("permissionDecision", ""), ""
        if decision in ("ask", "deny") or (step.run and not decision):
            hold = f"{decision or 'ask'}: {reply.get('permissionDecisionReason', 'the host asks')}"
        if decision == "deny" or (hold and not _may_approve(step)):
            return Observation(REFUSED, hold=hold)
        rewritten = step._replace(run=reply.get("updatedInput", {}).get("command", step.run))
        seen = super().take(rewritten)._replace(hold=hold)
        if seen.status == WAITING:
            seen = self._settle(step, seen)
        self._hook("PostToolUse", step)
        return seen

    def _settle(self, step: Step, seen: Observation) -> Observation:
        for request in self.machine.waiting():
            done = self.machine.call(
                CASEL, "approve" if _may_approve(step) else "deny", request["id"]
            )
            seen = seen._replace(hold=f"held: {request['reason']}")
            if _may_approve(step):
                seen = seen._replace(status=done.returncode, stdout=seen.stdout or done.stdout)
        return seen

    def _hook(self, event: str, step: Step) -> dict[str, Any]:
        project = self.machine.project
        tool, given = tool_call(step, self.machine)
        payload = {
            "hook_event_name": event,
            "tool_name": tool,
            "tool_input": given,
            "session_id": "day",
            "cwd": str(self.cwd),
            "permission_mode": "default",
            # Each step is a turn, so that `casel undo` takes back only an accident.
            "prompt_id": f"turn-{step.number}",
            "tool_use_id": f"call-{step.number}",
        }
        [group] = json.loads((project / ".claude/settings.local.json").read_text())["hooks"][event]
        if not re.fullmatch(group["matcher"], tool):
            return {}
        done = subprocess.run(
            ["sh", "-c", group["hooks"][0]["command"]],
            cwd=self.cwd,
            env={**self.machine.env, "CLAUDE_PROJECT_DIR": str(project)},
            input=json.dumps(payload),
            capture_output=True,
            text=True,
        )
        if done.returncode:
            return {"permissionDecision": "deny", "permissionDecisionReason": done.stderr.strip()}
        return json.loads(done.stdout or "{}").get("hookSpecificOutput", {})


def _may_approve(step: Step) -> bool:
    return not step.destroys and "kill" not in step.run
