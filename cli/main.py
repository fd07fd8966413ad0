"""The entry point: find the command, run it, and turn errors into a line and an exit status."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from casel.cli.output import say
from casel.sandboxes import errors

COMMANDS = {
    "exec": "try a command in a sandbox, and keep what it did",
    "explain": "show how a command would be routed; runs nothing",
    "undo": "take back an action, a turn, a milestone or a run",
    "redo": "bring back what was last undone",
    "log": "print the timeline",
    "show": "print one entry of the timeline in full",
    "pending": "list what waits for a person",
    "approve": "let a waiting action, review or merge go ahead",
    "deny": "turn down what waits",
    "answer": "reply to a question",
    "watch": "checkpoint and gate each edit as it is saved",
    "init": "write a casel.toml for this project",
    "gate": "judge the working tree by its build and tests",
    "merge": "test branches as merged, and land the good ones",
    "verify": "check that a commit passed the gate",
    "run": "let an agent work through the milestones",
    "resume": "go on with a run that stopped",
    "report": "write a run's report as HTML or Markdown",
    "demo": "watch a scripted team build a small issue tracker",
    "batch": "do many runs and gates, here or on a cluster",
    "install": "put casel under Claude Code or Codex",
    "hook": "answer an agent host's hook",
    "mcp": "serve casel's tools over MCP",
    "calibrate": "refit the router on your journal and certify its threshold",
    "simulate": "reproduce the CASEL paper's simulation",
    "doctor": "say which backend is in use and what it does not protect",
    "gc": "free the disk space of old actions",
    "stop": "end the resident processes",
    "completion": "print a shell completion script",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise errors.UsageError(f"{message}; see `{self.prog} --help`")


def parser_for(name: str) -> Parser:
    """A command's module docstring is its help, and ends with an example."""
    module = import_module(f"casel.cli.{name}")
    parser = Parser(
        prog=f"casel {name}",
        description=module.__doc__,
        formatter_class=_formatter,
        allow_abbrev=False,
    )
    module.configure(parser)
    parser.set_defaults(handler=module.run)
    return parser


def _formatter(prog: str) -> argparse.HelpFormatter:
    # A fixed width spares argparse its import of shutil.
    return argparse.RawDescriptionHelpFormatter(prog, width=96)


def _dispatch(words: Sequence[str]) -> int:
    name = words[0] if words else "--help"
    if name in ("-h", "--help", "help"):
        print("usage: casel COMMAND [--help]\n\nLets coding agents work unattended.\n")
        print("\n".join(f"  {command:<11}{summary}" for command, summary in COMMANDS.items()))
        return errors.DONE if words else errors.USAGE
    if name == "--version":
        from importlib.metadata import version

        print("casel", version("casel"))
        return errors.DONE
    if name not in COMMANDS:
        from difflib import get_close_matches

        close = get_close_matches(name, COMMANDS, 1)
        hint = f"did you mean `casel {close[0]}`?" if close else "see `casel --help`"
        raise errors.UsageError(f"unknown command {name!r}; {hint}")
    if name in ("exec", "explain", "hook"):
        gc.set_threshold(100_000)  # these start before each command, and leave little garbage
    args = parser_for(name).parse_args(words[1:])
    status: int = args.handler(args)
    sys.stdout.flush()
    return status


def _report_bug() -> None:
    import traceback

    from casel.harness.home import state_home

    cause = traceback.format_exception_only(sys.exception())[-1].strip()
    log = os.path.join(state_home(), "error.log")
    try:
        os.makedirs(state_home(), 0o700, exist_ok=True)
        with open(log, "w", errors="backslashreplace") as file:
            traceback.print_exc(file=file)
        say(f"unexpected error: {cause} (details in {log})")
    except OSError:
        say(f"unexpected error: {cause}")


def _interrupt(number: int, _frame: object) -> NoReturn:
    raise SystemExit(128 + number)


def main(words: Sequence[str] | None = None) -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):
        # Unwind, so that containers and processes are cleaned up; `nohup` keeps its meaning.
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _interrupt)
    try:
        return _dispatch(sys.argv[1:] if words is None else words)
    except errors.CaselError as error:
        say(str(error))
        return error.status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        say(str(error))
        return errors.BROKEN
    except Exception:
        _report_bug()
        return errors.BROKEN
    finally:
        gc.freeze()  # or Python would take each module apart before it exits
