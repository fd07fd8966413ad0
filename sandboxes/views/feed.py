"""Which paths of a workspace may have changed, without a scan.

A process of its own (`feed_server`) watches the workspace. It is started by the first question,
and ends as the resident process does. Whenever it cannot be sure, the answer is "scan".

The kernel reports two kinds of write late or never: one through a memory map shows when the file
is closed, and one through a hard link that is outside the workspace, or removed again before the
next question, does not show.
"""

import marshal
import os
import socket
import sys
import time
import zlib
from typing import NamedTuple

from casel.sandboxes import daemon, debug
from casel.sandboxes.files import path_key, stamp_at
from casel.sandboxes.folders import Folders

_START_SECONDS = 3
_ANSWER_SECONDS = 20  # the first answer waits for a walk over all folders


class Changed(NamedTuple):
    # Relative to the workspace, with ignored files and `.git`. A folder stands for everything
    # below it, and so may a path that is no folder any more. None means unknown: scan.
    paths: set[str] | None
    position: str  # for the next question


def changed_since(folders: Folders, position: str) -> Changed:
    """What may have changed since the call that returned `position`. Ask first, then scan."""
    if not daemon.is_enabled():
        return Changed(None, "")
    try:
        with debug.timed("feed", "ask for changes since %r", position), _connect(folders) as feed:
            feed.sendall(os.fsencode(position))
            feed.shutdown(socket.SHUT_WR)
            with feed.makefile("rb") as answer:
                paths, position = marshal.loads(answer.read())
    except (OSError, EOFError, ValueError) as error:
        debug.log("feed", "no answer: %r", error)
        return Changed(None, "")
    return Changed(paths, position)


def _connect(folders: Folders) -> socket.socket:
    name = f"feed-{path_key(folders.root)}.{_variant()}"
    folder = daemon.folder_of(folders.state_home, name)
    try:
        return daemon.connect(folder, _ANSWER_SECONDS)
    except (FileNotFoundError, ConnectionRefusedError):
        module = "casel.sandboxes.views.feed_server"
        argv = [sys.executable, "-P", "-m", module, folder, folders.root, folders.state]
        needed = ("PYTHON", "LANG", "LC_", "LD_", "HOME")
        env = {key: value for key, value in os.environ.items() if key.startswith(needed)}
        if not daemon.start(folder, argv, env):
            raise
    # It starts sooner than a scan ends.
    deadline = time.monotonic() + _START_SECONDS
    while True:
        try:
            return daemon.connect(folder, _ANSWER_SECONDS)
        except (FileNotFoundError, ConnectionRefusedError):
            if time.monotonic() > deadline or not os.path.isdir(folder):
                raise
            time.sleep(0.005)


def _variant() -> str:
    """Other code, mounts, rights or another encoding of names need another process."""
    here = os.path.dirname(__file__)
    names = ("feed.py", "feed_server.py", "watched_tree.py")
    code = [stamp_at(os.path.realpath(os.path.join(here, name))) for name in names]
    caller = (os.readlink("/proc/self/ns/mnt"), os.geteuid(), sys.getfilesystemencoding())
    return f"{zlib.crc32(repr((code, caller)).encode()):08x}"
