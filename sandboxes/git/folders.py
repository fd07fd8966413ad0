"""Where a checkout's repository is. Reads files only, so it costs no process."""

import os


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


def _pointer(file: str, prefix: str) -> str:
    with open(file, "rb") as source:
        target = os.fsdecode(source.read()).rstrip("\r\n").removeprefix(prefix)
    return os.path.realpath(os.path.join(os.path.dirname(file), target))
