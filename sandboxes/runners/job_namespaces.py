"""The loopback and the process ids that a workspace's jobs share with the commands beside them.

An idle process keeps the namespaces. It reads a pipe that each user holds open, so it ends with
the last of them, however they end, and the kernel then ends whatever is left inside.
"""

import fcntl
import json
import os
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from casel.sandboxes import bwrap
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import locked, remove_tree
from casel.sandboxes.folders import Folders
from casel.sandboxes.network.namespace import owner_of
from casel.sandboxes.runners import process

# As the first process it cannot be killed from inside, and by ignoring SIGCHLD it reaps orphans.
_KEEP = "trap '' CHLD; echo started; exec cat"
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/nix/store", "/run/current-system")
_KILL_MARKED = """
for round in 1 2 3; do
  for process in /proc/[0-9]*; do [ -e "$process/root$1" ] && kill -9 "${process#/proc/}"; done
done
"""


class Member(NamedTuple):
    """What one command needs to run in the namespaces."""

    prefix: list[str]  # goes before bubblewrap
    options: list[str]  # of bubblewrap
    descriptors: list[int]  # which those options name
    marker: str  # a folder that only this command's processes have, whatever they inherit
    keeper: int  # a process in the namespaces

    def pids(self) -> list[int]:
        numbers = filter(str.isdecimal, os.listdir("/proc"))
        return [int(pid) for pid in numbers if os.path.exists(f"/proc/{pid}/root{self.marker}")]

    def kill(self) -> None:
        while pids := self.pids():
            process.send_signal(pids, signal.SIGKILL)


@contextmanager
def joined(folders: Folders, *, with_network: bool) -> Iterator[Member]:
    """Without `with_network`, the command stays on the host's."""
    with ExitStack() as stack:

        def closed_later(descriptor: int) -> int:
            stack.callback(os.close, descriptor)
            return descriptor

        keeper = stack.enter_context(kept(folders))
        network, pids, user = (
            closed_later(os.open(f"/proc/{keeper}/ns/{kind}", os.O_RDONLY))
            for kind in ("net", "pid", "user")
        )
        # Sandboxes are built as root of the outer user namespace, and all run in the inner one.
        # That lets `lsof` and `ss` in one command see the sockets of another.
        outer, own = closed_later(owner_of(network)), f"/proc/{os.getpid()}/fd"
        prefix = ["nsenter", "--preserve-credentials", f"--user={own}/{outer}"]
        if with_network:
            prefix.append(f"--net={own}/{network}")
        marker = f"/dev/.casel-{os.urandom(8).hex()}"
        options = ["--pidns", str(pids), "--proc", "/proc", "--dir", marker]
        descriptors = [pids]
        if not os.path.sameopenfile(outer, user):  # root has only one
            options += ["--userns2", str(user)]
            descriptors.append(user)
        stack.enter_context(process.if_casel_dies("sh", "-c", _KILL_MARKED, "sh", marker))
        yield Member(prefix, options, descriptors, marker, keeper)


@contextmanager
def kept(folders: Folders) -> Iterator[int]:
    """Keep the namespaces for the block. Gives the id of a process in them."""
    with shared(os.path.join(folders.views, "namespaces"), _start_keeper) as keeper:
        yield int(keeper)


@contextmanager
def shared(place: str, start: Callable[[int], object]) -> Iterator[str]:
    """The first user calls `start` with the pipe, and all users get the text of its result."""
    pipe = f"{place}.pipe"
    with ExitStack() as stack:
        with locked(f"{place}.lock"):
            writer = None
            with suppress(OSError):  # there is no such pipe, or nobody reads it
                stack.callback(os.close, writer := os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
            # Without another user, it may have seen the pipe's end just now.
            if writer is None or not _has_users(place):
                remove_tree(pipe)
                os.mkfifo(pipe, 0o600)
                stack.callback(os.close, os.open(pipe, os.O_RDWR))
                with open(pipe, "rb") as reader, open(f"{place}.pid", "w") as file:
                    file.write(str(start(reader.fileno())))
            stack.enter_context(locked(f"{place}.users", fcntl.LOCK_SH))
            with open(f"{place}.pid") as file:
                keeper = file.read()
        yield keeper


def _has_users(place: str) -> bool:
    with suppress(BlockingIOError), locked(f"{place}.users", fcntl.LOCK_EX | fcntl.LOCK_NB):
        return False
    return True


def _start_keeper(pipe: int) -> int:
    info, report = os.pipe()
    line = [
        *("bwrap", "--unshare-user", "--unshare-net", "--unshare-pid", "--as-pid-1"),
        *bwrap.readable_if_present(_SYSTEM),
        *("--cap-drop", "ALL", "--dev", "/dev", "--info-fd", str(report), "bash", "-c", _KEEP),
    ]
    with open(info, "rb") as reports:
        with open(report, "wb"):
            keeper = subprocess.Popen(
                line,
                cwd="/",
                env={"PATH": os.environ.get("PATH", os.defpath)},
                stdin=pipe,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[report],
                start_new_session=True,
            )
        assert keeper.stdout
        with keeper.stdout:
            if (first := keeper.stdout.readline()) != b"started\n":
                cause = first.decode(errors="replace").strip()
                raise CaselError(f"the sandbox for jobs did not start ({cause})")
        return int(json.load(reports)["child-pid"])
