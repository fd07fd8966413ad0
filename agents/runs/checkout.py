"""A run's own ref, commits and worktree. Each step can be cut off and done again."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from casel.agents.runs import dependencies, store
from casel.agents.state import RunState
from casel.gates import trees
from casel.harness.journal.paths import is_tool_cache
from casel.harness.settings import Settings
from casel.harness.workspace import Workspace
from casel.sandboxes import git
from casel.sandboxes.errors import FailedError
from casel.sandboxes.files import remove_tree


class Checkout:
    def __init__(self, home: Workspace, state: RunState) -> None:
        self._home, self._state = home.root, state
        self._worktree = store.folder(home.state, state.id) / f"casel-{state.id}"
        self._ready = self._worktree.with_name("ready")
        self._admin = Path(git.common_folder(home.root), "worktrees", self._worktree.name)

    @property
    def work_root(self) -> str:
        return self._home if self._state.in_place else str(self._worktree)

    @property
    def root(self) -> str:
        """Once no work is left, the worktree is gone, and the user's checkout stands in."""
        return self.work_root if self._state.remaining else self._home

    @property
    def exists(self) -> bool:
        return self._ready.exists() and self._worktree.is_dir()

    def files(self) -> str:
        """Their tree, without the caches of tools, which a young project may not ignore yet."""
        tree, tip = trees.working_tree(self.work_root), self._state.tip
        caches = list(filter(is_tool_cache, trees.changed_paths(self._home, tip, tree)))
        return with_paths(self._home, tree, tip, caches) if caches else tree

    def prepare(self, settings: Settings) -> None:
        # Only this run's git calls take these locks, and the run's own lock is held.
        Path(git.common_folder(self._home), f"{self._state.ref}.lock").unlink(missing_ok=True)
        for name in ("index.lock", "HEAD.lock"):
            (self._admin / name).unlink(missing_ok=True)
        self.advance()
        if self.root != self._home and not self.exists:
            self._create(self._state.tree, settings)

    def receive(self, head: str, files: str, old: RunState | None, settings: Settings) -> None:
        """Become what the run was in another clone. `old` is how it was left in this one."""
        here = self.head()
        if old and not old.turn and self.exists and self.files() != old.tree:
            raise FailedError(f"{self.work_root} has changes that the carried run would replace")
        self._free_branch()
        if not here or trees.is_ancestor(self._home, here, head):
            git.git(self._home, "update-ref", "-m", "casel run", self._state.ref, head, here)
        if self._state.remaining:
            self._create(files, settings)

    def _create(self, files: str, settings: Settings) -> None:
        self._free_branch()
        git.git(self._home, "worktree", "add", "--no-checkout", self.root, self._state.branch)
        # git hands a sparse checkout's patterns on, and would then refuse files outside them.
        (self._admin / "info/sparse-checkout").unlink(missing_ok=True)
        git.git(self.root, "read-tree", "--reset", "-u", files)
        git.git(self.root, "read-tree", "--reset", "HEAD")
        dependencies.copy(self._home, self.root, settings)
        self._ready.touch()

    def _free_branch(self) -> None:
        self.discard()
        worktrees = git.git(self._home, "worktree", "list", "--porcelain").splitlines()
        if f"branch {self._state.ref}" in worktrees:
            raise FailedError(f"{self._state.branch} is checked out: switch to another branch")

    def head(self) -> str:
        """The run's last commit, or one that a person has added to its branch."""
        return resolve(self._home, self._state.ref)

    def advance(self) -> None:
        """Bring the ref up to the last milestone. The state is saved first, and leads."""
        head, tip, ref = self.head(), self._state.tip, self._state.ref
        if head and trees.is_ancestor(self._home, tip, head):
            return
        if head and not trees.is_ancestor(self._home, head, tip):
            raise FailedError(f"{ref} has left the run's last commit, {tip[:12]}: move it back")
        if self.exists:
            git.git(str(self._worktree), "read-tree", "--reset", tip)
        git.git(self._home, "update-ref", "-m", "casel run", ref, tip, head)

    def finish(self) -> None:
        """Free the branch for the user, unless the worktree holds something that it does not."""
        if not self.exists or self.files() == trees.tree_of(self._home, self._state.ref):
            self.discard()

    def discard(self) -> None:
        self._ready.unlink(missing_ok=True)
        remove_tree(str(self._worktree))
        remove_tree(str(self._admin))


def resolve(root: str, name: str) -> str:
    """The commit, or nothing."""
    found = git.call(root, "rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")
    return found.stdout.decode().strip()


def commit(root: str, tree: str, parent: str, message: str) -> str:
    parents = ["-p", parent] if parent else []
    text = message.replace("\0", "").encode(errors="replace")
    return git.git(root, "commit-tree", tree, *parents, data=text)


@contextmanager
def index_of(root: str, tree: str) -> Iterator[Mapping[str, str]]:
    """The environment for git commands that work on a scratch index, which starts as `tree`."""
    with tempfile.TemporaryDirectory(prefix="casel-index-") as scratch:
        env = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}
        git.git(root, "read-tree", tree or "--empty", env=env)
        yield env


def with_paths(root: str, tree: str, source: str, paths: Iterable[str]) -> str:
    """`tree`, with `paths` as they are in the tree `source`."""
    with index_of(root, tree) as env:
        options = ("-q", source, "--pathspec-from-file=-", "--pathspec-file-nul")
        git.git(root, "--literal-pathspecs", "reset", *options, data=_names(paths), env=env)
        return git.git(root, "write-tree", env=env)


def _names(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def export(root: str, tree: str, paths: Iterable[str], folder: Path) -> None:
    """Make `folder` hold those of `paths` that the tree has, and nothing else."""
    remove_tree(str(folder))
    folder.mkdir()
    with index_of(root, tree) as env:
        there = set(git.records(root, "ls-files", "-z", env=env)).intersection(paths)
        options = ("-z", "--stdin", f"--prefix={folder}/")
        git.git(root, "checkout-index", *options, data=_names(there), env=env)
