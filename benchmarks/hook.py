"""The hook's whole process, beside cc-safety-net's and bare Python.

Each gets the same PreToolUse event of Claude Code, in a repository with 10,000 tracked and 20,000
ignored files and a casel.toml. Each figure is the median of 30 turns, after two to warm up. The
hook only decides: the last table has the trial too, which the host starts next. Without
cc-safety-net on PATH, its columns stay empty.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from timing import CASEL, medians, process, repository, scratch_folder, start_resident

PEER = ("cc-safety-net", "hook", "--coding-cli")
EDIT = "sed -i y/ab/ba/ src/0/0.txt"
COMMANDS = ("git status", EDIT, "cd src && npm test 2>&1 | tail -20", "git reset --hard")
SETTINGS = '[[check]]\nname = "t"\nrun = "true"\n'


def hook(root: Path, command: str, *argv: str) -> Callable[[], bytes]:
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "prompt_id": "p", "cwd": str(root)}
    payload = json.dumps({**event, "tool_name": "Bash", "tool_input": {"command": command}})
    return lambda: subprocess.check_output(argv, cwd=root, input=payload.encode())


def hook_and_trial(root: Path) -> None:
    reply = json.loads(hook(root, EDIT, CASEL, "hook", "claude")())
    process(root, "bash", "-c", reply["hookSpecificOutput"]["updatedInput"]["command"])()


def main() -> None:
    with scratch_folder() as scratch:
        root = repository(scratch / "project", 10_000)
        (root / "casel.toml").write_text(SETTINGS)
        os.environ["CLAUDE_PROJECT_DIR"] = str(root)
        start_resident(root)
        print("| Command | `casel hook claude`, ms | cc-safety-net, ms | Ratio | Target |")
        print("|---|--:|--:|--:|--:|")
        for command in COMMANDS:
            work = {"casel": hook(root, command, CASEL, "hook", "claude")}
            if shutil.which(PEER[0]):
                work["peer"] = hook(root, command, *PEER)
            ms = medians(work, 30)
            peer = f"{ms['peer']:.0f} | {ms['casel'] / ms['peer']:.2f}" if "peer" in ms else " | "
            shown = command.replace("|", "\\|")
            print(f"| `{shown}` | {ms['casel']:.0f} | {peer} | ≤ 0.20 |", flush=True)
        others = {
            "bare Python": process(root, sys.executable, "-c", "pass"),
            "the hook without the resident process": hook(
                root, EDIT, "env", "CASEL_RESIDENT=0", CASEL, "hook", "claude"
            ),
            "the hook, then the trial of the `sed`": lambda: hook_and_trial(root),
        }
        print("\n| For scale | ms |\n|---|--:|")
        for what, time in medians(others, 30).items():
            print(f"| {what} | {time:.0f} |")


if __name__ == "__main__":
    main()
