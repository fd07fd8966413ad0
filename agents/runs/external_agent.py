"""Any command-line agent as the founder. It works in a private clone, and only its files count."""

import json
import os
from pathlib import Path

from pathspec import GitIgnoreSpec

from casel.agents.runs import budget, confined_agent, dependencies, rollback, submodules
from casel.agents.runs.run import Run
from casel.agents.state import Answer, Source, Stopped
from casel.gates.verdicts.plain_text import listing
from casel.harness.home import OUTER_HOME, state_home
from casel.harness.journal.timeline import Journal
from casel.harness.text import count, cut_middle, one_line, without_colours
from casel.harness.workspace import Workspace
from casel.sandboxes.base import Command, Mount, Result
from casel.sandboxes.files import remove_tree
from casel.sandboxes.git.folders import common_folder
from casel.sandboxes.git.objects import SUBMODULE
from casel.sandboxes.git.repository import Repository
from casel.sandboxes.runners import bubblewrap, process
from casel.sandboxes.runners.secrets import REMOVED, is_secret

MAX_CHANGED_BYTES = 50_000_000
_HISTORY = 50
_ACCOUNT_CHARACTERS = 2000
_NOT_STARTED = (126, 127)
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "OLDPWD")
# What tests and agents generate, in a project that has not told git to ignore it.
_GENERATED = GitIgnoreSpec.from_lines(
    ["__pycache__/", "node_modules/", "/.aider.chat*", "/.aider.input*", "/.aider.tags*/"]
)


def confinement(ws: Workspace, source: Source) -> str:
    if source.confine:
        return confined_agent.describe(ws, source.agent)
    if bubblewrap.with_mounts(["true"], "/", []):
        return (
            "the agent works in a private clone; your checkout and repository are read-only to it "
            "and casel's state is hidden, but it has your network, your keys and your other files"
        )
    return (
        "the agent works in a private clone, but nothing confines it: without bubblewrap it can "
        "reach all that you can, your checkout and casel's state included"
    )


def attempt(run: Run, task: str) -> Answer:
    """Run the agent once. The reply holds its files, and asks to close the milestone."""
    state, limits = run.state, run.settings.run
    if state.work.attempts >= limits.max_attempts:
        used = f"the agent has had {count(state.work.attempts, 'attempt')} at {run.milestone}"
        raise budget.spent("max_attempts", used)
    rollback.snapshot(run)
    clone, number = Clone(run), state.work.attempts + 1
    clone.prepare()
    state.agent_confinement = confinement(
        run.project.at(run.project.root, run.settings), state.source
    )
    run.doing(f"founder: attempt {number} of {limits.max_attempts} by the agent")
    result = _launch(run, clone, task, number)
    run.observer.agent_output("stdout", b"")
    run.observer.agent_output("stderr", b"")
    if result.timed_out:
        raise budget.out_of_time(limits)
    tree, output = clone.tree(), cut_middle(result.stdout + result.stderr, 20_000)
    last_line = one_line(output.strip().rpartition("\n")[2], 200)
    if result.exit_code in _NOT_STARTED and tree == state.tree:
        cause = f"the agent did not start (status {result.exit_code}): {last_line}"
        raise Stopped("agent_error", cause)
    state.work.attempts = number
    state.agent_routed |= clone.was_routed()
    if len(run.repo.objects.binary_patch(state.tree, tree)) > MAX_CHANGED_BYTES:
        problem = f"its changes were larger than the limit of {MAX_CHANGED_BYTES:,} bytes"
        return Answer(problem=problem, output=output)
    actions = [{"type": "complete", "summary": _account(result)}]
    if tree != state.tree:
        actions.insert(0, {"type": "files", "base": state.tree, "tree": tree})
    note = f"attempt {number}: the agent exited with status {result.exit_code}"
    if result.exit_code and last_line:  # such as a bad key or a spent plan
        note += f": {last_line}"
    if edited := submodules.edited(run.project.root, state.tree, str(clone.root)):
        note += f". Its changes in submodules cannot be taken: {listing(edited)}"
        run.observer.notify(f"the agent's changes in submodules are left out: {listing(edited)}")
    return Answer(text=json.dumps({"note": note, "actions": actions}), output=output)


