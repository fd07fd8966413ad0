"""Try the `notify` command of your own settings, which runs whenever something starts to wait.

Example:
  casel notify
"""

import argparse
from contextlib import suppress

from casel.cli.output import say
from casel.harness import home
from casel.harness.actions import Request
from casel.harness.notify import send, start
from casel.harness.text import one_line
from casel.sandboxes.errors import DONE, FailedError, UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no flags."""


def run(args: argparse.Namespace) -> int:
    home.require_person("`casel notify`")
    root = ""
    with suppress(UsageError):
        root = home.find_root()
    request = Request("", "test", "casel notify", "nothing needs your decision")
    try:
        if not send.send(request, root):
            raise UsageError(
                f'no command is set: write `notify = "COMMAND"` into {home.user_settings_file()}'
            )
    except FailedError as error:
        start.note_result(one_line(str(error), 600))
        raise FailedError(f"the notify command failed: {error}") from None
    start.note_result("")
    say("the notify command ran")
    return DONE
