"""Which milestones an earlier run has closed, and a person has merged.

A merge or a rebase keeps each commit's trailer. A squash may keep no word of it, so it is found
by its content: from the run's branch, or from a note that outlives the branch.
"""

import hashlib
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from pydantic import BaseModel, Field, ValidationError

from casel.agents.state import RunState
from casel.gates.verdicts import notes
from casel.harness.settings.run import Milestone
from casel.sandboxes.git.repository import Repository

TRAILER = "Casel-Milestone"
_BRANCHES = ("refs/heads/casel/", "refs/remotes/*/casel/*")
_NOTED_PATHS = 20
_ID = r"^[0-9a-f]{40,64}$"


class Closing(BaseModel):
    """A note on a milestone's mark: the whole change of a run that closed it."""

    mark: str
    base: str = Field(pattern=_ID)
    commit: str = Field(pattern=_ID)
    patch: str
    paths: list[str]


class _Branch(NamedTuple):
    commit: str
    marks: Set[str]


def mark_of(milestone: Milestone) -> str:
    """The value of the trailer that tells a later run that this milestone is done.

    Users' commits hold it: hashing anything else here would reopen their closed milestones.
    """
    text = (milestone.id, milestone.goal, milestone.criteria, milestone.accept, milestone.evidence)
    return f"{milestone.id} {hashlib.sha256(ascii(text).encode()).hexdigest()[:12]}"


def marks_of(state: RunState) -> list[str]:
    """Of the milestones that the run's branch holds."""
    return [mark_of(each.milestone) for each in state.milestones if each.commit]


def note(repo: Repository, state: RunState, milestones: Sequence[Milestone]) -> None:
    """Safe to repeat. Only `milestones`, those of the rules, can be asked for again."""
    marks = set(marks_of(state)).intersection(map(mark_of, milestones))
    if not marks or state.in_place:
        return
    paths = [change.path for change in repo.objects.differences(state.base, state.tip)]
    patch = repo.history.patch_id(state.base, state.tip)
    for mark in sorted(marks):
        closing = Closing(
            mark=mark, base=state.base, commit=state.tip, patch=patch, paths=paths[:_NOTED_PATHS]
        )
        notes.add_line(repo.folder, repo.objects.write_blob(mark.encode()), closing.model_dump())


def still_open(repo: Repository, milestones: Sequence[Milestone], head: str) -> list[Milestone]:
    marks = set(map(mark_of, milestones))
    if head:
        marks -= _in_history(repo, head)
        for branch in _branches(repo, head):
            if marks & branch.marks and _was_squashed(repo, branch.commit, head):
                marks -= branch.marks
        marks = {m for m in marks if not any(_is_in(repo, c, head) for c in _closings(repo, m))}
    return [each for each in milestones if mark_of(each) in marks]


def _in_history(repo: Repository, tip: str, since: str = "") -> set[str]:
    commits = repo.history.with_trailer(TRAILER, tip, since)
    return {mark for commit in commits for mark in commit.trailers}


def _branches(repo: Repository, head: str) -> Iterator[_Branch]:
    """Each as it is, and as it was after each milestone: it may have been squashed then."""
    for tip in {ref.id for ref in repo.refs.all(*_BRANCHES, not_merged_into=head).values()}:
        marks: set[str] = set()
        for commit in reversed(repo.history.with_trailer(TRAILER, tip, head)):
            marks = marks.union(commit.trailers)
            yield _Branch(commit.short_id, marks)
        yield _Branch(tip, marks)


def _was_squashed(repo: Repository, commit: str, head: str) -> bool:
    """Whether one commit of `head` brought in all that `commit` has. Later ones may change it."""
    if not (fork := repo.history.merge_base(head, commit)):
        return False
    paths = [change.path for change in repo.objects.differences(fork, commit)]
    for squash in repo.history.changing_all(paths, fork, head):
        merged = repo.objects.merge(squash, commit)
        if merged.is_clean and merged.tree == repo.objects.tree_of(squash):
            return True
    return False


def _closings(repo: Repository, mark: str) -> Iterator[Closing]:
    for fields in notes.lines_on(repo.folder, repo.objects.write_blob(mark.encode())):
        try:
            closing = Closing.model_validate(fields)
        except ValidationError:
            continue
        if closing.mark == mark:
            yield closing


def _is_in(repo: Repository, closing: Closing, head: str) -> bool:
    if repo.objects.exists(closing.commit) and _was_squashed(repo, closing.commit, head):
        return True
    return repo.objects.exists(closing.base) and any(
        repo.history.patch_id(f"{squash}^", squash) == closing.patch
        for squash in repo.history.changing_all(closing.paths, closing.base, head)
    )
