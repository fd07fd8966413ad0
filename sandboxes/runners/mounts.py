"""What a confined command sees of the host."""

import os
import pwd
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from casel.sandboxes.base import Command, Mount
from casel.sandboxes.credentials import CREDENTIALS
from casel.sandboxes.files import (
    is_within,
    look,
    parents,
    path_key,
    remove_tree,
    slot,
)
from casel.sandboxes.folders import Folders
from casel.sandboxes.git.folders import common_folder
from casel.sandboxes.runners import home, left_behind, policy_mounts, user_files
from casel.sandboxes.runners.agent_files import show_agent_files
from casel.sandboxes.runners.git_settings import GitSettings, may_use_credentials
from casel.sandboxes.runners.interpreters import copy_into_environments
from casel.sandboxes.runners.mount_table import MountTable
from casel.sandboxes.runners.toolchains import links_in, show_toolchains, show_writable_shims
from casel.sandboxes.system import system

TEMPORARY = ("/tmp", "/var/tmp")
# How the names of tickets and keys start, in a temporary folder.
_TEMPORARY_KEYS = ("krb5cc", "x509up_", "bt_u", "xauth", ".xauth", "serverauth.")
_KEY_VARIABLES = ("KRB5CCNAME", "X509_USER_PROXY", "XAUTHORITY")
# Where a program may bind a socket after a job has started. An overlay connects to no socket.
_SOCKET_FOLDERS = (".X11-unix", ".ICE-unix", "tmux-")
_SYSTEM_KEYS = ("/etc/shadow", "/etc/gshadow", "/etc/ssl/private")


def temporary_folders(folders: Folders) -> Iterator[Mount]:
    for target in TEMPORARY:
        yield Mount(folders.make("tmp", path_key(target)), target)


def homes() -> list[str]:
    """HOME first; the account's own home holds keys too."""
    found = [os.path.expanduser("~")]
    with suppress(KeyError):  # a container's user need not have an account
        found.append(pwd.getpwuid(os.getuid()).pw_dir)
    real = dict.fromkeys(os.path.realpath(folder) for folder in found)
    return [folder for folder in real if folder != "/" and os.path.isdir(folder)]


@contextmanager
def private_folders(folders: Folders, name: str = "caches") -> Iterator[tuple[str, str]]:
    """A folder for the caches' layers, and one that is empty before and after the block."""
    # Two mounts cannot share a layer, so commands that overlap get layers of their own.
    with slot(os.path.join(folders.sandbox, name)) as layers:
        os.makedirs(scratch := os.path.join(layers, "scratch"), exist_ok=True)
        _empty(scratch)
        try:
            yield layers, scratch
        finally:
            _empty(scratch)


def _empty(folder: str) -> None:
    for name in os.listdir(folder):
        remove_tree(f"{folder}/{name}")


