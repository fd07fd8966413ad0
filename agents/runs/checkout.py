"""A run's own ref, commits and worktree. Each step can be cut off and done again."""

from collections.abc import Iterable
from pathlib import Path

from casel.agents.runs import dependencies, store, submodules
from casel.agents.state import RunState
from casel.gates import trees
from casel.gates.verdicts.plain_text import listing
from casel.harness.journal.paths import is_tool_cache
from casel.harness.settings import Settings
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import FailedError
from casel.sandboxes.files import remove_tree
from casel.sandboxes.git.folders import common_folder
from casel.sandboxes.git.repository import Repository


class Checkout:
    def __init__(self, project: Workspace, state: RunState) -> None:
        self._project, self._state = project.root, state
        self._repo = Repository(project.root)
        self._worktree = store.folder(project.state, state.id) / f"casel-{state.id}"
        self._ready = self._worktree.with_name("ready")
        self._admin = Path(common_folder(project.root), "worktrees", self._worktree.name)

    @property
    def work_root(self) -> str:
        if self._state.in_place:
            return self._project
        return str(self._worktree)

    @property
    def root(self) -> str:
        """Once no work is left, the worktree is gone, and the user's checkout is used."""
        if self._state.remaining or self._state.held:
            return self.work_root
        return self._project

    @property
    def exists(self) -> bool:
        return self._ready.exists() and self._worktree.is_dir()

    def files(self) -> str:
        """The tree of the run's files, less tools' caches, which a new project may not ignore."""
        tree, tip = trees.working_tree(self.work_root), self._state.tip
        caches = {
            change.path: change.old
            for change in self._repo.objects.differences(tip, tree)
            if is_tool_cache(change.path)
        }
        return self._repo.edited_tree(tree, caches) if caches else tree

    def prepare(self, settings: Settings) -> None:
        # Only this run's git calls take these locks, and the run's own lock is held.
        Path(common_folder(self._project), f"{self._state.ref}.lock").unlink(missing_ok=True)
        for name in ("index.lock", "HEAD.lock"):
            (self._admin / name).unlink(missing_ok=True)
        self.advance()
        if self.root != self._project and not self.exists:
            base = self._state.built_on
            if not (base and self._repo.objects.exists(base)):
                base = self._state.tip
            self._create(self._with_later_commits(self._state.tree, base), settings)

    def receive(self, head: str, files: str, old: RunState | None, settings: Settings) -> None:
        """Restore the run from an archive. `old` is its state in this clone, if it has one."""
        here = self.head()
        if old and not old.turn and self.exists and self.files() != old.tree:
            raise FailedError(f"{self.work_root} has changes that the archived run would replace")
        self._free_branch()
        if not here or self._repo.history.is_ancestor(here, head):
            self._repo.refs.update(self._state.ref, head, old=here, reason="casel run")
        if self.root != self._project:
            if here and self._repo.history.is_ancestor(head, here):
                files = self._with_later_commits(files, head)
            self._create(files, settings)

    def _with_later_commits(self, files: str, base: str) -> str:
        """Without what a person has committed since `base`, the next commit would take it back."""
        if (head := self.head()) == base:
            return files
        merged, branch = self._repo.objects.merge_trees(base, files, head), self._state.branch
        if not merged.is_clean:
            raise FailedError(
                f"the commits that were added to {branch} conflict with the run's unfinished work "
                f"in {listing(merged.conflicts)}. To go on without them, and merge them later: "
                f"`git branch {branch}-mine {branch} && git branch -f {branch} {base[:12]}`"
            )
        return merged.tree

    def _create(self, files: str, settings: Settings) -> None:
        self._free_branch()
        self._repo.worktrees.add_empty(self.root, self._state.branch)
        # git hands a sparse checkout's patterns on, and would then refuse files outside them.
        (self._admin / "info/sparse-checkout").unlink(missing_ok=True)
        worktree = Repository(self.root)
        worktree.index.check_out(files)
        worktree.index.read_tree("HEAD")
        submodules.check_out(self._project, files, self.root)
        dependencies.copy(self._project, worktree, settings)
        self._ready.touch()

    def _free_branch(self) -> None:
        self.discard()
        if any(each.branch == self._state.ref for each in self._repo.worktrees.all()):
            raise FailedError(f"{self._state.branch} is checked out: switch to another branch")

    def head(self) -> str:
        """The run's last commit, or one that a person has added to its branch."""
        return self._repo.refs.commit(self._state.ref)

    def advance(self) -> None:
        """Bring the ref up to the last milestone. The state is saved before the ref moves."""
        head, tip, ref = self.head(), self._state.tip, self._state.ref
        if head and self._repo.history.is_ancestor(tip, head):
            return
        if head and not self._repo.history.is_ancestor(head, tip):
            raise FailedError(f"{ref} has left the run's last commit, {tip[:12]}: move it back")
        if self.exists:
            Repository(self._worktree).index.read_tree(tip)
        self._repo.refs.update(ref, tip, old=head, reason="casel run")

    def finish(self) -> None:
        """Free the branch for the user, unless the worktree holds something that it does not."""
        if not self.exists or self.files() == self._repo.objects.tree_of(self._state.ref):
            self.discard()

    def discard(self) -> None:
        self._ready.unlink(missing_ok=True)
        remove_tree(str(self._worktree))
        remove_tree(str(self._admin))


def with_paths(repo: Repository, tree: str, source: str, paths: Iterable[str]) -> str:
    """`tree`, with `paths` as they are in the tree `source`."""
    entries = {change.path: change.new for change in repo.objects.differences(tree, source)}
    return repo.edited_tree(tree, {path: entries[path] for path in paths if path in entries})


def export(repo: Repository, tree: str, paths: Iterable[str], folder: Path) -> None:
    """Make `folder` hold those of `paths` that the tree has, and nothing else."""
    remove_tree(str(folder))
    folder.mkdir()
    with repo.with_scratch_index(tree) as scratch:
        scratch.index.export(scratch.index.paths().intersection(paths), str(folder))
