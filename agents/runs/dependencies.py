"""Give a fresh checkout its own copy of the ignored files that the project's commands need."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from casel.gates.checks.inputs import ExternalInputs, site_packages
from casel.harness.settings import Settings
from casel.sandboxes.files import is_within, remove_tree
from casel.sandboxes.git.repository import Repository


def copy(project: str, checkout: Repository, settings: Settings) -> None:
    target = checkout.folder
    # The gate's `setup` serves only the gate: an agent's commands need the packages all the same.
    rules = settings._replace(gate=settings.gate._replace(setup=""))
    inputs = ExternalInputs(project, rules, "", on_host=True)
    draft = Path(target).with_name("dependency.draft")  # so that a kill leaves no half copy
    for path, source in {**inputs.dependencies, **inputs.extra_files}.items():
        new = Path(target, path)
        if os.path.lexists(new) or not is_within(os.path.realpath(new), os.path.realpath(target)):
            continue
        remove_tree(str(draft))
        if os.path.isdir(source):
            shutil.copytree(source, draft, symlinks=True)
        else:
            shutil.copy(source, draft)
        if (draft / "pyvenv.cfg").exists():
            _relocate(draft, {source: str(new), **dict.fromkeys(inputs.dependency_sources, target)})
        new.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(new)
        # The line that ignores it may be uncommitted, and then a secret would be committed.
        if checkout.index.untracked(path):
            remove_tree(str(new))


def activation(project: str, target: str) -> dict[str, str]:
    """Where the user has activated the project's virtual environment, its copy takes over."""
    active = os.environ.get("VIRTUAL_ENV", "")
    real = os.path.realpath(active)
    own = os.path.join(target, os.path.relpath(real, project))
    if not active or project == target or not is_within(real, project) or not os.path.isdir(own):
        return {}
    return {"VIRTUAL_ENV": own, "PATH": os.pathsep.join([f"{own}/bin", *os.get_exec_path()])}


def _relocate(environment: Path, moves: Mapping[str, str]) -> None:
    """Scripts and editable installs hold their own path, and would run the user's checkout."""
    paths = {os.fsencode(old): os.fsencode(new) for old, new in moves.items()}
    choices = b"|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
    pattern = re.compile(b"(?:%b)(?=[/'\"\\n]|$)" % choices)
    files = list(environment.glob("bin/*"))
    for site in site_packages(environment):
        files += [*site.glob("*.pth"), *site.glob("_*editable*.py"), *site.glob("*.egg-link")]
    for file in files:
        if file.is_file() and not file.is_symlink() and b"\0" not in (text := file.read_bytes()):
            file.write_bytes(pattern.sub(lambda found: paths[found[0]], text))
