"""Write a casel.toml with checks for pytest, Node, vitest, Go, Cargo, Maven or make.

A casel.toml that has no check yet is added to; one that has is left alone. At a terminal it
also offers a starter set of remembered rules, for pushing branches and working on pull requests.

Examples:
  casel init --rules
  casel init && git add casel.toml && git commit -m "Add casel" && casel gate
"""

import argparse
import os
import tomllib

from casel.cli import remembering
from casel.cli.output import person_is_present, prompt, show
from casel.gates import trees
from casel.gates.contents import Contents
from casel.gates.detect import first_checks
from casel.harness.home import find_root, require_person
from casel.harness.remembered.calls import starter_rules
from casel.harness.remembered.store import rules_of
from casel.harness.settings import load
from casel.harness.settings.limit import read_limited
from casel.sandboxes import errors


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rules", action="store_true", help="only store the starter set of remembered rules"
    )


def run(args: argparse.Namespace) -> int:
    root = find_root()
    if args.rules:
        require_person("`casel init --rules`")
        if not (rules := starter_rules(root, os.environ)):
            raise errors.UsageError("a rule is for one remote: `git remote add origin URL` first")
        remembering.offer(root, rules, may_ask=True)
        return errors.DONE
    path = os.path.join(root, load.FILE)
    present = read_limited(path) if os.path.lexists(path) else b""
    if load.parse(present).check:
        raise errors.UsageError(f"{path} has checks already; it was left as it is")
    toolchains = first_checks.detect(Contents(root, trees.working_tree(root)))
    if not toolchains:
        raise errors.UsageError(
            f"{root} has no pytest, Node, Go, Cargo, Maven or make project at its top: "
            f"write a [[check]] table with `name` and `run` in {load.FILE}"
        )
    has_gate_table = "gate" in tomllib.loads(present.decode("utf-8-sig"))
    text = first_checks.as_toml(toolchains, with_gate_table=not has_gate_table)
    addition = ("\n" * bool(present) + text).encode()
    load.parse(present + addition)
    with open(path, "ab") as file:
        file.write(addition)
    show(f"{'Added to' if present else 'Wrote'} {path}:\n\n{text}")
    show("Commit it on the default branch, where the gate reads its rules. Then run `casel gate`.")
    _offer_starter_rules(root)
    return errors.DONE


def _offer_starter_rules(root: str) -> None:
    stored = rules_of(root)
    if not (rules := [rule for rule in starter_rules(root, os.environ) if rule not in stored]):
        return
    if not person_is_present():
        show("So that pushing branches and pull requests need no approval: `casel init --rules`.")
        return
    remembering.announce("to let agents work on pull requests unasked, casel can store", rules)
    if prompt("Store them? [y/N]").lower() in ("y", "yes"):
        remembering.store(root, rules)
