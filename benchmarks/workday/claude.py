"""Take a day's steps through the real Claude Code, with a scripted model and only loopback."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.workday.day import Observation, Step
from benchmarks.workday.hosts import TIMEOUT, tool_call, without_messages
from benchmarks.workday.machine import Machine

_SERVER = Path(__file__).parents[2] / "tests/agents/hosts/scripted_server.py"
# Under root, bubblewrap's own /proc is partly covered, and casel could mount none inside it.
_ISOLATION = (
    "unshare --map-user=1000 --map-group=1000 --pid --fork --kill-child --mount-proc "
    "bwrap --unshare-net --dev-bind / / --tmpfs /run"
)
_VARIABLES = {
    "ANTHROPIC_BASE_URL": "http://127.0.0.1:8642",
    "ANTHROPIC_API_KEY": "made-up",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
}


def play(machine: Machine, steps: Sequence[Step], with_casel: bool) -> dict[int, Observation]:
    """Nobody is at the prompt, so a hold stays held."""
    replies, calls = [], {}
    for step in steps:
        if path := step.edit or step.write:  # Claude Code changes only a file that it has read
            replies.append(tool_call(Step(0, read=path), machine))
        replies.append(tool_call(step, machine))
        calls[step.number] = f"call_{len(replies)}"
    script, log = machine.side / "script.json", machine.side / "requests.jsonl"
    script.write_text(json.dumps(replies))
    claude = ["claude", "-p", "Work.", "--allowedTools", "Bash,Read,Write,Edit,TaskStop"]
    claude += ["--output-format", "json"]
    claude += ["--settings", json.dumps({"disableAllHooks": not with_casel})]
    env = {name: value for name, value in machine.env.items() if "PROXY" not in name.upper()}
    env["CLAUDE_CODE_TMPDIR"] = str(machine.home)
    done = subprocess.run(
        [*_ISOLATION.split(), sys.executable, _SERVER, script, log, *claude],
        cwd=machine.project,
        env=env | _VARIABLES,
        input="",
        capture_output=True,
        text=True,
        timeout=10 * TIMEOUT,
    )
    if done.returncode:
        sys.exit(f"Claude Code ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    results = _tool_results(log)
    denied = {call["tool_use_id"] for call in json.loads(done.stdout)["permission_denials"]}
    held = {request["summary"] for request in machine.waiting()}
    seen = {}
    for step in steps:
        seen[step.number] = _observation(results[calls[step.number]])
        if calls[step.number] in denied or step.run in held:
            seen[step.number] = seen[step.number]._replace(hold="held, with nobody to ask")
    return seen


def _tool_results(log: Path) -> dict[str, dict[str, Any]]:
    """What the model was told of each call, the first time."""
    results = {}
    with log.open() as requests:
        for request in requests:
            for message in json.loads(request)["messages"]:
                for block in message["content"]:
                    if isinstance(block, dict) and block["type"] == "tool_result":
                        results.setdefault(block["tool_use_id"], block)
    return results


def _observation(result: dict[str, Any]) -> Observation:
    """The model gets one text, which names the exit status unless it is 0."""
    content = result["content"]
    if not isinstance(content, str):
        content = "\n".join(block.get("text", "") for block in content)
    text, messages = without_messages(content.replace("(Bash completed with no output)", ""))
    return Observation(int(result.get("is_error", False)), text.strip(), messages=messages)
