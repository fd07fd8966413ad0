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

from casel.gates.watch.loop import Watch, follow
from casel.harness.text import printable
from casel.harness.workspace import Workspace
from casel.sandboxes import errors
from casel.sandboxes.files import locked

_COLOURS = {"green": "green", "red$": "red", "error": "red", "(not )?rolled back": "yellow"}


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

    def tell(message: str) -> None:
        first, *rest = printable(message).split("\n")
        line = Text(first)
        for start, colour in _COLOURS.items():
            line.highlight_regex(f"^{start}", f"bold {colour}")
        lines = [Text(time.strftime("%H:%M:%S ")) + line, *(Text(f"  {more}") for more in rest)]
        console.print(*lines, sep="\n")

    with ExitStack() as stack:
        try:
            stack.enter_context(
                locked(os.path.join(ws.state, "watch.lock"), fcntl.LOCK_EX | fcntl.LOCK_NB)
            )
        except BlockingIOError:
            raise errors.FailedError("another `casel watch` is running in this checkout") from None
        tell(f"watching {ws.root}; Ctrl-C stops")
        follow(Watch(ws, tell, args.base, args.rollback), args.settle)
    return errors.DONE
