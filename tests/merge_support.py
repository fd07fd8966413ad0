"""Branches to merge, and a merge in this process."""

from casel.gates.merging import verify
from casel.gates.merging.merge import merge
from casel.harness.workspace import Workspace
from support import probed, sh


def branch(project, name, change, message="work", on="main"):
    commit = f"git add -A; git commit -qm '{message}'"
    sh(project, f"git switch -qc {name} {on}; {change}; {commit}; git switch -q main")


def tip(project, name="main"):
    return sh(project, f"git rev-parse {name}").strip()


def merged(project, *branches, approve=True, **options):
    confirm = approve if callable(approve) else lambda _: approve
    ws = Workspace.open(probed(project))
    return merge(ws, "main", branches, confirm, lambda _: None, **options)


def statuses(done):
    return " ".join(entry.status for entry in done.queue.entries)


def is_verified(project):
    return verify.by_notes(str(project), tip(project), ["main"]).verified


def with_remote(project):
    """A bare `origin`, and somebody else's clone of it."""
    sh(project, "git clone -q --bare . ../origin.git; git remote add origin ../origin.git")
    sh(project, "git push -qu origin main; git clone -q ../origin.git ../theirs")
    return project.with_name("origin.git"), project.with_name("theirs")