def _account(result: Result) -> str:
    """Agents end by saying what they did. It goes into a commit, so no key may be in it."""
    text = without_colours(result.stdout).strip()
    for name, value in os.environ.items():
        if len(value) >= 8 and is_secret(name, value):
            text = text.replace(value, REMOVED)
    if len(text) > _ACCOUNT_CHARACTERS:  # a log, of which only the end is the account
        text = text[-_ACCOUNT_CHARACTERS:].partition("\n\n")[2].strip()
    if result.exit_code or not text:
        return ""
    return f"The agent's last words:\n{text}"


class Clone:
    """The agent may do anything to the clone's `.git`, so casel never reads it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.shared = run.folder / "agent"  # all of casel's state that the agent sees
        self.root = self.shared / "clone"
        self.home = self.shared / "state"  # for casel's hook, where the agent has it
        self._index = run.folder / "agent.index"
        # The clone's files, seen through the user's repository.
        self._files = run.repo.with_files(self.root).with_index(self._index)

    def prepare(self) -> None:
        """Check out the run's files. An attempt that was cut off goes on from what it had done."""
        run, mark = self._run, self._run.folder / "agent.turn"
        turn = f"{run.state.usage.turns} {run.state.tree}"
        Path(f"{self._index}.lock").unlink(missing_ok=True)
        if not self._is_there():
            self.discard()
            self._index.unlink(missing_ok=True)
            self.root.mkdir(parents=True)
        elif mark.exists() and mark.read_text() == turn:
            return
        remove_tree(str(self.root / ".git"))
        self._files.index.check_out(run.state.tree)
        clone = Repository.create(self.root, "work", hash_name=run.repo.objects.hash_name())
        clone.remotes.fetch(common_folder(run.project.root), run.state.ref, depth=_HISTORY)
        clone.refs.update("HEAD", run.checkout.head())
        clone.index.read_tree("HEAD")
        clone.index.refresh()
        submodules.check_out(run.project.root, run.state.tree, str(self.root))
        dependencies.copy(run.project.root, self._files, run.settings)
        mark.write_text(turn)

    def tree(self) -> str:
        """The agent's files, without nested repositories and what tools generate."""
        repo, before = self._run.repo, self._run.state.tree
        if not self._is_there():
            return before
        self._files.index.add_readable()
        changes = {
            path: new
            for path, old, new in repo.objects.differences(before, self._files.index.write_tree())
            if not _GENERATED.match_file(path)
            and not any(entry and entry.mode == SUBMODULE for entry in (old, new))
        }
        return repo.edited_tree(before, changes)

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


def _launch(run: Run, clone: Clone, task: str, number: int) -> Result:
    root = str(clone.root)
    own = {
        "CASEL_AGENT": "1",
        "CASEL_ATTEMPT": str(number),
        "CASEL_HOME": str(clone.home),
        OUTER_HOME: f"unseen:{os.path.realpath(clone.home)}",  # no person reads that state
        "GIT_CEILING_DIRECTORIES": str(clone.shared),
        "PWD": root,
        **dependencies.activation(run.project.root, root),
    }
    command = Command(
        ("bash", "-c", run.state.source.agent),
        root,
        own,
        timeout=budget.seconds_left(run.state.usage, run.settings.run),
        stdin=lambda: iter([task.encode(errors="replace")]),
        listener=run.observer.agent_output,
    )
    if not run.state.source.confine:
        return _run_on_host(run, clone, command)
    result = confined_agent.run(run.project.at(root, run.settings), run.project.root, command)
    for note in result.notes:
        run.observer.notify(note)
    return result


def _run_on_host(run: Run, clone: Clone, command: Command) -> Result:
    env = {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}
    read_only = (run.project.root, common_folder(run.project.root))
    mounts = [
        *(Mount(folder, folder, "read") for folder in read_only),
        Mount(state_home(), state_home(), "hide"),
        Mount(str(clone.shared), str(clone.shared)),
    ]
    argv = bubblewrap.with_mounts(command.argv, command.cwd, mounts) or command.argv
    child = process.start(argv, command.cwd, {**env, **command.env}, command)
    with process.if_casel_dies("kill", "-9", f"-{child.pid}"):
        return process.finish(
            child, command, lambda: process.kill_session(child.pid), confined=False
        )
