"""Where a checkout's repository is. Reads files only, so it costs no process."""

import os
from contextlib import suppress


def own_folder(checkout: str) -> str:
    """Where the checkout's HEAD and index are."""
    marker = os.path.join(checkout, ".git")
    return _pointer(marker, "gitdir: ") if os.path.isfile(marker) else marker


def common_folder(checkout: str) -> str:
    """Where the checkout's objects and refs are: outside it, for a linked worktree."""
    return common_folder_of(own_folder(checkout))


def common_folder_of(own: str) -> str:
    marker = os.path.join(own, "commondir")
    return _pointer(marker, "") if os.path.isfile(marker) else own


def checkouts(common: str) -> dict[str, str]:
    """Each that the repository lists, whether or not it still exists, with its own folder."""
    found = {os.path.dirname(common): common} if os.path.basename(common) == ".git" else {}
    with suppress(OSError):
        for name in sorted(os.listdir(f"{common}/worktrees")):
            with suppress(OSError):
                own = f"{common}/worktrees/{name}"
                found[os.path.dirname(_pointer(f"{own}/gitdir", ""))] = own
    return found


def _pointer(file: str, prefix: str) -> str:
    with open(file, "rb") as source:
        target = os.fsdecode(source.read()).rstrip("\r\n").removeprefix(prefix)
    return os.path.realpath(os.path.join(os.path.dirname(file), target))
