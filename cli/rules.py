"""List or remove the rules that `approve --always` and `init` have stored for this repository.

Rules in casel.toml are not among them.

Examples:
  casel rules
  casel rules remove 5b1c09e2
"""

import argparse

from casel.cli.output import add_json_flag, emit, say, show
from casel.cli.remembering import json_of, line_of
from casel.harness import home
from casel.harness.actions import RememberedRule
from casel.harness.journal.ids import only_match
from casel.harness.remembered import store
from casel.sandboxes.errors import DONE, UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("verb", nargs="?", choices=("list", "remove"), default="list", help="default: list")
    add("ids", nargs="*", metavar="ID", help="of the rules to remove")
    add("--all", action="store_true", help="remove every rule")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    removes = args.verb == "remove"
    if bool(args.ids) + args.all != removes:
        raise UsageError(
            "use `casel rules`, `casel rules remove ID...` or `casel rules remove --all`"
        )
    root = home.find_root()
    rules = store.rules_of(root)
    if args.ids:
        rules = [_named(id, rules) for id in args.ids]
    if removes:
        store.remove(root, rules)
    for rule in rules:
        if args.json:
            emit(json_of(rule))
        else:
            show(f"removed {rule.id}  {rule.text}" if removes else line_of(rule))
    if not rules and not args.json:
        say("no rule is stored; `casel approve --always ID` and `casel init --rules` store them")
    return DONE


def _named(typed: str, rules: list[RememberedRule]) -> RememberedRule:
    by_id = {rule.id: rule for rule in rules}
    id = only_match(typed, {id: rule.text for id, rule in by_id.items()})
    if id not in by_id:
        raise UsageError(f"no rule has the id {typed!r}; see `casel rules`")
    return by_id[id]
