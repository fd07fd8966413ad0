"""Print a script that completes casel's commands and flags.

Examples:
  eval "$(casel completion bash)"
  casel completion fish > ~/.config/fish/completions/casel.fish
"""

import argparse
import shlex

from casel.cli.main import COMMANDS, parser_for
from casel.sandboxes.errors import DONE

_BASH = """\
_casel() {{
  local words
  case $COMP_CWORD:${{COMP_WORDS[1]}}:${{COMP_WORDS[COMP_CWORD-1]}} in
    1:*) words={commands} ;;
{cases}
  esac
  COMPREPLY=($(compgen -W "$words" -- "${{COMP_WORDS[COMP_CWORD]}}"))
}}
complete -o default -F _casel casel"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run(args: argparse.Namespace) -> int:
    actions = {name: parser_for(name)._actions for name in COMMANDS}
    if args.shell == "zsh":
        print("autoload -U +X compinit bashcompinit && compinit && bashcompinit")
    print(_fish(actions) if args.shell == "fish" else _bash(actions))
    return DONE


def _words(actions: list[argparse.Action]) -> str:
    words = (action.option_strings or action.choices or () for action in actions)
    return shlex.quote(" ".join(word for some in words for word in some))


def _bash(commands: dict[str, list[argparse.Action]]) -> str:
    cases = []
    for name, actions in commands.items():
        cases += [
            f"    *:{name}:{flag}) words={shlex.quote(' '.join(action.choices))} ;;"
            for action in actions
            for flag in action.option_strings
            if action.choices
        ]
        cases.append(f"    *:{name}:*) words={_words(actions)} ;;")
    return _BASH.format(commands=shlex.quote(" ".join(commands)), cases="\n".join(cases))


def _fish(commands: dict[str, list[argparse.Action]]) -> str:
    return "\n".join(
        f"complete -c casel -fn __fish_use_subcommand -a {name} -d {shlex.quote(COMMANDS[name])}\n"
        f"complete -c casel -n '__fish_seen_subcommand_from {name}' -a {_words(actions)}"
        for name, actions in commands.items()
    )