class FileSystem:
    """One command's files. A runner lays out the base, then runs the command in `mounted`."""

    def __init__(
        self, folders: Folders, command: Command, env: Mapping[str, str], table: MountTable
    ) -> None:
        self.table = table
        self.root = folders.root
        self.state_home = folders.state_home
        self.home = os.path.expanduser("~")
        self.private_tmp = os.path.join(folders.sandbox, "tmp", path_key("/tmp"))
        self.git = GitSettings(folders)
        hidden = policy_mounts.hidden_paths(command.policy, folders.root)
        self.hidden = policy_mounts.with_spellings_in(command, hidden)
        self.without_secrets: dict[str, str] = {}  # settings files, and the programs that read them
        self.missing_writable: list[str] = []
        self.real_caches: list[str] = []  # the user's, for which the command has empty ones
        self.not_applied: list[str] = []  # written by the command, but only to a private folder
        self.notes: list[str] = []  # on what was done to the view afterwards
        self._folders = folders
        self._command = command
        self._policy = command.policy
        self._env = env
        self._watched = ["/var/tmp"]  # private folders in which a write is reported
        self._new_caches: list[str] = []  # those that neither the user nor a layer has yet
        self._layers = ""
        self._homes = homes()

    def lay_over_host(self, layers: str, *, has_overlays: bool) -> None:
        """For a read-only `/`. `layers` keeps what commands write to the package caches."""
        table, policy, own = self.table, self._policy, self._homes
        self._layers = layers
        if not policy.services:
            table.hide("/run")
        private = temporary_folders(self._folders) if table.can_mount else ()
        for mount in (*private, *self._command.temporary):
            table.add(mount)
        for folder in own:
            table.hide(folder)
        if own and own[0] == os.path.realpath(self.home):
            self._add_private_home(own[0], f"{layers}/home")
        for folder in own:
            _show_home(table, folder, own)
        self._add_caches(has_overlays)
        for mount in self._command.temporary:  # TMPDIR may be one of the home's folders
            table.add(mount)
        show_toolchains(table, own)
        if has_overlays and (self._command.may_leave_processes or self._command.only_fetches):
            show_writable_shims(table)
        if policy.network or policy.services:
            table.show("/etc/resolv.conf")
        for path in (os.path.expanduser("~"), *map(os.environ.get, ("PWD", "TMPDIR"))):
            if path and path.startswith("/"):
                table.follow(path)

    def show_sockets_of(self, pid: int) -> None:
        """Those that the jobs in this process's network namespace have in a temporary folder."""
        if any(mount.access == "copy" for mount in self._command.temporary):
            for path in filter(self.is_behind_overlay, _sockets(pid)):
                if os.path.exists(path):
                    self.table.add(Mount(path, path, "read"))

    def is_behind_overlay(self, path: str) -> bool:
        """In a trial's /tmp, where a socket can be seen but takes no connection."""
        mount = self.table.covering(path)
        is_overlay = mount is not None and mount.access == "copy"
        return is_overlay and mount in self._command.temporary and not self.table.in_view(path)

    def lay_over_image(self) -> None:
        """For a container, whose home folder lasts because it holds the caches."""
        for mount in temporary_folders(self._folders):
            self.table.add(mount)
        for mount in self._command.temporary:
            self.table.add(mount)
            if mount.target == os.path.realpath("/tmp"):  # on a Mac, /tmp is a link
                self.table.add(mount._replace(target="/tmp"))
        self.table.add(Mount(self._folders.make("container-home"), self.home))
        self._watched.append(self.home)

    @contextmanager
    def mounted(self) -> Iterator[list[Mount]]:
        """All mounts, in order. Afterwards `not_applied` is known."""
        table, policy = self.table, self._policy
        self._show_git_files()
        self.missing_writable = policy_mounts.make_writable_folders(table, policy, self.root)
        writable = policy_mounts.expanded(policy.writable, self.root)
        settings = [(path, content, "git") for path, content in self.git.files.items()]
        for folder in self._homes if table.over_host else [self.home]:
            settings += home.settings_files(folder)
        for _, content, _ in settings:
            for path in home.certificates(content):
                table.show(path)
        # Programs replace a settings file by renaming, which a mount of that file would forbid.
        replaced = [path for path, _, _ in settings if path in writable and table.is_fresh(path)]
        others = tuple(path for path in writable if path not in replaced)
        policy_mounts.add_policy_mounts(table, policy._replace(writable=others), self.root)
        self._hide_credentials(writable)
        has_real_tmp = any(mount.source == mount.target for mount in self._command.temporary)
        # Off Linux, no socket of the host takes a connection from a container.
        if table.can_mount and (table.over_host or (has_real_tmp and sys.platform == "linux")):
            self._cover_sockets()
        show_agent_files(table, self.home, self.root, " ".join(self._command.argv))
        for path, content, programs in settings:
            self._show_settings(path, content, programs)
        base = table.build()
        os.utime(table.scratch)
        started = os.stat(table.scratch).st_ctime_ns  # file times lag behind the system's clock
        with (
            policy_mounts.sockets_in_view(table, policy, self.root) as sockets,
            self._without_repository_tokens(),
        ):
            hiding = policy_mounts.hiding_mounts(table, self.hidden, self.root)
            yield [*base, *table.view, *sockets, *hiding]
        left_behind.remove_mount_points(table, self._command.temporary, [*base, *hiding])
        changed = [path for top in self._watched for path in home.written(table, top, started)]
        left_behind.copy_out(table, writable, changed)
        self.not_applied = left_behind.not_applied(table, changed, writable, base, self.home)
        self.not_applied += home.installed(table, self.home, started)
        left_behind.keep_new_caches(table, self._new_caches, self._layers)
        self.notes = copy_into_environments(table, self.home)

    @contextmanager
    def _without_repository_tokens(self) -> Iterator[None]:
        path = f"{os.path.realpath(common_folder(self.root))}/config"
        hides_tokens = self.git.may_have_tokens and not may_use_credentials(self._policy)
        if not hides_tokens or self._is_allowed(path):
            yield
            return
        from casel.sandboxes.runners.repository_tokens import tokens_withheld

        with tokens_withheld(self.table.view, path) as had_tokens:
            if had_tokens:
                self.without_secrets[path] = "git"
            yield

    def _is_allowed(self, path: str) -> bool:
        allowed = policy_mounts.expanded(self._policy.readable + self._policy.writable, self.root)
        names = (path, os.path.realpath(path)) if allowed else ()
        return any(is_within(name, folder) for name in names for folder in allowed)

    def _add_private_home(self, folder: str, private: str) -> None:
        self.home = folder
        os.makedirs(private, exist_ok=True)
        self.table.add_fresh(Mount(private, folder))
        # Tools keep state in these two, and expect to find it again.
        for name in (".config", ".local/state"):
            if self.table.can_mount:
                lasting = self._folders.make("home", path_key(name))
            else:  # it gets this command's links and copies, which no other must change
                os.makedirs(lasting := f"{self._layers}/{path_key(name)}", exist_ok=True)
            self.table.add(Mount(lasting, f"{folder}/{name}"))
        self._watched += [folder, f"{folder}/.config"]

    def _add_caches(self, has_overlays: bool) -> None:
        own, layers = self._homes, self._layers
        named = (os.environ.get(name, "") for name in user_files.CACHE_VARIABLES.split())
        paths = [f"{folder}/{name}" for folder in own[:1] for name in user_files.CACHES.split()]
        paths += [f"{folder}/.cargo" for folder in own[1:] if os.path.isdir(f"{folder}/.cargo")]
        paths += [os.path.normpath(p) for p in named if p.startswith("/") and os.path.isdir(p)]
        listed = set(paths)
        for path in dict.fromkeys(paths):
            layer = f"{layers}/{path_key(path)}"
            is_there = os.access(f"{path}/", os.F_OK)
            if not is_there and not os.access(f"{layer}/upper", os.F_OK):
                self._new_caches.append(path)  # a mount costs time, so it gets one once it is used
                continue
            is_nested = any(above in listed for above in parents(path))
            # An overlay cannot hold its own layer.
            if is_nested or is_within(self._folders.sandbox, self.table.real(path)):
                continue
            if is_there and has_overlays:
                self.table.add(Mount(path, path, "copy", layer))
            else:
                # It starts empty, but keeps the programs in it.
                os.makedirs(f"{layer}/upper", exist_ok=True)
                self.table.add(Mount(f"{layer}/upper", path))
                self.table.show(f"{path}/bin")
                self.real_caches += [path] if is_there else []
        if not self.table.can_mount and own:
            self._share_downloads(own[0])

    def _share_downloads(self, folder: str) -> None:
        """Without them, a check that has no network would miss the project's dependencies."""
        for path in home.existing(user_files.DOWNLOADS, folder):
            self.table.add(Mount(os.path.realpath(path), path))
        for path in home.existing(user_files.DOWNLOADED_PROGRAMS, folder):
            for name in os.listdir(path):
                if not name.startswith("."):
                    self.table.show(f"{path}/{name}")

    def _show_git_files(self) -> None:
        for path in self.git.paths:
            for shown in (path, *links_in(path)) if self.table.over_host else _with_targets(path):
                if self.table.over_host or is_within(os.path.realpath(shown), self.home):
                    self.table.show(shown)
        for path in home.existing(".config/git/ignore .config/git/attributes", self.home):
            self.table.show(path)

    def _cover_sockets(self) -> None:
        """A read-only mount does not stop `connect`, so each of the host's sockets is covered."""
        policy, table = self._policy, self.table
        listed = [*map(os.path.realpath, policy_mounts.expanded(policy.sockets, self.root))]
        readable = [*map(os.path.realpath, policy_mounts.expanded(policy.readable, self.root))]
        # A socket that was unlinked is still listed, as is one in a folder that we cannot enter.
        for path in filter(os.path.exists, _sockets("self")):
            if (table.over_host or policy.services) and _needs_privileges(path):
                continue  # no command reaches it, and bubblewrap could not mount on it
            is_allowed = path in readable or any(is_within(path, folder) for folder in listed)
            if self.is_behind_overlay(path):
                if (policy.services or is_allowed) and not self._unlisted_folder(path):
                    table.add(Mount(path, path, "read"))
            elif policy.services:
                table.show(path)
            elif table.shows(path) and not is_allowed:
                if not (folder := self._unlisted_folder(path)):
                    table.hide(path)
                elif os.access(path, os.W_OK):  # or it takes no connection from this user
                    table.hide(folder)

    def _unlisted_folder(self, path: str) -> str | None:
        """The outermost above it that cannot be listed: bubblewrap 0.12 mounts nothing in it."""
        found = [
            folder
            for folder in (parents(path) if self.table.over_host else ())
            if not is_within(self.root, folder) and not _allows(folder, os.R_OK)
        ]
        return min(found, key=len, default=None)

    def _hide_credentials(self, writable: list[str]) -> None:
        """Also under the names that links give them."""
        asked_for = policy_mounts.expanded(self._policy.readable, self.root) + writable
        allowed = {*asked_for, *map(os.path.realpath, asked_for)}
        paths = [self._folders.state_home, *filter(os.path.exists, _SYSTEM_KEYS)]
        for folder in self._homes:
            paths += home.existing(CREDENTIALS, folder)
        paths += temporary_keys(self._command, hides_sockets=self.table.can_mount)
        for path in paths:
            in_real_folder = self.table.follow(os.path.dirname(path)) + path[path.rindex("/") :]
            for name in {in_real_folder, self.table.real(path)} - allowed:
                is_shown = self.table.shows(name) or self.is_behind_overlay(name)
                is_shown |= not self.table.can_mount
                if is_shown and not os.path.islink(name) and path not in allowed:
                    self.table.hide(name)

    def _show_settings(self, path: str, content: bytes, programs: str) -> None:
        policy, real = self._policy, self.table.real(path)
        if any(is_within(real, hidden) for hidden in self.hidden):
            return
        if path == "/etc/gitconfig" and not self.table.over_host:
            return  # the image has its own
        if self._is_allowed(path) or (programs == "git" and may_use_credentials(policy)):
            if not (self.table.shows(path) and self.table.shows(real)):
                self.table.show_copy(path, content)
        elif home.show_settings(self.table, path, content, self._env):
            self.without_secrets[path] = programs


