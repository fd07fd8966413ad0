"""A run's replies as a script that `--script` replays.

A script must work in a clone that lacks the run's trees, so it holds an external agent's files
as a patch.
"""

import base64
import binascii
import json

from casel.agents.models import replies
from casel.agents.runs import store
from casel.agents.runs.run import Run
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository


def append(run: Run, role: str, reply: replies.Line) -> None:
    """The new line replaces whatever a kill left of it."""
    actions = [_portable(run.repo, action).model_dump() for action in reply.actions]
    last = {"last": True} if reply.last else {}
    line = json.dumps({"role": role, "note": reply.note, "actions": actions, **last}) + "\n"
    with open(run.folder / store.RECORDING, "ab") as file:
        file.truncate(run.state.recorded_bytes)
        file.write(line.encode())


def _portable(repo: Repository, action: replies.Proposal) -> replies.Proposal:
    if not isinstance(action, replies.Files) or not repo.objects.exists(action.tree):
        return action
    diff = repo.objects.binary_patch(action.base, action.tree)
    return replies.Patch(type="patch", diff=base64.b64encode(diff).decode())


def apply_patch(repo: Repository, tree: str, patch: replies.Patch) -> str:
    """The tree with the patch applied. Raises GitError if it does not fit."""
    try:
        diff = base64.b64decode(patch.diff, validate=True)
    except binascii.Error:
        raise UsageError("the script's patch is not base64") from None
    with repo.with_scratch_index(tree) as scratch:
        scratch.index.apply(diff)
        return scratch.index.write_tree()
