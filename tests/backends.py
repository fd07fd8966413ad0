"""Every way in which a command can be tried, as fixtures."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from casel.harness.workspace import Workspace
from casel.sandboxes.system import system
from checkouts import MID_WORK
from support import (
    GIT_IDENTITY,
    IMAGE,
    need_docker,
    need_landlock,
    need_linux,
    need_overlay,
    probed,
    sh,
)

MOUNTING = ("overlay", "old-bubblewrap", "worktree", "docker")
CONFINED = (*MOUNTING, "landlock")
if system.__name__.endswith("darwin"):  # on a Mac, or with the copy that `mac_stand_in` makes
    CONFINED = ("seatbelt", *CONFINED)
PRIVATE = (*CONFINED, "no-bubblewrap")
ALL = (*PRIVATE, "host")
# For a case that no runner can affect: an overlay, a copy at the workspace's path and at another,
# and the files in place. A new runner adds nothing here.
PRIVATE_VIEWS = ("overlay", "worktree", "no-bubblewrap")
VIEWS = (*PRIVATE_VIEWS, "host")
# For a case about processes, which no view can affect. These two run them just as "overlay" does.
RUNNERS = tuple(kind for kind in ALL if kind not in ("old-bubblewrap", "worktree"))

_OLD_BUBBLEWRAP = """#!/bin/sh
case " $* " in *" --overlay-src "*) echo "bwrap: Unknown option --overlay-src" >&2; exit 1;; esac
exec {real} "$@"
"""


class Backend(NamedTuple):
    kind: str
    name: str
    image: str | None = None

    def open(self, root):
        if self.kind in ("overlay", "worktree"):
            probed(root)
        return Workspace.open(root, self.name, self.image)

    @property
    def flags(self):
        return ["--backend", self.name, *(["--image", self.image] if self.image else [])]


def on(*kinds):
    return pytest.mark.parametrize("backend", kinds, indirect=True)


@pytest.fixture(params=ALL)
def backend(request, tmp_path, monkeypatch):
    kind = request.param
    if kind == "docker":
        need_docker()
        return Backend(kind, "docker", IMAGE)
    if kind == "seatbelt":
        return Backend(kind, "worktree")
    if kind in ("no-bubblewrap", "landlock"):
        need_linux()
        if kind == "landlock":
            need_landlock()
        else:
            monkeypatch.setenv("CASEL_LANDLOCK_ABI", "0")
        monkeypatch.setenv("PATH", request.getfixturevalue("path_without_bubblewrap"))
        return Backend(kind, "worktree")
    if kind != "host":
        need_overlay()
    if kind == "old-bubblewrap":
        (folder := tmp_path / "old").mkdir()
        (folder / "bwrap").write_text(_OLD_BUBBLEWRAP.format(real=shutil.which("bwrap")))
        (folder / "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=":")
        return Backend(kind, "overlay")
    return Backend(kind, kind)


@pytest.fixture(scope="session")
def path_without_bubblewrap(tmp_path_factory):
    folders = []
    for folder in map(Path, os.get_exec_path()):
        if os.path.exists(folder / "bwrap"):
            programs, folder = folder.iterdir(), tmp_path_factory.mktemp("programs")
            for program in programs:
                if program.name != "bwrap":
                    (folder / program.name).symlink_to(program)
        folders.append(str(folder))
    return ":".join(folders)


@pytest.fixture(scope="session")
def mid_work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mid-work")
    (folder / ".gitconfig").write_text(GIT_IDENTITY)
    (root := folder / "project").mkdir()
    sh(root, f"export HOME='{folder}' XDG_CONFIG_HOME=\n{MID_WORK}")
    return root


@pytest.fixture
def checkout(tmp_path, mid_work):
    """Edits, staged work, a stash, an unmerged branch, ignored data and a nested repository."""
    # An index knows its files by their inodes, which are others in a copy.
    refresh = "for r in . third/party; do git -C $r update-index -q --refresh; done"
    sh(tmp_path, f"cp -a '{mid_work}' 'a project'; cd 'a project'; {refresh}")
    return tmp_path / "a project"


@pytest.fixture
def workspace(checkout):
    """The checkout, on whatever backend `auto` takes."""
    return Workspace.open(probed(checkout))
