"""Any command-line agent as the founder. It works in a private clone, and only its files count."""

import base64
import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

from casel.agents.runs import budget, dependencies, rollback
from casel.agents.runs.run import Run
from casel.agents.state import Answer, Stopped
from casel.harness.home import state_home
from casel.harness.journal.timeline import Journal
from casel.harness.text import count, cut_middle, one_line
from casel.sandboxes import git
from casel.sandboxes.base import Command, Result
from casel.sandboxes.files import remove_tree
from casel.sandboxes.runners import process

MAX_PATCH_BYTES = 50_000_000
_HISTORY = 50
_NOT_STARTED = (126, 127)
_NAMES_A_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "OLDPWD")
# What running tests and agents leaves about, in a project that has not told git to ignore it.
_LITTER = (
    "**/__pycache__/**",
    "**/node_modules/**",
    ".aider.chat*",
    ".aider.input*",
    ".aider.tags*/**",
)
_PLAIN = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
_BUBBLEWRAP = ("bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc")


@functools.cache
def _has_bubblewrap() -> bool:
    if not shutil.which("bwrap"):
        return False
    return subprocess.run([*_BUBBLEWRAP, "true"], capture_output=True).returncode == 0


def confinement() -> str:
    if _has_bubblewrap():
        return (
            "the agent works in a private clone; your checkout and repository are read-only to it "
            "and casel's state is hidden, but it has your network, your keys and your other files"
        )
    return (
        "the agent works in a private clone, but nothing confines it: without bubblewrap it can "
        "reach all that you can, your checkout and casel's state included"
    )


def attempt(run: Run, task: str) -> Answer:
    """Run the agent once. Its reply is a patch, and the claim that the milestone is complete."""
    state, limits = run.state, run.settings.run
    if state.work.attempts >= limits.max_attempts:
        used = f"the agent has had {count(state.work.attempts, 'attempt')} at {run.milestone}"
        raise budget.spent("max_attempts", used)
    rollback.take_stock(run)
    clone, number = Clone(run), state.work.attempts + 1
    clone.prepare()
    state.agent_confinement = confinement()
    run.doing(f"founder: attempt {number} of {limits.max_attempts} by the agent")
    result = _launch(run, clone, task, number)
    if result.timed_out:
        raise budget.out_of_time(limits)
    patch, output = clone.patch(), cut_middle(result.stdout + result.stderr, 20_000)
    said = one_line(output.strip().rpartition("\n")[2], 200)
    if result.exit_code in _NOT_STARTED and not patch:
        raise Stopped("agent_error", f"the agent did not start (status {result.exit_code}): {said}")
    state.work.attempts = number
    state.agent_routed |= clone.was_routed()
    if len(patch) > MAX_PATCH_BYTES:
        problem = f"its changes were larger than the limit of {MAX_PATCH_BYTES:,} bytes"
        return Answer(problem=problem, output=output)
    files = [{"type": "patch", "diff": base64.b64encode(patch).decode()}] if patch else []
    note = f"attempt {number}: the agent exited with status {result.exit_code}"
    if result.exit_code and said:  # such as a bad key or a spent plan
        note += f": {said}"
    reply = {"note": note, "actions": [*files, {"type": "complete"}]}
    return Answer(text=json.dumps(reply), output=output)


class Clone:
    """The agent may do anything to the clone's `.git`, so casel never reads it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.shared = run.folder / "agent"  # all of casel's state that the agent sees
        self.root = self.shared / "clone"
        self.home = self.shared / "state"  # for casel's hook, where the agent has it
        self._env = {
            "GIT_DIR": git.own_folder(run.home.root),
            "GIT_WORK_TREE": str(self.root),
            "GIT_INDEX_FILE": str(run.folder / "agent.index"),
        }

    def prepare(self) -> None:
        """Show the run's files. An attempt that was cut off goes on from what it had done."""
        run, mark = self._run, self._run.folder / "agent.turn"
        turn = f"{run.state.usage.turns} {run.state.tree}"
        Path(self._env["GIT_INDEX_FILE"] + ".lock").unlink(missing_ok=True)
        if not self._is_there():
            self.discard()
            Path(self._env["GIT_INDEX_FILE"]).unlink(missing_ok=True)
            self.root.mkdir(parents=True)
        elif mark.exists() and mark.read_text() == turn:
            return
        remove_tree(str(self.root / ".git"))
        self._git("read-tree", "--reset", "-u", run.state.tree)
        root, source = str(self.root), git.common_folder(run.home.root)
        hashes = git.git(run.home.root, "rev-parse", "--show-object-format")
        git.git(root, "init", "-q", "--template=", f"--object-format={hashes}", "-b", "work")
        fetch = ("-q", "--no-tags", "--no-write-fetch-head", f"--depth={_HISTORY}")
        git.git(root, "fetch", *fetch, source, run.state.ref)
        git.git(root, "reset", "-q", run.checkout.head())
        dependencies.copy(run.home.root, root, run.settings, self._env)
        mark.write_text(turn)

    def patch(self) -> bytes:
        if not self._is_there():
            return b""
        # A nested repository without a commit is an error to git, and must not cost the rest.
        git.call(str(self.root), *_PLAIN, "add", "--all", "--ignore-errors", env=self._env)
        home, before, after = self._run.home.root, self._run.state.tree, self._git("write-tree")
        listed = git.records(home, "diff-tree", "-r", "-z", before, after)
        nested = [
            p for info, p in zip(listed[::2], listed[1::2], strict=True) if "160000 " in info[:15]
        ]
        left_out = [f":(exclude,glob){pattern}" for pattern in _LITTER]
        left_out += [f":(exclude,literal){path}" for path in nested]
        return git.raw(home, "diff-tree", "-r", "-p", "--binary", before, after, "--", *left_out)

    def discard(self) -> None:
        remove_tree(str(self.root))

    def was_routed(self) -> bool:
        return any(
            event.kind == "action"
            for folder in self.home.glob("workspaces/*")
            for event in Journal(str(folder)).events()
        )

    def _is_there(self) -> bool:
        return self.root.is_dir() and not self.root.is_symlink()

    def _git(self, *arguments: str) -> str:
        return git.git(str(self.root), *_PLAIN, *arguments, env=self._env)


def _launch(run: Run, clone: Clone, task: str, number: int) -> Result:
    root = str(clone.root)
    env = {name: value for name, value in os.environ.items() if name not in _NAMES_A_REPOSITORY}
    env |= {
        "CASEL_AGENT": "1",
        "CASEL_ATTEMPT": str(number),
        "CASEL_HOME": str(clone.home),
        "GIT_CEILING_DIRECTORIES": str(clone.shared),
        "PWD": root,
        **dependencies.activation(run.home.root, root),
    }
    argv = ("bash", "-c", run.state.source.agent)
    command = Command(
        (*_walls(run, clone), *argv) if _has_bubblewrap() else argv,
        root,
        timeout=budget.seconds_left(run.state.usage, run.settings.run),
        stdin=lambda: iter([task.encode(errors="replace")]),
    )
    child = process.start(command.argv, root, env, command)
    with process.if_casel_dies("kill", "-9", f"-{child.pid}"):
        return process.finish(child, command, lambda: process.kill_session(child.pid), False)


def _walls(run: Run, clone: Clone) -> list[str]:
    options = [*_BUBBLEWRAP, "--die-with-parent"]
    for folder in (run.home.root, git.common_folder(run.home.root)):
        options += ["--ro-bind", folder, folder]
    shared = str(clone.shared)
    return [*options, "--tmpfs", state_home(), "--bind", shared, shared, "--chdir", str(clone.root)]
