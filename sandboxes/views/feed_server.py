"""The process that answers `feed.changed_since` for one workspace, or for one kept copy."""

import marshal
import select
import socket
import sys
from contextlib import closing, suppress

from casel.sandboxes.daemon import Daemon
from casel.sandboxes.files import remove_tree
from casel.sandboxes.views.watched_tree import WatchedTree

_BATCH_SECONDS = 0.02  # so that a busy writer does not wake this process for each write


def serve(daemon: Daemon, tree: WatchedTree) -> None:
    daemon.listen()
    questions = daemon.listener.fileno()
    while ready := daemon.wait(questions, *tree.descriptors()):
        if questions in ready:
            with daemon.listener.accept()[0] as caller:
                _answer(caller, tree)
            daemon.note_use()
        else:
            tree.read_events()
            select.select([questions], [], [], _BATCH_SECONDS)


def _answer(caller: socket.socket, tree: WatchedTree) -> None:
    caller.settimeout(5)
    try:
        with caller.makefile("rb") as question:
            position = question.read(100).decode("ascii", "replace")
    except OSError:
        return
    answer = marshal.dumps((*tree.changed_since(position), tree.low_limit))
    with suppress(OSError):
        caller.sendall(answer)


def main(folder: str, root: str, state: str) -> None:
    try:
        daemon = Daemon(folder, [root, state])
    except OSError:
        remove_tree(folder)  # or each question would wait for this process to start
        raise
    with closing(daemon):
        if daemon.is_wanted():
            serve(daemon, WatchedTree(root))


if __name__ == "__main__":
    main(*sys.argv[1:])
