"""Choose a backend, and put it together from a view and a runner."""

import os
import sys
from typing import TYPE_CHECKING, NamedTuple

from casel.sandboxes.base import Runner, Sandbox
from casel.sandboxes.bubblewrap import Bubblewrap
from casel.sandboxes.errors import UsageError
from casel.sandboxes.files import path_key
from casel.sandboxes.overlay import Overlay
from casel.sandboxes.probe import abilities
from casel.sandboxes.walls import Private

if TYPE_CHECKING:
    from casel.sandboxes.host import Host

BACKENDS = ("auto", "overlay", "docker", "worktree", "host")

# These hold programs built for one platform, which a container may not be.
_APART = (".venv", "venv") + (() if sys.platform == "linux" else ("node_modules", "target"))


class Choice(NamedTuple):
    backend: str = "auto"
    image: str = ""
    memory: str = "4g"
    processes: int = 1024
    cpus: float = 0.0


class Places(NamedTuple):
    root: str
    state: str  # shared by the checkouts of one project
    state_home: str

    @property
    def private(self) -> Private:
        return Private(self.state_home, os.path.join(self.state, "sandbox"))

    @property
    def views(self) -> str:
        return self.private.made("views", path_key(self.root))


def open_sandbox(places: Places, choice: Choice) -> Sandbox:
    """A backend that is asked for by name never falls back to one that confines less."""
    if choice.backend not in BACKENDS:
        raise UsageError(f"unknown backend {choice.backend!r}; there are {', '.join(BACKENDS)}")
    if choice.backend == "host":
        return open_host(places)
    if choice.backend == "docker":
        return _docker(places, choice)
    able = abilities(places.root, places.views, places.private)
    runner = Bubblewrap(places.private, able.overlays)
    if able.overlays and choice.backend != "worktree":
        return Overlay(places.root, places.views, runner, lambda: _worktree(places, runner))
    if choice.backend == "overlay":
        raise UsageError(f"the overlay backend does not work here: {able.obstacle}")
    if choice.backend == "auto" and choice.image:
        return _docker(places, choice)
    return _worktree(places, runner if able.confines else open_host(places).runner)


def open_host(places: Places) -> "Host":
    from casel.sandboxes.host import Host

    return Host(places.root, places.views)


def _worktree(
    places: Places, runner: Runner, name: str = "worktree", apart: tuple[str, ...] = ()
) -> Sandbox:
    from casel.sandboxes.worktree import Worktree

    return Worktree(name, places.root, places.views, runner, open_host(places), apart)


def _docker(places: Places, choice: Choice) -> Sandbox:
    if not choice.image:
        raise UsageError("the docker backend needs an image: pass --image, or set it in [sandbox]")
    from casel.sandboxes.container import Caps, Container

    caps = Caps(choice.memory, choice.processes, choice.cpus)
    runner = Container(places.private, choice.image, caps)
    runner.platform  # noqa: B018 - fails now if the engine or the image is missing
    return _worktree(places, runner, "docker", _APART)
