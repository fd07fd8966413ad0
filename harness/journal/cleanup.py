"""Free what sandboxes have left in a workspace's state, but no checkout that a command made."""

import os

from casel.sandboxes.files import is_within, remove_tree, walk


def clear_sandboxes(folder: str) -> list[str]:
    """Empty a workspace's sandbox folder. Returns the checkouts and repositories that stay.

    Commands made those in what they took for /tmp, which is stored under `tmp`. Git is not asked
    whether they hold work: their settings could name a program for it to run.
    """
    kept: list[str] = []
    for parent in sorted(os.path.dirname(e.path) for e in walk(f"{folder}/tmp") if _is_marker(e)):
        if not any(is_within(parent, other) for other in kept):
            kept.append(parent)
    waiting = [folder]
    while waiting:
        path = waiting.pop()
        if not any(is_within(checkout, path) for checkout in kept):
            remove_tree(path)
        elif path not in kept:
            waiting += [f"{path}/{name}" for name in os.listdir(path)]
    return kept


def _is_marker(entry: os.DirEntry[str]) -> bool:
    if entry.name == "HEAD":  # of a bare repository
        return os.path.isdir(os.path.join(os.path.dirname(entry.path), "objects"))
    return entry.name == ".git"
