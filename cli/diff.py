"""Print the net change made through casel, without your own edits, as a patch for `git apply`.

By default it is that of the last day of work, and of all before it since the last commit.

Examples:
  casel diff
  casel diff --last-prompt
  casel diff --since 3fa9 -- src
"""

import argparse
import sys

from casel.cli import worktrees
from casel.cli.output import say
from casel.cli.selection import add_status_selection, selection_of
from casel.harness.journal import space
from casel.harness.rewind.patch import patch
from casel.harness.rewind.status import summary
from casel.harness.text import printable
from casel.sandboxes.errors import DONE

_STYLES = {"d": "bold", "@": "cyan", "+": "green", "-": "red"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_status_selection(parser)


def run(args: argparse.Namespace) -> int:
    workspace = worktrees.here_with(args.id or args.point)
    journal, root, is_read = workspace.journal, workspace.root, sys.stdout.isatty()
    with space.in_use(journal):
        found = summary(journal, root, selection_of(args, root))
        text = patch(journal.store, root, found.edits, binary=not is_read)
    if is_read:
        _show(text)
    else:
        sys.stdout.buffer.write(text)
    sys.stdout.flush()
    for note in found.notes:
        say(note)
    return DONE


def _show(text: bytes) -> None:
    from rich.console import Console

    console = Console(soft_wrap=True, highlight=False)
    with console:
        for line in printable(text.decode(errors="backslashreplace")).splitlines():
            console.out(line, style=_STYLES.get(line[:1]))
