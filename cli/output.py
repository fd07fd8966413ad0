"""Printing, and asking the person at the terminal."""

import argparse
import json
import sys

from casel.harness.home import is_agent
from casel.harness.text import printable


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")


def emit(value: object) -> None:
    """Print one line of JSON."""
    print(json.dumps(value))


def show(text: str) -> None:
    """Print a result."""
    print(printable(text))


def say(text: str) -> None:
    """Print casel's own message, apart from any result."""
    print(f"casel: {printable(text)}", file=sys.stderr)


def person_is_present() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty() and not is_agent()


def prompt(question: str, seconds: float | None = None) -> str:
    """The person's reply; empty at the end of input, or if none comes within `seconds`."""
    print(printable(question), end=" ", file=sys.stderr, flush=True)
    if seconds is not None:
        import select
        import termios

        if not select.select([sys.stdin], [], [], seconds)[0]:
            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # half a reply must not answer the next
            print(f"\ncasel: no reply in {seconds:g} s; it is left for later", file=sys.stderr)
            return ""
    return sys.stdin.readline().strip()