def temporary_keys(command: Command, *, hides_sockets: bool = True) -> Iterator[str]:
    """Tickets and keys in its temporary folders, and the folders that will hold sockets."""
    may_connect = command.policy.services or command.policy.sockets
    for mount in command.temporary:
        starts: tuple[str, ...] = _TEMPORARY_KEYS
        if mount.access == "write" and hides_sockets and not may_connect:
            starts += _SOCKET_FOLDERS
        with suppress(PermissionError):
            names = [name for name in os.listdir(mount.source) if name.startswith(starts)]
            yield from (f"{mount.target}/{name}" for name in names)
    for name in _KEY_VARIABLES if command.temporary else ():
        path = os.environ.get(name, "").removeprefix("FILE:").removeprefix("DIR:")
        is_there = any(path.startswith(f"{m.target}/") for m in command.temporary)
        if is_there and os.path.exists(path):
            yield path


def _show_home(table: MountTable, folder: str, homes: list[str]) -> None:
    """Other projects can be read. Loose files cannot: that is where downloaded keys lie."""
    with suppress(PermissionError), os.scandir(folder) as entries:
        for entry in entries:
            is_private = entry.name.startswith(".") or entry.name in system.PRIVATE_HOME_FOLDERS
            if not is_private and entry.path not in homes and entry.is_dir():
                if entry.is_symlink():
                    table.follow(entry.path)
                else:
                    table.add(Mount(entry.path, entry.path, "read"))
    for path in home.existing(user_files.TOOLCHAINS, folder):
        table.show(path)


def _with_targets(folder: str) -> list[str]:
    return [folder, *map(os.path.realpath, links_in(folder))]


def _needs_privileges(path: str) -> bool:
    """Whether root finds it only by its rights over other users' folders."""
    return os.geteuid() == 0 and not all(_allows(folder, os.X_OK) for folder in parents(path))


def _allows(folder: str, right: int) -> bool:
    """To a command, which has none of root's rights over other users' folders."""
    if os.geteuid() == 0 and (found := look(folder)) and found.st_uid != 0:
        is_member = found.st_gid in (os.getegid(), *os.getgroups())
        if not (found.st_mode & right or (is_member and found.st_mode >> 3 & right)):
            return False
    return os.access(folder, right)


def _sockets(process: int | str) -> Sequence[str]:
    """The paths that are bound in a process's network namespace."""
    with open(f"/proc/{process}/net/unix", "rb") as table:
        rows = [line.rstrip(b"\n").split(None, 7) for line in table]
    paths = {os.fsdecode(row[7]) for row in rows if len(row) == 8 and row[7].startswith(b"/")}
    return sorted({os.path.realpath(path) for path in paths})
