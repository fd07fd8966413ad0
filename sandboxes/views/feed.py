"""Which paths of a workspace, or of a kept copy, may have changed, without a scan.

A process of its own (`feed_server`) watches that folder. It is started by the first question,
and ends as the resident process does. Whenever it cannot be sure, the answer is "scan".

The kernel reports two kinds of write late or never: one through a memory map shows when the file
is closed, and one through a hard link that is outside the workspace, or removed again before the
next question, does not show.

Only Linux has a feed. macOS's FSEvents may deliver an event after a later cookie's, so no answer
would be known to be complete.
"""

import marshal
import os
import re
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
# For each of inotify's limits, a value that is enough for large projects.
_AMPLE = {"max_user_watches": 1_048_576, "max_queued_events": 262_144, "max_user_instances": 1024}
_MAKES_HARD_LINK = re.compile(r"\bln +(?!-\w*s)|\blink\(")


class Changed(NamedTuple):
    # Relative to the workspace, with ignored files and `.git`. A folder stands for everything
    # below it, and so may a path that is no folder any more. `FOLDER/.` stands for that folder's
    # own attributes. None means unknown: scan.
    paths: set[str] | None
    position: str  # for the next question; empty if there is no feed
    low_limit: str = ""  # the kernel's setting that is to blame for a scan


def changed_since(folders: Folders, position: str) -> Changed:
    """What may have changed since the call that returned `position`. Ask first, then scan."""
    if sys.platform != "linux" or not daemon.is_enabled():
        return Changed(None, "")
    try:
        with debug.timed("feed", "ask for changes since %r", position), _connect(folders) as feed:
            feed.sendall(os.fsencode(position))
            feed.shutdown(socket.SHUT_WR)
            with feed.makefile("rb") as answer:
                return Changed(*marshal.loads(answer.read()))
    except (OSError, EOFError, ValueError) as error:
        debug.log("feed", "no answer: %r", error)
        return Changed(None, "")


def may_miss_writes_of(text: str) -> bool:
    """Whether a command's text makes a hard link, which it could write through and remove."""
    return bool(_MAKES_HARD_LINK.search(text))


def advice(folders: Folders, low_limits: set[str]) -> list[str]:
    """Notes on how to raise these limits. Each is given once for a workspace."""
    notes = []
    for limit in sorted(low_limits & _AMPLE.keys()):
        if folders.is_first_time(limit):
            with open(f"/proc/sys/fs/inotify/{limit}") as file:
                value = max(_AMPLE[limit], 2 * int(file.read()))
            notes.append(
                "casel had to scan all files for changes, which is slower, as a limit of inotify "
                f"is too low; `sudo sysctl fs.inotify.{limit}={value}` raises it"
            )
    return notes


def _connect(folders: Folders) -> socket.socket:
    name = f"feed-{path_key(folders.root)}.{_variant()}"
    folder = daemon.folder_of(folders.state_home, name)
    try:
        return daemon.connect(folder, _ANSWER_SECONDS)
    except (FileNotFoundError, ConnectionRefusedError):
        module = "casel.sandboxes.views.feed_server"
        argv = [sys.executable, "-P", "-m", module, folder, folders.root, folders.state]
        if not daemon.start(folder, argv, daemon.python_variables()):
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
