"""What a container is made from, and the fingerprint by which one that is up may stand for it."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import docker
from casel.sandboxes.base import Mount
from casel.sandboxes.files import is_within, look
from casel.sandboxes.runners.container.engine import Engine
from casel.sandboxes.system import system

_STAND_INS = ("deny-folder", "lock-folder", "deny-file")


class Caps(NamedTuple):
    memory: str = ""
    processes: int = 0
    cpus: float = 0

    def lacking(self, engine: Engine) -> list[str]:
        """Those that are set, and for which the engine has no control groups."""
        abilities = {"memory": "MemoryLimit", "processes": "PidsLimit", "cpus": "CpuCfsQuota"}
        return [
            name
            for name, ability in abilities.items()
            if getattr(self, name) and not engine.can_cap(ability)
        ]


class Specification(NamedTuple):
    image: str  # its id
    caps: Caps = Caps()
    mounts: Sequence[Mount] = ()
    scratch: str = ""  # sources in this folder were written for the command, and go with it
    has_network: bool = False
    keeper: str = ""  # the container whose process ids and loopback it shares

    def fingerprint(self, engine: Engine) -> str:
        """A mount shows the file that was there at the start, and ends if its point is replaced."""
        mounts = [
            (mount.target, mount.access, self._shown(mount), _identity(_point(mount, self.mounts)))
            for mount in self.mounts
        ]
        caller = os.getuid(), os.getgid(), os.getgroups()
        facts = self._replace(mounts=(), scratch=""), mounts, engine.address, caller
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def _shown(self, mount: Mount) -> object:
        if mount.access == "hide":
            return os.path.isdir(mount.source)
        if not is_within(mount.source, self.scratch):
            return (real := os.path.realpath(mount.source)), _identity(real)
        path = Path(mount.source)
        return path.name, path.name in _STAND_INS or path.read_bytes()

    def host_config(self, engine: Engine, folder: str) -> Any:
        """`folder` lasts as long as the container."""
        devices = [mount.source for mount in self.mounts if mount.access == "device"]
        others = [self._lasting(m, folder) for m in self.mounts if m.access != "device"]
        shared = f"container:{self.keeper}" if self.keeper else None
        caps = self.caps._replace(
            **{name: getattr(Caps(), name) for name in self.caps.lacking(engine)}
        )
        # Relabelling the user's files for SELinux would change them for every other program.
        unlabelled = ["label=disable"] if engine.has("selinux") else []
        return engine.api.create_host_config(
            mounts=list(map(_as_docker, others)),
            devices=devices,
            group_add=sorted({os.stat(device).st_gid for device in devices} & {*os.getgroups()}),
            network_mode="host" if self.has_network else shared or "none",
            pid_mode=shared,
            userns_mode="host" if engine.has("userns") else None,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges", *unlabelled],
            read_only=True,
            auto_remove=True,
            init=False,
            mem_limit=caps.memory or None,
            memswap_limit=caps.memory or None,
            pids_limit=caps.processes,
            nano_cpus=int(caps.cpus * 1e9),
            log_config=docker.types.LogConfig(type="none"),
        )

    def _lasting(self, mount: Mount, folder: str) -> Mount:
        if not is_within(mount.source, self.scratch):
            return mount
        moved = os.path.join(folder, os.path.basename(mount.source))
        if not os.path.lexists(moved):
            is_folder, mode = os.path.isdir(mount.source), os.stat(mount.source).st_mode & 0o777
            if is_folder:  # it is empty, and too locked to be renamed
                os.mkdir(moved, mode)
            else:
                os.link(mount.source, moved)
        return mount._replace(source=moved)


def prepared(mounts: Sequence[Mount], scratch: str) -> list[Mount]:
    """Those that no later one covers, since an engine sorts them by depth, with their points."""
    shown = [
        _with_stand_in(mount, scratch)
        for number, mount in enumerate(mounts)
        if not any(is_within(mount.target, later.target) for later in mounts[number + 1 :])
    ]
    for mount in shown:
        _make_point(mount, shown)
    return shown


def _with_stand_in(mount: Mount, scratch: str) -> Mount:
    """The command has no capabilities, so the mode of an empty stand-in binds it."""
    if mount.access not in ("deny", "lock"):
        return mount
    if os.path.isdir(mount.source):
        stand_in = Path(scratch, f"{mount.access}-folder")
        stand_in.mkdir(0o444 if mount.access == "lock" else 0o555, exist_ok=True)
    else:
        stand_in = Path(scratch, "deny-file")
        stand_in.touch(0)
    return Mount(str(stand_in), mount.target, "read")


def _as_docker(mount: Mount) -> docker.types.Mount:
    if mount.access != "hide":
        source = os.path.realpath(mount.source)
        return docker.types.Mount(mount.target, source, "bind", read_only=mount.access != "write")
    if _is_file(mount):
        return docker.types.Mount(mount.target, os.devnull, "bind", read_only=True)
    return docker.types.Mount(mount.target, None, "tmpfs")


def _is_file(mount: Mount) -> bool:
    return os.path.exists(mount.source) and not os.path.isdir(mount.source)


def _parent(mount: Mount, mounts: Sequence[Mount]) -> Mount | None:
    over = [m for m in mounts if m.target != mount.target and is_within(mount.target, m.target)]
    return max(over, key=lambda m: len(m.target), default=None)


def _point(mount: Mount, mounts: Sequence[Mount]) -> str:
    """The path on this machine that the mount covers; "" if that is in the image."""
    parent = _parent(mount, mounts)
    if not parent or parent.access == "hide":
        return ""
    return parent.source + mount.target.removeprefix(parent.target)


def _make_point(mount: Mount, mounts: Sequence[Mount]) -> None:
    """The engine would make it, owned by root, in a folder that the user must be able to clear."""
    parent, point = _parent(mount, mounts), _point(mount, mounts)
    if not parent or parent.access != "write" or parent.source == parent.target:
        return
    if not os.path.lexists(point):
        os.makedirs(os.path.dirname(point) if _is_file(mount) else point, exist_ok=True)
        if _is_file(mount):
            os.close(os.open(point, os.O_CREAT, 0o600))


def _identity(path: str) -> tuple[int, ...]:
    """A new file may get the number of the one just removed."""
    found = look(path) if path else None
    if not found:
        return ()
    return found.st_dev, found.st_ino, system.birth_time(path) or found.st_ctime_ns
