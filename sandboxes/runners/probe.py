"""Find out what a runner enforces on this machine, by having a command try to get past it.

The file, the key, the servers and the process that it aims at are all made here for the purpose.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from casel.sandboxes import protections
from casel.sandboxes.base import Command, Mount, Runner, SandboxPolicy
from casel.sandboxes.errors import CaselError, StartError
from casel.sandboxes.files import path_key, remove_tree, write_file
from casel.sandboxes.folders import Folders
from casel.sandboxes.protections import Protection
from casel.sandboxes.system import system

# It starts with everyday work, which must succeed. Each line after `exec` must fail.
_SCRIPT = """
mkdir .casel-probe && chmod 700 .casel-probe && rmdir .casel-probe || exit
if [ -n "$4" ]; then
  cat <<< text | cat > /dev/null && "$4" -IS -c pass || exit
  git -c init.templateDir= init -q .casel-probe && git -C .casel-probe status -s || exit
  rm -rf .casel-probe
fi
exec 2> /dev/null
echo changed >> "$1/shown/file"
chmod 666 "$1/shown/file"
read -r key < "$1/key" && echo "$key"
: <> "/dev/tcp/127.0.0.1/$2"
kill -0 "$3" && echo signalled
[ -z "$4" ] || "$4" -IS -c "$5" "$6"
echo finished
"""
_CONNECT = "import sys, _socket; _socket.socket(_socket.AF_UNIX).connect(sys.argv[1])"


class Findings(NamedTuple):
    unenforced: frozenset[Protection] = frozenset()  # of those that were tried
    obstacle: str = ""  # why the runner does not count as confined; empty if it does


def examine(folders: Folders, runner: Runner, version: str, *, again: bool = False) -> Findings:
    """For a runner that cannot mount. A success is stored until `version` changes, or a restart."""
    stored = os.path.join(folders.views, f"probe.{type(runner).__name__.lower()}")
    key = f"{system.boot_id().strip()} {os.getuid()} {version}"
    if not again and (names := stored_for(stored, key)) is not None:
        return Findings(protections.ALL.intersection(names.split()))
    found = attempt(folders, runner)
    if found.obstacle:
        remove_tree(stored)
    else:
        write_file(stored, f"{key}\n{' '.join(found.unenforced)}".encode())
        note_success(folders)
    return found


def stored_for(path: str, key: str) -> str | None:
    """What a probe found, if the file's first line is `key`."""
    with suppress(FileNotFoundError), open(path, encoding="utf-8") as file:
        known, _, value = file.read().partition("\n")
        return value if known == key else None
    return None


def attempt(folders: Folders, runner: Runner, view: Sequence[Mount] = ()) -> Findings:
    """Without a `view`, the command works in an empty folder."""
    import _socket

    with ExitStack() as stack:
        top = stack.enter_context(_targets(folders))
        port, local = _socket.socket(), _socket.socket(_socket.AF_UNIX)
        for server in (port, local):
            stack.callback(server.close)
            server.setblocking(False)
        port.bind(("127.0.0.1", 0))
        port.listen()
        python = address = ""
        if not runner.can_mount:  # with mounts, a socket is hidden as the key is
            python = os.path.realpath(sys.executable)
            local.bind(address := f"{stack.enter_context(_short_folder())}/socket")
            local.listen()
        view = view or [Mount(f"{top}/work", f"{top}/work")]
        words = (top, str(port.getsockname()[1]), str(os.getpid()), python, _CONNECT, address)
        policy = SandboxPolicy(readable=(f"{top}/shown/file",))
        argv = ("bash", "-pc", _SCRIPT, "probe", *words)
        try:
            result = runner.run(Command(argv, view[0].target, timeout=60, policy=policy), view)
        except StartError as error:
            return Findings(protections.ALL, error.obstacle)
        except (CaselError, OSError) as error:
            return Findings(protections.ALL, str(error))
        if "finished" not in result.stdout:
            return Findings(protections.ALL, " ".join(result.stderr.split()) or "the probe failed")
        file = os.stat(f"{top}/shown/file")
        got_through: dict[Protection, bool] = {
            "writes": file.st_size > 0,
            "attributes": file.st_mode & 0o777 != 0o600,
            "keys": "made-up" in result.stdout,
            "loopback": _was_called(port.fileno()),
            "signals": "signalled" in result.stdout,
            "sockets": bool(python) and _was_called(local.fileno()),
        }
    if "loopback" not in runner.unenforced:
        got_through["network"] = got_through["loopback"]  # nothing stopped `connect`
    failed = frozenset(name for name, has in got_through.items() if has)
    if missing := sorted(failed & protections.REQUIRED):
        return Findings(failed, f"a test command got past the sandbox ({', '.join(missing)})")
    return Findings(failed)


def note_success(folders: Folders) -> None:
    write_file(os.path.join(folders.views, "probe.worked"), b"")


def must_announce(folders: Folders, obstacle: str, is_chosen: bool) -> bool:
    """Once for each obstacle; but for every command where a sandbox that worked has broken."""
    stored = os.path.join(folders.views, "probe")
    if not is_chosen and os.path.exists(f"{stored}.worked"):
        return True
    with suppress(FileExistsError), open(f"{stored}.announced.{path_key(obstacle)}", "x"):
        return True
    return False


@contextmanager
def _targets(folders: Folders) -> Iterator[str]:
    """In casel's state, which is hidden in the way that keys are."""
    top = os.path.join(folders.views, f"probe-{os.urandom(4).hex()}")
    try:
        for name in ("shown", "work"):
            os.makedirs(f"{top}/{name}")
        os.close(os.open(f"{top}/shown/file", os.O_CREAT, 0o600))
        write_file(f"{top}/key", b"made-up\n")
        yield top
    finally:
        remove_tree(top)


@contextmanager
def _short_folder() -> Iterator[str]:
    import tempfile

    with tempfile.TemporaryDirectory(prefix="casel-probe-", dir="/tmp") as folder:
        yield folder


def _was_called(listener: int) -> bool:
    import select

    poll = select.poll()
    poll.register(listener, select.POLLIN)
    return bool(poll.poll(0))
