"""Sign the commits that casel made, where git's settings ask for signed commits.

They are tested unsigned, so that a second try makes the same commits and no key is used before a
person has approved. The signed ones have the same trees.
"""

from collections.abc import Sequence

from casel.gates.verdicts import notes
from casel.sandboxes.errors import FailedError
from casel.sandboxes.git.process import GitError
from casel.sandboxes.git.repository import Repository


def is_required(root: str) -> bool:
    return Repository(root).config.is_on("commit.gpgSign")


def signed(root: str, commits: Sequence[str]) -> str:
    """The last of the signed copies. Each of the commits is a parent of the next."""
    repository = Repository(root)
    copies: dict[str, str] = {}
    for commit in commits:
        parents = [copies.get(parent, parent) for parent in repository.history.parents(commit)]
        try:
            copies[commit] = repository.objects.signed_copy(commit, parents)
        except GitError as error:
            cause = " ".join(error.cause.split())
            raise FailedError(
                f"commit.gpgSign is set, and a commit of the merge could not be signed: {cause}"
            ) from None
        # A verdict counts only if its base is in the target, where the copy will be.
        for note in notes.read(root, repository.objects.tree_of(commit)):
            if note.base in copies:
                notes.add(root, note._replace(base=copies[note.base]))
    return copies[commits[-1]]
