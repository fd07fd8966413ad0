"""A process that holds a project's idle containers between commands, one for each purpose.

A command takes a container's descriptors out, and puts them back if it left nothing running. So no
two commands share a container, and it ends with whichever of the two processes holds it.
"""

import json
import os
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

from casel.sandboxes import daemon
from casel.sandboxes.files import path_key, stamp_at
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners.container import leftovers

_MOST_IDLE = 6
_SECONDS_TO_ANSWER = 5
_MESSAGE_BYTES = 8192


class Idle(NamedTuple):
    facts: Any
    descriptors: Sequence[int]


def start(folders: Folders) -> None:
    """It is ready by the time that a container has started."""
    if daemon.is_enabled():
        argv = [sys.executable, "-P", "-m", __spec__.name, _folder(folders), folders.sandbox]
        daemon.start(_folder(folders), argv, daemon.python_variables())


def take(folders: Folders, purpose: str) -> Idle | None:
    with suppress(OSError, ValueError):
        if daemon.is_enabled():
            with daemon.connect(_folder(folders), _SECONDS_TO_ANSWER) as pool:
                _send(pool, Idle([purpose, None], []))
                idle = _receive(pool)
                return idle if idle.descriptors else None
    return None


def put(folders: Folders, purpose: str, idle: Idle) -> bool:
    """Whether the pool now has copies of the descriptors."""
    folder, deadline = _folder(folders), time.monotonic() + _SECONDS_TO_ANSWER
    while daemon.is_enabled() and time.monotonic() < deadline:
        try:
            with daemon.connect(folder, _SECONDS_TO_ANSWER) as pool:
                _send(pool, idle._replace(facts=[purpose, idle.facts]))
                return bool(_receive(pool).facts)
        except (FileNotFoundError, ConnectionRefusedError):
            if not daemon.is_running(folder):
                break
            time.sleep(0.01)  # it is starting
        except (OSError, ValueError):
            break
    return False


def remove_idle(folders: Folders) -> None:
    daemon.stop_all(folders.state_home, _kind(folders))
    leftovers.remove_all(folders.sandbox)


def _kind(folders: Folders) -> str:
    return f"containers-{path_key(folders.state)}."


def _folder(folders: Folders) -> str:
    """Other code may speak otherwise to a container."""
    here = os.path.dirname(__file__)
    code = [stamp_at(f"{here}/{name}") for name in sorted(os.listdir(here)) if name[-3:] == ".py"]
    return daemon.folder_of(folders.state_home, _kind(folders) + path_key(repr(code))[-8:])


def _send(peer: socket.socket, message: Idle) -> None:
    socket.send_fds(peer, [json.dumps(message.facts).encode()], message.descriptors)


def _receive(peer: socket.socket) -> Idle:
    text, descriptors, _, _ = socket.recv_fds(peer, _MESSAGE_BYTES, 2)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return Idle(json.loads(text), descriptors)


class _Pool:
    def __init__(self) -> None:
        self._idle: dict[str, tuple[float, Idle]] = {}  # the oldest first

    def answer(self, caller: socket.socket) -> None:
        caller.settimeout(_SECONDS_TO_ANSWER)
        (purpose, facts), descriptors = _receive(caller)
        _, earlier = self._idle.pop(purpose, (0, Idle(None, [])))
        try:
            if descriptors:
                self._idle[purpose] = time.monotonic(), Idle(facts, descriptors)
            _send(caller, Idle(True, []) if descriptors else earlier)
        finally:
            _close(earlier)

    def trim(self, most: int) -> None:
        for purpose, (since, _) in list(self._idle.items()):
            if len(self._idle) > most or time.monotonic() > since + daemon.IDLE_SECONDS:
                _close(self._idle.pop(purpose)[1])


def _close(idle: Idle) -> None:
    for descriptor in idle.descriptors:
        os.close(descriptor)


def main(folder: str, sandbox: str) -> None:
    pool = _Pool()
    with closing(daemon.Daemon(folder, [sandbox])) as own:
        if own.is_wanted():
            own.listen()
        while own.wait(own.listener.fileno()):
            with suppress(OSError, ValueError), own.listener.accept()[0] as caller:
                pool.answer(caller)
            pool.trim(_MOST_IDLE)
            own.note_use()
        own.listener.close()
        pool.trim(0)
        leftovers.remove_all(sandbox)


if __name__ == "__main__":
    main(*sys.argv[1:])
