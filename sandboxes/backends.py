"""Choose a backend, and put it together from a view and a runner."""

import sys
from typing import TYPE_CHECKING, NamedTuple

from casel.sandboxes.base import Runner
from casel.sandboxes.errors import UsageError
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners.bubblewrap import Bubblewrap
from casel.sandboxes.runners.bubblewrap_probe import Abilities, abilities, remember_failure
from casel.sandboxes.runners.plain import Plain
from casel.sandboxes.runners.probe import Findings
from casel.sandboxes.views.base import Sandbox
from casel.sandboxes.views.overlay import Overlay

if TYPE_CHECKING:
    from casel.sandboxes.views.in_place import InPlace, Observer

BACKENDS = ("auto", "overlay", "docker", "worktree", "host")


class Choice(NamedTuple):
    backend: str = "auto"
    image: str = ""
    memory: str = "4g"
    processes: int = 1024
    cpus: float = 0.0


class Diagnosis(NamedTuple):
    bubblewrap: Abilities
    obstacle: str  # why the runner that needs no mounts fails, if bubblewrap does too


def open_sandbox(folders: Folders, choice: Choice) -> Sandbox:
    """A backend that is asked for by name never falls back to one that confines less."""
    if choice.backend not in BACKENDS:
        raise UsageError(f"unknown backend {choice.backend!r}; there are {', '.join(BACKENDS)}")
    if choice.backend == "host":
        return open_in_place(folders, Plain(folders, "the backend is `host`", is_chosen=True), None)
    if choice.backend == "docker":
        return _docker(folders, choice)
    able = abilities(folders)
    runner = Bubblewrap(folders, able.overlays)
    if able.overlays and choice.backend != "worktree":
        return Overlay(folders.root, folders.views, runner, lambda: _worktree(folders, runner))
    if choice.backend == "overlay":
        raise UsageError(f"the overlay backend does not work here: {able.obstacle}")
    if choice.backend == "auto" and choice.image:
        return _docker(folders, choice)
    if able.confines:
        return _worktree(folders, runner)
    other, found = _without_mounts(folders)
    if found.obstacle:
        both = found.obstacle if sys.platform == "darwin" else f"{able.obstacle}; {found.obstacle}"
        return _worktree(folders, Plain(folders, both))
    remember_failure(folders, able.obstacle)
    return _worktree(folders, other)


def diagnose(folders: Folders) -> Diagnosis:
    """Run the probes anew. Backends that are opened afterwards go by what they found."""
    able = abilities(folders, again=True)
    if able.confines:
        return Diagnosis(able, "")
    return Diagnosis(able, _without_mounts(folders, again=True)[1].obstacle)


def _without_mounts(folders: Folders, *, again: bool = False) -> tuple[Runner, Findings]:
    if sys.platform == "darwin":
        from casel.sandboxes.runners.seatbelt import examined
    else:
        from casel.sandboxes.runners.landlock.runner import examined
    return examined(folders, again=again)


def open_host(folders: Folders, observer: "Observer | None" = None) -> "InPlace":
    return open_in_place(folders, Plain(), observer)


def open_in_place(folders: Folders, runner: Runner, observer: "Observer | None") -> "InPlace":
    from casel.sandboxes.views.in_place import InPlace

    return InPlace("in-place" if runner.confined else "host", folders, runner, observer)


def _worktree(folders: Folders, runner: Runner, name: str = "worktree") -> Sandbox:
    from casel.sandboxes.views.worktree import Worktree

    return Worktree(name, folders, runner, open_in_place(folders, runner, None))


def _docker(folders: Folders, choice: Choice) -> Sandbox:
    from casel.sandboxes.runners.container import devcontainer

    image = choice.image or devcontainer.image_of(folders.root)
    from casel.sandboxes.runners.container.runner import Container
    from casel.sandboxes.runners.container.specification import Caps

    caps = Caps(choice.memory, choice.processes, choice.cpus)
    runner = Container(folders, image, caps)
    runner.platform  # noqa: B018 - fails now if the engine or the image is missing
    return _worktree(folders, runner, "docker")
