"""Copy files from a git tree into the run's workspace, as an action of the pipeline."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

from casel.agents.models import replies
from casel.agents.runs import checkout, recording
from casel.agents.runs.run import Run
from casel.agents.runs.tools import Result, result_of
from casel.agents.team.roles import Permit, Role
from casel.gates.verdicts.plain_text import listing
from casel.harness.actions import Action, Outcome
from casel.sandboxes.errors import CaselError, FailedError
from casel.sandboxes.files import look
from casel.sandboxes.git.repository import Repository

_TYPE_AND_EXECUTABLE = 0o170100
_RESULT_CHARACTERS = 1000


def import_agent_files(run: Run, role: Role, files: replies.AgentFiles, name: str) -> Result:
    """A file that the role may not write is refused alone, and the others are still imported."""
    permit = run.permit(role)
    action = Action("import", content="take the agent's files", id=name)
    if run.ws.outcome(name):
        # Resumed: the changes may be in the workspace already.
        return result_of(action, run.execute(action, role, permit, None), _RESULT_CHARACTERS)
    before = run.checkout.files()
    try:
        after = _combined(run, before, files)
    except CaselError as error:
        reason = f"they do not fit the files as they are now ({error})"
        run.log("proposal", action.summary, role.name, "rejected", reason)
        return Result(f"Your changes were not taken: {reason}", "the changes were not taken")
    paths = run.changed_paths(before, after)
    refused = [path for path in paths if permit(action, [path])]
    refusal = action._replace(id=run.id_for(name), content=f"take {listing(refused)}")
    texts, halt = [], ""
    for step, selected in ((refusal, refused), (action, sorted(set(paths) - set(refused)))):
        if selected:
            outcome = import_paths(run, role, permit, step, after, selected)
            text, halt = result_of(step, outcome, _RESULT_CHARACTERS)
            texts.append(text)
    return Result("\n".join(texts), halt)


def _combined(run: Run, tree: str, files: replies.AgentFiles) -> str:
    """`tree` with the agent's changes. A person may have edited it while the agent worked."""
    if isinstance(files, replies.Patch):
        return recording.apply_patch(run.repo, tree, files)
    objects = run.repo.objects
    if files.base == tree:
        return objects.tree_of(files.tree)
    base = objects.commit(files.base, [], "base")
    merged = objects.merge(*(objects.commit(side, [base], "side") for side in (tree, files.tree)))
    if not merged.is_clean:
        raise FailedError(f"someone else has changed {listing(merged.conflicts)}")
    return merged.tree


def import_paths(
    run: Run, role: Role, permit: Permit, action: Action, tree: str, paths: Sequence[str]
) -> Outcome:
    """Make `paths` what they are in `tree`."""
    source = run.folder / "import"
    checkout.export(Repository(run.ws.root), tree, paths, source)
    _copy_modes(run.ws.root, source)
    return run.execute(action._replace(source=str(source), paths=tuple(paths)), role, permit, None)


def _copy_modes(root: str, source: Path) -> None:
    """Of a mode, git knows only whether it is executable. A private file must stay private."""
    for folder, _, names in os.walk(source):
        for file in (Path(folder, name) for name in names):
            old, new = look(os.path.join(root, file.relative_to(source))), file.lstat().st_mode
            if old and stat.S_ISREG(new) and not (old.st_mode ^ new) & _TYPE_AND_EXECUTABLE:
                file.chmod(stat.S_IMODE(old.st_mode))
