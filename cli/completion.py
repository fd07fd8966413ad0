"""Print a script that completes casel's commands and flags.

Examples:
  eval "$(casel completion bash)"
  casel completion fish > ~/.config/fish/completions/casel.fish
"""

import argparse

import shtab

from casel.cli import dispatch
from casel.cli.main import COMMANDS
from casel.sandboxes.errors import DONE

# So that `eval` works in a zsh whose completion has not been set up.
_ZSH_SETUP = "(( $+functions[compdef] )) || { autoload -U compinit && compinit }"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run(args: argparse.Namespace) -> int:
    parser = argparse.ArgumentParser(prog="casel")
    for flag in ("--verbose", "--version"):
        parser.add_argument(flag, action="store_true")
    commands = parser.add_subparsers()
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        dispatch.configure(command, name)
        command.description = summary
        for action in command._actions:
            if action.nargs != 0 and not action.choices:
                vars(action)["complete"] = shtab.FILE
    print(shtab.complete(parser, args.shell, preamble=_ZSH_SETUP if args.shell == "zsh" else ""))
    return DONE
