"""The pre-push hook: a branch leaves only if it passes the gate, and its verdict goes along."""

import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from casel.gates import trees
from casel.gates.merging import verify
from casel.gates.verdicts import notes
from casel.gates.verdicts.verdict import Verdict
from casel.harness.workspace import Workspace
from casel.sandboxes import git
from casel.sandboxes.errors import FailedError, UsageError
from casel.sandboxes.git.repository import Repository

_HEAD = "#!/bin/sh\n# Written by `casel verify --install-hook`. Delete this file to turn it off.\n"


def install(root: str) -> Path:
    """Write the hook, unless the user has one, and let `git fetch` bring the notes."""
    for remote in Repository(root).remotes.names():
        notes.follow(root, remote)
    advice = 'add this line to your own pre-push hook: casel verify --pre-push "$1" || exit'
    if Repository(root).config.values("core.hooksPath"):
        raise FailedError(f"core.hooksPath is set, so casel wrote no hook; {advice}")
    hook = Path(git.common_folder(root), "hooks", "pre-push")
    if os.path.lexists(hook) and not _is_ours(hook):
        raise FailedError(f"{hook} exists and was left alone; {advice}")
    hook.parent.mkdir(exist_ok=True)
    python = shlex.quote(sys.executable)
    hook.write_text(f'{_HEAD}exec {python} -P -m casel.cli verify --pre-push="$1"\n')
    hook.chmod(0o755)
    return hook


def _is_ours(hook: Path) -> bool:
    content = hook.read_bytes() if hook.is_file() else b""
    return content.startswith(_HEAD.encode()) and len(content.splitlines()) == 3


def judge(ws: Workspace, remote: str, updates: Iterable[str]) -> Iterator[tuple[str, Verdict]]:
    """The verdict on each pushed branch that no note vouches for. `updates` are git's lines."""
    for update in filter(str.strip, updates):
        if len(fields := update.rsplit(maxsplit=3)) != 4:
            raise UsageError("--pre-push reads the lines that git gives to a pre-push hook")
        _, commit, ref, _ = fields
        if not ref.startswith("refs/heads/") or not commit.strip("0"):
            continue
        trusted = _published_default(ws.root, remote)
        branch = ref.removeprefix("refs/heads/")
        is_default = trusted == f"refs/remotes/{remote}/{branch}"
        steps: Iterable[str] = [commit]
        if is_default:
            steps = _steps_back(ws.root, commit, trusted)
        if any(verify.by_notes(ws.root, step, [trusted]).verified for step in steps):
            continue
        base = trees.resolve_base(ws.root, trusted, commit)
        yield branch, verify.by_gate(ws, commit, base, fresh=False)


def _steps_back(root: str, commit: str, published: str) -> Iterator[str]:
    """The commit, the unpublished bases that it passed against, and theirs, as merges left them."""
    steps = [commit]
    for step in steps:
        yield step
        earlier = Repository(root).history.between(published, step)
        passed = notes.read(root, Repository(root).objects.tree_of(step))
        bases = {note.base for note in passed if note.when == "merge"}
        steps += sorted(bases.intersection(earlier).difference(steps))


def _published_default(root: str, remote: str) -> str:
    """Commits on the local default branch must not serve as their own base."""
    refs = verify.trusted_branches(root, None)
    name = refs[0].removeprefix("refs/heads/").removeprefix("refs/remotes/origin/")
    theirs = f"refs/remotes/{remote}/{name}"
    return theirs if Repository(root).refs.id(theirs) else refs[-1]
