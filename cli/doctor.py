"""Say which backend is in use, what it does not protect, and how to get a better one.

Example:
  casel doctor
"""

import argparse
import shutil
import sys

from casel.cli.output import add_json_flag, emit, show
from casel.harness.journal import space
from casel.harness.workspace import Workspace
from casel.sandboxes.backends import BACKENDS
from casel.sandboxes.errors import DONE
from casel.sandboxes.runners.bubblewrap_probe import Abilities, abilities

_UNCONFINED = [
    "files outside the workspace: a script can change or delete them, and undo cannot help",
    "the network, local services, and keys in your home folder",
]
_CONFINED = [
    "against hostile code, which needs a virtual machine",
    "secrets in the workspace, or in folders of your home that do not start with a dot, "
    "unless `hide` under [sandbox] lists them",
]
_LIMITS = {
    "overlay": ["memory and CPU, which only the docker backend caps"],
    "worktree": ["memory and CPU, which only the docker backend caps"],
    "docker": [],
    "host": ["edits that you make while a command runs: they are taken for the command's"],
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", choices=BACKENDS, help="examine this one")
    parser.add_argument("--image", help="the image for the docker backend")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    workspace = Workspace.open(".", args.backend, args.image)
    able = abilities(workspace.folders, again=True)
    name, confined = workspace.sandbox.name, workspace.sandbox.runner.confined
    gaps = _CONFINED if confined else _UNCONFINED
    gaps = [*gaps, *_LIMITS[name], *_allowed_by_settings(workspace)]
    if workspace.settings.sandbox.hide and not confined:
        gaps.append("what `hide` under [sandbox] lists")
    advice = _advice(name, able)
    if args.json:
        found = {"backend": name, "confined": confined, "unprotected": gaps, "advice": advice}
        emit({"workspace": workspace.root, "state": workspace.state, **found})
        return DONE
    used, cap = space.used(workspace.journal) / 1e6, workspace.settings.journal.max_megabytes
    show(f"workspace  {workspace.root}")
    show(f"journal    {workspace.state} ({used:,.0f} of {cap:,} MB)")
    show(f"backend    {name}, {'confined' if confined else 'NOT confined'}")
    for title, lines in (("It does not protect", gaps), ("To get a better one", advice)):
        if lines:
            show("\n  - ".join([f"\n{title}:", *lines]))
    return DONE


def _allowed_by_settings(workspace: Workspace) -> list[str]:
    keys = ("network", "ports", "env", "readable", "writable", "sockets", "devices")
    if allowed := [key for key in keys if getattr(workspace.settings.sandbox, key)]:
        return [f"what [sandbox] in casel.toml allows: {', '.join(allowed)}"]
    return []


def _advice(backend: str, able: Abilities) -> list[str]:
    if backend in ("overlay", "docker"):
        return []
    if able.overlays:
        return ['the overlay backend works here: set `backend = "auto"` under [sandbox]']
    docker = 'or use Docker: set `image = "..."` under [sandbox]'
    if sys.platform != "linux":
        return ["bubblewrap needs Linux", docker]
    if not shutil.which("bwrap"):
        return ["install bubblewrap, as with `sudo apt-get install bubblewrap`", docker]
    if able.confines:
        return [
            f"overlays, which cost the same on any size of repository, fail: {able.obstacle}",
            "they need Linux 5.11, a workspace of your own with no mounts in it, and CASEL_HOME "
            "on a local file system",
        ]
    return [
        f"bubblewrap fails: {able.obstacle}",
        "allow user namespaces; on Ubuntu 24.04, "
        "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
        docker,
    ]
