"""The target's counterpart on a remote: fetch it, compare with it, and push to it without force."""

from typing import NamedTuple

from casel.harness.text import count
from casel.sandboxes.errors import FailedError, UsageError
from casel.sandboxes.git.process import GitError
from casel.sandboxes.git.repository import Repository


class Upstream(NamedTuple):
    remote: str
    branch: str

    def __str__(self) -> str:
        return f"{self.remote}/{self.branch}"

    @property
    def ref(self) -> str:
        return f"refs/remotes/{self}"


def of(root: str, into: str) -> Upstream | None:
    """The branch of that name on the remote that `into` tracks, or on the only or usual one."""
    repository = Repository(root)
    remotes, tracked = repository.remotes.names(), repository.config.values(f"branch.{into}.remote")
    choices = [*tracked[-1:], "origin", *(remotes if len(remotes) == 1 else [])]
    return next((Upstream(name, into) for name in choices if name in remotes), None)


def required(root: str, into: str) -> Upstream:
    if found := of(root, into):
        return found
    raise UsageError(f"--push needs a remote for {into}: run `git push -u REMOTE {into}` once")


def lag(root: str, into: str, tip: str) -> str:
    """A warning if `tip` lacks commits that were fetched from the remote."""
    repository, upstream = Repository(root), of(root, into)
    theirs = repository.refs.id(upstream.ref) if upstream else ""
    if not theirs or not (missing := repository.history.oldest_first(theirs, [tip])):
        return ""
    return (
        f"{into} is {count(len(missing), 'commit')} behind {upstream}, which this merge was not "
        "tested with: pull first, or merge with --push"
    )


def fetch(root: str, upstream: Upstream) -> str:
    """The commit that the remote has now."""
    repository = Repository(root)
    try:
        repository.remotes.fetch(upstream.remote, f"+refs/heads/{upstream.branch}:{upstream.ref}")
    except GitError as error:
        raise FailedError(f"{upstream} cannot be fetched: {_cause(error)}") from None
    return repository.refs.id(upstream.ref)


def push(root: str, upstream: Upstream, old: str, new: str) -> bool:
    """False if the remote has moved on from `old`. git refuses all but a fast-forward."""
    repository = Repository(root)
    try:
        repository.remotes.push(upstream.remote, f"{new}:refs/heads/{upstream.branch}")
    except GitError as error:
        if (now := fetch(root, upstream)) == old:
            raise FailedError(f"the push to {upstream} failed: {_cause(error)}") from None
        return repository.history.is_ancestor(new, now)  # only the answer may have been lost
    return True


def _cause(error: GitError) -> str:
    lines = (line for line in error.cause.split("\n") if not line.startswith("hint:"))
    return " ".join(" ".join(lines).split())
