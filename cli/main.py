"""The entry point: hand a call to the resident process, or run it here.

This runs before each of an agent's commands, so it imports nothing that Python has not loaded.
"""

import os
import sys

from casel.cli.resident import client

COMMANDS = {
    "exec": "try a command in a sandbox, and apply what it did",
    "explain": "show how a command would be routed; runs nothing",
    "status": "list what changed through casel, what waits, and what runs",
    "diff": "print those changes as a patch, without your own edits",
    "undo": "take back an action, a prompt, a run, or all after a point",
    "redo": "bring back what was undone, or apply a failed command's changes",
    "log": "print the timeline",
    "show": "print one entry of the timeline in full",
    "pending": "list what waits for a person",
    "approve": "let a waiting action, review or merge go ahead",
    "rules": "list or remove the approvals that are remembered",
    "deny": "turn down what waits",
    "answer": "reply to a question",
    "notify": "try the command that tells you when something waits",
    "recover": "bring back a linked worktree that was removed",
    "watch": "checkpoint and gate each edit as it is saved",
    "init": "write a casel.toml for this project",
    "gate": "judge the working tree by its build and tests",
    "merge": "test branches as merged, and land the good ones",
    "verify": "check that a commit passed the gate",
    "run": "let an agent work through the milestones",
    "resume": "go on with a run that stopped",
    "report": "write the report of a day or a run, as HTML or Markdown",
    "github": "do one step of the action that turns an issue into a pull request",
    "demo": "watch a scripted team build a small issue tracker",
    "batch": "do many runs and gates, here or on a cluster",
    "install": "put casel under Claude Code, Codex, Gemini CLI or Copilot CLI",
    "wrap": "run any other agent confined, with its work undoable",
    "hook": "answer an agent host's hook",
    "mcp": "serve casel's tools over MCP",
    "calibrate": "refit the router on your journal and certify its threshold",
    "simulate": "reproduce the CASEL paper's simulation",
    "doctor": "say which backend is in use and what it does not protect",
    "gc": "free the disk space of old actions",
    "jobs": "list the commands that run in the background",
    "stop": "end a job, or all jobs and resident processes",
    "completion": "print a shell completion script",
}
_NEEDS_WSL = (
    "casel: on Windows, casel needs WSL 2. Run `wsl --install`, then install and run casel "
    "inside Linux, with the project on Linux's own disk.\n"
)


def main(words: list[str] | None = None) -> int:
    """With `words`, the command always runs in this process."""
    if sys.platform == "win32":  # before any import of a module that Windows lacks
        sys.stderr.write(_NEEDS_WSL)
        return 2
    if words is not None:
        return _run_here(words)
    if "LC_CTYPE" in os.environ:
        from casel.sandboxes import c_locale

        c_locale.restore()
    words = sys.argv[1:]
    resident = client.find() if words and words[0] in client.COMMANDS else None
    if resident is None:
        return _run_here(words)
    client.hand_over(resident)  # returns only if nothing ran
    status = _run_here(words)
    from casel.cli.resident.start import start

    start(resident)
    return status


def _run_here(words: list[str]) -> int:
    from casel.cli.dispatch import run

    return run(COMMANDS, words)
