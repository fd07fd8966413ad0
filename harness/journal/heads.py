"""Where a linked worktree's HEAD was at its last action. Git forgets that with the worktree."""

import os
from contextlib import suppress
from typing import NamedTuple

from casel.harness.journal.marker import linked_at
from casel.harness.journal.timeline import Journal
from casel.sandboxes.git.folders import common_folder, own_folder
from casel.sandboxes.git.refs import head


class Head(NamedTuple):
    branch: str = ""  # as `refs/heads/NAME`; empty where it was detached, or is not known
    commit: str = ""


def note(journal: Journal, root: str) -> None:
    """Reads files only. Of a branch that has no file of its own, the commit is not learned."""
    if not linked_at(root):
        return
    with suppress(OSError):
        if os.path.isdir(f"{own_folder(root)}/reftable") and last(journal, root).branch:
            return  # there, HEAD costs a call of git
        name, before = head(root), last(journal, root)
        now = Head(commit=name)
        if name.startswith("refs/"):
            now = before if name == before.branch else Head(name)
            with suppress(OSError), open(f"{common_folder(root)}/{name}", errors="replace") as file:
                now = Head(name, file.read().strip())
        if name and now != before:
            journal.learn("worktree", {(root, "HEAD"): os.fsencode(" ".join(now)).hex()})


def last(journal: Journal, root: str) -> Head:
    stored = journal.fact("worktree", root, "HEAD") or ""
    branch, _, commit = os.fsdecode(bytes.fromhex(stored)).partition(" ")
    return Head(branch, commit if commit.isalnum() else "")
