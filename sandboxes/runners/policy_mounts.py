"""The mounts for the paths in a policy: `readable`, `writable`, `sockets`, `devices` and `hide`."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from casel.sandboxes.base import Command, Mount, SandboxPolicy
from casel.sandboxes.files import is_within
from casel.sandboxes.names import as_listed, folded, ignores_case, real_path
from casel.sandboxes.runners.mount_table import MountTable


def expanded(patterns: Iterable[str], root: str, *, any_case: bool = False) -> list[str]:
    """Absolute paths. A pattern may use `~`, variables and wildcards, or start from `root`."""
    paths = []
    for pattern in patterns:
        path = os.path.expanduser(os.path.expandvars(pattern))
        matches = [path]
        if any(c in path for c in "*?[") and not os.path.lexists(os.path.join(root, path)):
            import glob

            matches = [
                match
                for form in (_in_any_spelling(path) if any_case else [path])
                for match in glob.glob(form, root_dir=root, recursive=True, include_hidden=True)
            ]
        # With a variable that is not set, it names nothing.
        paths += [os.path.normpath(os.path.join(root, p)) for p in matches if p[:1] not in "$"]
    return paths


def _in_any_spelling(pattern: str) -> set[str]:
    """Patterns that together match it in any case and in either normal form."""
    from unicodedata import normalize

    def in_both_cases(found: re.Match[str]) -> str:
        return f"[{found[1]}{found[1].swapcase()}]" if found[1] else found[0]

    def widened(name: str) -> str:
        if not any(c in name for c in "*?["):
            return name  # the disk looks it up
        return re.sub(r"\[[^\]]+\]|([^\W\d_])", in_both_cases, name)

    forms = (pattern, normalize("NFC", pattern), normalize("NFD", pattern))
    return {"/".join(map(widened, form.split("/"))) for form in forms}


def add_policy_mounts(table: MountTable, policy: SandboxPolicy, root: str) -> None:
    for path in expanded(policy.readable, root):
        table.show(path)
    for path in filter(os.path.exists, expanded(policy.writable, root)):
        real = table.follow(path)
        table.add(Mount(real, real))
    for path in filter(os.path.exists, expanded(policy.sockets, root)):
        real = table.follow(path)
        above = table.covering(real)
        if not table.shows(real) or (above and above.access == "copy"):  # overlays break sockets
            table.add(Mount(real, real, "read"))
    for path in filter(os.path.exists, expanded(policy.devices, root)):
        table.add(Mount(path, path, "device"))


def make_writable_folders(table: MountTable, policy: SandboxPolicy, root: str) -> list[str]:
    """Make those that a command could not make itself. Returns the paths that are still missing."""
    missing = []
    for path in expanded(policy.writable, root):
        if os.path.lexists(path) or table.in_view(path):
            continue
        if table.is_fresh(path):
            continue  # it is copied out of the private home afterwards, be it a file or a folder
        if not os.path.splitext(path)[1]:
            with suppress(OSError):
                os.makedirs(path)
        if not os.path.exists(path):
            missing.append(path)
    return missing


def hidden_paths(policy: SandboxPolicy, root: str) -> list[str]:
    """What `hide` covers now, with links resolved."""
    if not policy.hide:
        return []
    named = expanded(policy.hide, root, any_case=ignores_case(root))
    found = {real_path(path) for path in named if os.path.exists(path)}
    return sorted(p for p in found if not any(p != o and is_within(p, o) for o in found))


def with_spellings_in(command: Command, hidden: list[str]) -> list[str]:
    """On FUSE and network disks that ignore case, a mount covers only one spelling of a name."""
    spellings = set()
    for word in re.findall(r"[^\s'\"`;|&<>()=]+", command.argv[-1]) if hidden else ():
        path = os.path.normpath(os.path.join(command.cwd, word))
        for top in hidden:
            typed = "/".join(path.split("/")[: top.count("/") + 1])
            if typed != top and folded(typed) == folded(top) and as_listed(typed) == top:
                spellings.add(typed)
    return [*hidden, *sorted(spellings)]


def hiding_mounts(table: MountTable, hidden: Sequence[str], root: str) -> list[Mount]:
    """They go on top of everything, the workspace included."""
    mounts = []
    for path in hidden:
        if not table.in_view(path) and not is_within(path, root):
            above = table.covering(path)
            if table.shows(path) or (above and above.access == "copy"):
                mounts.append(Mount(path, path, "deny"))
            continue
        # git would take the files of an empty folder for deleted, and commit that.
        is_tracked = os.path.isdir(path) and _has_tracked_files(root, path)
        for target in _targets_in_view(table.view, path, root):
            mounts.append(Mount(path, target, "lock" if is_tracked else "deny"))
    return mounts


def _targets_in_view(view: Sequence[Mount], path: str, root: str) -> Iterator[str]:
    """A view can show the workspace at several paths, and need not have this file."""
    top = next((mount for mount in view if is_within(path, mount.target)), None)
    if top:
        source, rest = top.source, path.removeprefix(top.target)
    else:
        source, rest = view[0].source, path.removeprefix(root)
    real = os.path.realpath(source) + rest
    if os.path.exists(real) and os.path.realpath(real) == real:
        yield from (mount.target + rest for mount in view if mount.source == source)


def _has_tracked_files(root: str, folder: str) -> bool:
    from casel.sandboxes.git.repository import Repository

    if not os.path.exists(f"{root}/.git"):
        return False
    prefix = f"{os.path.relpath(folder, root)}/"
    return any(path.startswith(prefix) for path in Repository(root, hot_path=True).index.paths())


@contextmanager
def sockets_in_view(table: MountTable, policy: SandboxPolicy, root: str) -> Iterator[list[Mount]]:
    """A view has no working copy of a socket, so the real one is mounted into it."""
    mounts, placeholders = [], []
    for path in map(os.path.realpath, expanded(policy.sockets, root)):
        top = next((mount for mount in table.view if is_within(path, mount.target)), None)
        if top and os.path.exists(path):
            point = top.source + path.removeprefix(top.target)
            if os.path.isdir(os.path.dirname(point)):
                mounts.append(Mount(path, path, "read"))
                if not os.path.lexists(point):
                    os.close(os.open(point, os.O_CREAT, 0o600))
                    placeholders.append(point)
    try:
        yield mounts
    finally:
        for point in placeholders:  # or it would be applied over the socket
            with suppress(FileNotFoundError):
                os.unlink(point)
