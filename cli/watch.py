"""Checkpoint each edit as it is saved, by any editor or agent, and show green or red.

`casel undo` takes a checkpoint back. Stop watching with Ctrl-C.

Example:
  casel watch --rollback
"""

import argparse
import fcntl
import os
import time
from contextlib import ExitStack

from rich.console import Console
from rich.text import Text

from casel.gates.watch.loop import Message, Watch, follow
from casel.harness.text import printable
from casel.harness.workspace import Workspace
from casel.sandboxes import errors
from casel.sandboxes.files import locked

_STYLES = {
    "changed": "",
    "green": "bold green",
    "red": "bold red",
    "error": "bold red",
    "rolled back": "bold yellow",
    "not rolled back": "bold yellow",
    "restored": "bold yellow",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rollback", action="store_true", help="take back a change that turns green to red"
    )
    parser.add_argument("--base", metavar="REF", help="as for `casel gate`")
    parser.add_argument(
        "--settle",
        type=float,
        default=1.0,
        metavar="SECONDS",
        help="the pause that ends a change (default: 1)",
    )


def run(args: argparse.Namespace) -> int:
    if not 0.05 <= args.settle <= 3600:
        raise errors.UsageError("--settle must be from 0.05 to 3600 seconds")
    ws, console = Workspace.open(), Console(soft_wrap=True)

    def tell(message: Message) -> None:
        rest = printable(message.text).replace("\n", "\n  ")
        kind = (message.kind, _STYLES[message.kind])
        console.print(Text.assemble(time.strftime("%H:%M:%S "), kind, rest))

    with ExitStack() as stack:
        try:
            stack.enter_context(
                locked(os.path.join(ws.state, "watch.lock"), fcntl.LOCK_EX | fcntl.LOCK_NB)
            )
        except BlockingIOError:
            raise errors.FailedError("another `casel watch` is running in this checkout") from None
        console.print(
            Text(time.strftime("%H:%M:%S ") + printable(f"watching {ws.root}; Ctrl-C stops"))
        )
        follow(Watch(ws, tell, args.base, args.rollback), args.settle)
    return errors.DONE
