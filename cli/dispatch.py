"""Find a command, run it, and turn errors into a line and an exit status."""

import argparse
import errno
import functools
import gc
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, NoReturn

from casel.cli import diagnostics
from casel.cli.output import say
from casel.sandboxes import debug, errors

_VERBOSE = ("-v", "--verbose")


class Parser(argparse.ArgumentParser):
    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A command with `paths` takes them after `--`, which argparse would pass over."""
        if self.get_default("paths") is None or "--" not in args:
            return super().parse_args(args, namespace)
        end = args.index("--")
        if not args[end + 1 :]:  # an empty list from a script must not come to mean all paths
            self.error("no path follows `--`")
        return super().parse_args(args[:end], argparse.Namespace(paths=args[end + 1 :]))

    def error(self, message: str) -> NoReturn:
        raise errors.UsageError(f"{message}; see `{self.prog} --help`")


@functools.cache
def parser_for(name: str) -> Parser:
    """A command's module docstring is its help, and ends with an example."""
    parser = Parser(prog=f"casel {name}", formatter_class=_formatter, allow_abbrev=False)
    configure(parser, name)
    return parser


def configure(parser: argparse.ArgumentParser, name: str) -> None:
    module = import_module(f"casel.cli.{name}")
    parser.description = module.__doc__
    module.configure(parser)
    parser.add_argument(*_VERBOSE, action="store_true", help="log each step to standard error")
    parser.set_defaults(handler=module.run)


def _formatter(prog: str) -> argparse.HelpFormatter:
    # A fixed width spares argparse its import of shutil.
    return argparse.RawDescriptionHelpFormatter(prog, width=96)


def run(commands: Mapping[str, str], words: Sequence[str]) -> int:
    """`commands` has the name and the summary of each."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        # Unwind, so that containers and processes are cleaned up; `nohup` keeps its meaning.
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _interrupt)
    try:
        return _dispatch(commands, words)
    except errors.CaselError as error:
        say(str(error))
        return error.status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        debug.log("cli", "%s", diagnostics.traceback_of(error))
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        say(f"{error}; `casel gc` frees some" if is_full else str(error))
        return errors.BROKEN
    except Exception as error:
        say(diagnostics.save_traceback(error))
        if list(words[:1]) == ["hook"] and list(words[1:2]) != ["run"]:
            return errors.USAGE  # a hook that cannot even be imported must still block the tool
        return errors.BROKEN
    finally:
        gc.freeze()  # or Python would take each module apart before it exits


def _dispatch(commands: Mapping[str, str], words: Sequence[str]) -> int:
    verbose = os.environ.get("CASEL_DEBUG", "") not in ("", "0")
    if words and words[0] in _VERBOSE:
        verbose, words = True, words[1:]
    if len(words) > 1 and words[0] == "help":
        words = [words[1], "--help"]
    if not words or words[0] in ("-h", "--help", "help"):
        print("usage: casel [--version] [-v] COMMAND [--help]\n")
        print("Lets coding agents work unattended.\n")
        print("\n".join(f"  {command:<11}{summary}" for command, summary in commands.items()))
        return errors.DONE if words else errors.USAGE
    name = words[0]
    if name == "--version":
        from importlib.metadata import version

        print("casel", version("casel"))
        return errors.DONE
    if name not in commands:
        from difflib import get_close_matches

        hint = "see `casel --help`"
        if close := get_close_matches(name, commands, 1):
            hint = f"did you mean `casel {close[0]}`?"
        raise errors.UsageError(f"unknown command {name!r}; {hint}")
    gc.set_threshold(100_000)  # imports make many objects, and next to no garbage
    args = parser_for(name).parse_args(words[1:])
    if verbose or args.verbose:
        diagnostics.show_debug_log()
    debug.log("cli", "%s starts in process %d", name, os.getpid())
    status: int = args.handler(args)
    sys.stdout.flush()
    debug.log("cli", "%s ends with status %d", name, status)
    return status


def _interrupt(number: int, _frame: object) -> NoReturn:
    raise SystemExit(128 + number)
