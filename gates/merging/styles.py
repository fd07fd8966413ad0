"""Put a branch on top of a commit: merged, squashed or rebased. No ref is moved.

The same input gives the same commits, so a second try finds its stored verdicts.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from casel.gates.merging import signing, squashed
from casel.gates.verdicts.plain_text import listing
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.objects import StoredCommit
from casel.sandboxes.git.repository import Repository

Style = Literal["merge", "squash", "rebase"]


class Placed(NamedTuple):
    result: str = ""  # nothing, if the branch cannot be placed or adds nothing
    made: tuple[str, ...] = ()  # the commits that casel made, oldest first
    reason: str = ""  # why there is no result
    is_contained: bool = False


def place(root: str, onto: str, branch: str, commit: str, into: str, style: Style) -> Placed:
    repository = Repository(root)
    history, objects = repository.history, repository.objects
    if not (fork := history.merge_base(onto, commit)):
        if history.is_shallow():
            raise UsageError("this shallow clone lacks the merge base: run `git fetch --unshallow`")
        return Placed(reason="it shares no history with the target")
    if fork == commit:
        return Placed(reason="nothing to merge", is_contained=True)
    part = squashed.part_in(repository, onto, commit, fork)
    if part and part.commit == commit:
        return Placed(reason=f"it was already merged, as {part.holder[:10]}", is_contained=True)
    known, ours = [onto], onto
    if part:  # merge as if the target descended from the part that it holds
        known.append(part.commit)
        ours = objects.commit(objects.tree_of(onto), known, "", time=1)
    merged = objects.merge(ours, commit)
    if not merged.is_clean:
        return Placed(reason=f"it conflicts in {listing(merged.conflicts)}")
    if merged.tree == objects.tree_of(onto):
        return Placed(reason="it changes no file of the target", is_contained=True)
    if style == "merge":
        message = f"Merge branch '{branch}' into {into}"
        return _merge_commit(repository, onto, commit, merged.tree, message)
    commits = [objects.read_commit(name) for name in history.oldest_first(commit, known)]
    plain = [stored for stored in commits if len(stored.parents) < 2]
    time = history.latest_time(onto, commit)
    if style == "squash":
        plain = plain or commits
        made = objects.commit(merged.tree, [onto], _summary(plain), time, plain[0].author)
        return Placed(made, (made,))
    lacks_signatures = signing.is_required(root) and history.unsigned(commit, since=onto)
    if fork == onto and plain == commits and not lacks_signatures:
        return Placed(commit)
    return _rebased(repository, onto, plain, merged.tree, time)


def keep(root: str, onto: str, branch: str, commit: str) -> Placed:
    """For the target's own unpushed commits, which must stay in its history as they are."""
    repository = Repository(root)
    if not repository.history.merge_base(onto, commit):
        return Placed(reason="it shares no history with the remote's branch")
    merged = repository.objects.merge(onto, commit)
    if not merged.is_clean:
        return Placed(reason=f"its unpushed commits conflict in {listing(merged.conflicts)}")
    return _merge_commit(repository, onto, commit, merged.tree, f"Merge branch '{branch}'")


def _merge_commit(
    repository: Repository, onto: str, commit: str, tree: str, message: str
) -> Placed:
    """Or a fast-forward, where the branch is simply ahead."""
    if repository.history.is_ancestor(onto, commit):
        return Placed(commit)
    time = repository.history.latest_time(onto, commit)
    made = repository.objects.commit(tree, [onto, commit], message, time)
    return Placed(made, (made,))


def _summary(commits: Sequence[StoredCommit]) -> str:
    """The first commit's message, then the others', and a credit for each other author."""
    first, *others = commits
    parts = [first.message.strip(), *(f"* {other.message.strip()}" for other in others)]
    # git reads trailers only in the last paragraph, so the earlier ones are repeated there.
    lines = (line.partition(":") for stored in commits for line in stored.message.split("\n"))
    named = [value.strip() for key, _, value in lines if key.lower() == "co-authored-by"]
    people = dict.fromkeys([*(other.author.signature for other in others), *named])
    people.pop(first.author.signature, None)
    if others and people:
        parts.append("\n".join(f"Co-authored-by: {person}" for person in people))
    return "\n\n".join(parts)


def _rebased(
    repository: Repository, onto: str, commits: Sequence[StoredCommit], wanted: str, time: int
) -> Placed:
    objects, made = repository.objects, list[str]()
    tip, tree = onto, objects.tree_of(onto)
    for stored in commits:
        before = objects.write_empty_tree()
        if stored.parents:
            before = objects.tree_of(stored.parents[0])
        picked = objects.merge_trees(before, tree, stored.tree)
        if not picked.is_clean:
            where = f"its commit {stored.id[:10]} conflicts in {listing(picked.conflicts)}"
            return Placed(reason=f"{where}, though the branch as a whole merges: try --squash")
        if picked.tree != tree or before == stored.tree:  # else the target has it already
            tree = picked.tree
            tip = objects.commit(tree, [tip], stored.message, time, stored.author)
            made.append(tip)
    if tree != wanted:
        paths = listing([difference.path for difference in objects.differences(tree, wanted)])
        return Placed(
            reason=f"a rebase would not give {paths} as a merge does, as when a merge commit "
            "has edits of its own: try --squash"
        )
    return Placed(tip, tuple(made))
