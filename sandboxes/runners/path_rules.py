"""The policy as rules on real paths, for a runner that cannot mount: Landlock and Seatbelt.

Both get the files that bubblewrap would show. What it would mount in the home folder is a link in
a private one, which HOME names.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Literal, NamedTuple

from casel.sandboxes.base import Command, Mount, source_of
from casel.sandboxes.files import is_within, remove_tree
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners import home, user_files
from casel.sandboxes.runners.link_table import LinkTable
from casel.sandboxes.runners.mounts import FileSystem, private_folders
from casel.sandboxes.runners.policy_mounts import expanded

Access = Literal["deny", "read", "write"]


class PathRules(NamedTuple):
    # By real path, parents first. The longest path that holds a file decides; "/" is always there.
    access: Mapping[str, Access]
    sockets: Sequence[str] = ()  # the host's Unix sockets, or folders of them, that it may use
    devices: Sequence[str] = ()  # besides the standard ones, which are the runner's to allow
    hidden: Sequence[str] = ()  # those denied paths that `hide` lists

    def of(self, path: str) -> Access:
        while path and path not in self.access:
            path = path.rpartition("/")[0]
        return self.access[path or "/"]


class Prepared(NamedTuple):
    rules: PathRules
    argv: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    files: FileSystem  # for `with_hints`, after the block


@contextmanager
def prepared(
    folders: Folders, command: Command, mounts: Sequence[Mount], env: Mapping[str, str]
) -> Iterator[Prepared]:
    """Run the command inside the block. `env` is what it would get if there were mounts.

    A mount whose source is not its target is a copy: the command works in the source, and can only
    read the target.
    """
    with ExitStack() as stack:
        layers, scratch = stack.enter_context(private_folders(folders, "linked-caches"))
        system_tmp = os.path.realpath("/tmp")
        shared = command.temporary or (Mount(system_tmp, system_tmp),)
        table = LinkTable(scratch, mounts)
        files = FileSystem(folders, command._replace(temporary=shared), env, table)
        files.lay_over_host(layers, has_overlays=False)
        laid_out = stack.enter_context(files.mounted())
        access = _access(folders, files, laid_out)
        cwd = source_of(command.cwd, mounts)
        moved = _moved_variables(table, files.home, env)
        if cwd != command.cwd or "PWD" not in env:
            moved["PWD"] = cwd
        chosen = os.path.realpath(env.get("TMPDIR") or "/tmp")
        if not any(m.access == "write" and is_within(chosen, m.target) for m in command.temporary):
            moved["TMPDIR"] = stack.enter_context(_own_temporary_folder(system_tmp))
            access[moved["TMPDIR"]] = "write"
        hidden = [*files.hidden, *(source_of(path, mounts) for path in files.hidden)]
        for top in mounts[:1]:  # a gate's checkout stands for the workspace, at a path of its own
            inside = (path for path in files.hidden if is_within(path, folders.root))
            hidden += [top.source + path.removeprefix(folders.root) for path in inside]
        for path in hidden:
            access = {other: kind for other, kind in access.items() if not is_within(other, path)}
        access |= dict.fromkeys(hidden, "deny")
        policy = command.policy
        rules = PathRules(
            dict(sorted(access.items())),
            [*map(os.path.realpath, expanded(policy.sockets + policy.readable, folders.root))],
            [*map(os.path.realpath, expanded(policy.devices, folders.root))],
            sorted(set(hidden)),
        )
        yield Prepared(rules, _with_real_folders(command.argv), cwd, {**env, **moved}, files)


def _with_real_folders(argv: tuple[str, ...]) -> tuple[str, ...]:
    """After `cd ~/app`, build tools would store a path through the private home."""
    enters_home = any(f"cd {name}" in argv[-1] for name in ("~", "$HOME", '"$HOME', '"${HOME'))
    return ("bash", "-P", *argv[1:]) if argv[0] == "bash" and enters_home else argv


def _access(folders: Folders, files: FileSystem, mounts: Sequence[Mount]) -> dict[str, Access]:
    table = files.table
    access: dict[str, Access] = {"/": "read", folders.state_home: "deny", table.scratch: "read"}
    # Programs also find these by the account's home folder, or by a path that was stored.
    access |= dict.fromkeys(map(table.real, files.real_caches), "read")
    for path in table.copies:
        access[table.real(path)] = "read"
    access |= dict.fromkeys(map(table.real, files.without_secrets), "deny")
    for mount in mounts:
        source = table.real(mount.source)
        if mount.access == "write":
            access[source] = "write"
            if mount.source != mount.target and mount in table.view:
                access[mount.target] = "read"
            elif mount.source != mount.target:
                access.setdefault(table.real(mount.target), "deny")
        elif source.endswith("/.git") and PathRules(access).of(source) == "write":
            continue  # another worktree's marker, which must only show
        elif mount.access in ("read", "copy"):
            access[source] = "read"
        elif mount.access != "device":
            access[source] = "deny"
    for mount in table.view:
        # A copy has the repository's settings with placeholders for the tokens.
        for path in files.without_secrets:
            if mount.source != mount.target and is_within(path, mount.target):
                access[path] = "deny"
    return access


def _moved_variables(table: LinkTable, folder: str, env: Mapping[str, str]) -> dict[str, str]:
    """Those that must name another path than they would with mounts."""
    moved = {"HOME": table.place(folder)}
    names = [*user_files.CACHE_VARIABLES.split(), *user_files.FOLDER_VARIABLES.split()]
    for settings in user_files.SETTINGS:
        names += [n[1:] for n in settings.paths.split() if n[0] == "$" and "/" not in n]
    for name in names:
        if (value := env.get(name, "")).startswith("/"):
            real = table.real(os.path.normpath(value))
            if (place := table.place(real)) != real:
                moved[name] = place
    if "GIT_CONFIG_SYSTEM" not in env and "/etc/gitconfig" in table.copies:
        moved["GIT_CONFIG_SYSTEM"] = table.place("/etc/gitconfig")
    # These tools store the path of what they run, which must hold outside the sandbox too.
    for name, default in user_files.TOOLCHAIN_FOLDERS.items():
        if name not in env and (found := home.existing(default, folder)):
            moved[name] = found[0]
    return moved


@contextmanager
def _own_temporary_folder(parent: str) -> Iterator[str]:
    """Not in casel's state, where the path of a Unix socket would be too long."""
    os.mkdir(folder := f"{parent}/casel-{os.urandom(5).hex()}", 0o700)
    try:
        yield folder
    finally:
        remove_tree(folder)
