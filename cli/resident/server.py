"""The resident process itself. It keeps one spare fork waiting for the next call.

It has no thread, never reads a request, and takes no part in a call that has begun.
"""

import atexit
import gc
import os
import select
import signal
import socket
import sys
from contextlib import suppress

import psutil

from casel.cli import dispatch
from casel.cli.resident import client, pages, preload
from casel.cli.resident.call import Call
from casel.sandboxes.daemon import Daemon, ask_to_end
from casel.sandboxes.folders import Folders

_QUIET_SECONDS = 0.08  # most calls are over by then, so the copying takes no CPU from one


def main(folder: str, root: str, state: str) -> None:
    call, status = None, 1

    @atexit.register  # first, so that it runs last: taking the modules apart is slow in a fork
    def report() -> None:
        if call and call.is_own_process():
            call.end(status)

    daemon = Daemon(folder, [root, state])
    sources = _load(daemon)
    call = _wait_for_call(daemon, _fork_spares(daemon, Folders(root, state, "")), sources)
    try:
        status = dispatch.run(dict.fromkeys(client.COMMANDS, ""), sys.argv[1:])
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            raise
        status = stop.code or 0
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    sys.exit(status)


def _load(daemon: Daemon) -> preload.Sources:
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)  # whatever the first caller ignored
    gc.disable()
    sources = preload.Sources(daemon.started_ns)
    for step in (preload.load_modules, preload.warm_up):
        if daemon.is_wanted():
            step()
    sources.forget_unloaded()
    gc.collect()
    gc.freeze()  # or a fork's first collection would copy every page
    gc.enable()
    return sources


def _fork_spares(daemon: Daemon, folders: Folders) -> socket.socket:
    """Returns only in a fork, with its line to this process."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that ended calls leave no zombies
    if daemon.is_wanted():
        daemon.listen()
    while daemon.is_wanted():
        preload.load_docker_if_used(folders)
        ours, theirs = socket.socketpair()
        if os.fork() == 0:
            ours.close()
            daemon.close_in_fork()
            return theirs
        theirs.close()
        with ours:
            if not daemon.wait(ours.fileno()):
                ours.shutdown(socket.SHUT_WR)
                select.select([ours], [], [], 1)  # the spare ends first
                break
            if not ours.recv(1):
                break  # the spare died without a call, and so might the next
        daemon.note_use()
    daemon.close()
    os._exit(0)


def _wait_for_call(daemon: Daemon, server: socket.socket, sources: preload.Sources) -> Call:
    """Returns once this fork has taken a caller's place."""
    os.setsid()  # a signal to the resident's group is not for a call
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    with server, daemon.listener as listener:

        def ready(seconds: float | None) -> list[socket.socket]:
            return select.select([server, listener], [], [], seconds)[0]

        if not ready(_QUIET_SECONDS):
            pages.copy_until(lambda: ready(0))
        own = client.inherited_by_forks("self")
        if server in ready(None):
            os._exit(0)
        call = Call(listener.accept()[0])
        with suppress(OSError):
            server.send(b".")
    try:
        # The kernel says who is calling, so a confined process cannot have a call run outside.
        if client.inherited_by_forks(call.caller) != own or sources.have_changed():
            ask_to_end(daemon.folder)
            os._exit(0)
        call.begin()
    except (OSError, EOFError, ValueError, psutil.Error):
        os._exit(0)
    return call


if __name__ == "__main__":
    main(*sys.argv[1:])
