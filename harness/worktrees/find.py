"""Find the journals of a repository's worktrees, those that were removed among them."""

import os
import resource
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from casel.harness import home
from casel.harness.journal import marker
from casel.harness.journal.marker import Marker
from casel.harness.journal.renames import has_journal, is_replaced
from casel.harness.journal.timeline import Journal
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import is_within, look
from casel.sandboxes.git.folders import checkouts, common_folder


class Worktree(NamedTuple):
    name: str  # no other of the repository has it
    workspace: Workspace  # of a removed one, only the journal may be used
    is_here: bool = False
    is_removed: bool = False

    @property
    def root(self) -> str:
        return self.workspace.root

    @property
    def journal(self) -> Journal:
        return self.workspace.journal


class Found(NamedTuple):
    worktrees: list[Worktree]  # this one, the others that exist, then the removed ones
    problems: list[str]  # with journals that cannot be read; they hide no other


def all_of(here: Workspace) -> Found:
    """Those of the repository's worktrees in which casel has been used."""
    found = Found([Worktree("", here, is_here=True)], [])
    common = _repository_of(here)
    listed = list(checkouts(common)) if common else []
    # Opening one follows a `git worktree move`, and sets an earlier worktree's journal aside.
    inodes = {each.workspace.inode for each in _markers().values() if each}
    for root in listed:
        if root == here.root or not _is_checkout_of(root, common):
            continue
        if has_journal(home.state_folder(root)) or os.stat(root).st_ino in inodes:
            _add(found, root, "")
    seen = {each.workspace.state for each in found.worktrees}
    for folder, root, exists in _journals_of(common, listed) if common else ():
        if folder not in seen and not (exists and root in listed):
            _add(found, root, "" if exists else folder)
    return found._replace(worktrees=_named(found.worktrees))


def removed_at(root: str) -> Worktree | None:
    """By its path alone, for one whose journal does not say which repository it belonged to."""
    folder = home.state_folder(root)
    if os.path.lexists(root) or not has_journal(folder):
        return None
    return Worktree(os.path.basename(root), Workspace(root, Journal(folder)), is_removed=True)


def waits_in(id: str) -> str:
    """The workspace, of any repository, in which this request waits; or nothing."""
    for folder, stored in _markers().items():
        with suppress(CaselError):
            journal = Journal(folder)
            if (request := journal.request(id)) and request.state == "waiting":
                return stored.workspace.path if stored else _root_in(journal)
    return ""


def _add(found: Found, root: str, removed_state: str) -> None:
    _allow_open_files(100 + 4 * len(found.worktrees))
    try:
        workspace = (
            Workspace(root, Journal(removed_state)) if removed_state else Workspace.open(root)
        )
        if workspace.journal.last_number() or workspace.journal.waiting():
            found.worktrees.append(Worktree("", workspace, is_removed=bool(removed_state)))
    except (CaselError, OSError) as error:
        found.problems.append(f"the worktree {root} is left out: {error}")


def _allow_open_files(number: int) -> None:
    """Each journal keeps three open, and a busy repository has had hundreds of worktrees."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < number:
        with suppress(ValueError):  # past the hard limit, the journals left out are named
            resource.setrlimit(resource.RLIMIT_NOFILE, (number, hard))


def _repository_of(workspace: Workspace) -> str:
    with suppress(OSError):
        if os.path.isdir(common := os.path.realpath(common_folder(workspace.root))):
            return common
    return ""


def _is_checkout_of(root: str, common: str) -> bool:
    with suppress(OSError):
        return os.path.realpath(common_folder(root)) == common
    return False


def _markers() -> dict[str, Marker | None]:
    """Of each state folder that has a journal. The first release wrote none."""
    parent = home.workspaces_folder()
    folders = [f"{parent}/{name}" for name in os.listdir(parent)] if os.path.isdir(parent) else []
    return {folder: marker.read(folder) for folder in sorted(folders) if has_journal(folder)}


def _journals_of(common: str, listed: list[str]) -> Iterator[tuple[str, str, bool]]:
    """The state folder and root of each, and whether that worktree still exists."""
    repository = marker.identify(common)
    for folder, stored in _markers().items():
        if stored and (theirs := stored.repository):
            if theirs.path == common or theirs.is_same_folder(repository):
                root = stored.workspace.path
                is_current = folder == home.state_folder(root) and os.path.isdir(root)
                yield folder, root, is_current and not is_replaced(folder, root)
            continue
        root = ""
        with suppress(CaselError):
            root = stored.workspace.path if stored else _root_in(Journal(folder))
        is_ours = root in listed or any(not stored and is_within(root, top) for top in listed)
        if root and is_ours and not look(root):
            yield folder, root, False


def _root_in(journal: Journal) -> str:
    """Its other roots are the checkouts of runs."""
    roots = (os.fsdecode(root) for (root,) in journal.database.rows("SELECT root FROM actions"))
    return next((root for root in roots if home.state_folder(root) == journal.folder), "")


def _named(worktrees: list[Worktree]) -> list[Worktree]:
    """By their folders' names. Where several share one, by more."""
    worktrees = sorted(worktrees, key=lambda each: (not each.is_here, each.is_removed, each.root))
    existing = Counter(os.path.basename(each.root) for each in worktrees if not each.is_removed)
    everyone = Counter(os.path.basename(each.root) for each in worktrees)
    named: dict[str, Worktree] = {}
    for each in worktrees:
        name = os.path.basename(each.root)
        if each.is_removed and everyone[name] > 1:
            began = next((event.time for event in each.journal.events()), 0)
            name += time.strftime("@%m%d-%H%M%S", time.localtime(began))
        elif existing[name] > 1:
            name = each.root
        while name in named:
            name += "+"
        named[name] = each._replace(name=name)
    return list(named.values())
