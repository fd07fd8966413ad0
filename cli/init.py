"""Write a casel.toml for this project, run its checks, and show that a lost test is noticed.

It knows pytest, Mocha, Jest, Vitest, node --test, npm workspaces, Go, Cargo, Maven, CMake and make.
A casel.toml that has no check yet is added to; one that has is left alone. At a terminal it
also offers a starter set of remembered rules, for pushing branches and working on pull requests.

Examples:
  casel init --rules
  casel init && git add casel.toml && git commit -m "Add casel" && casel gate
"""

import argparse
import os
import sys

from casel.cli import remembering
from casel.cli.output import person_is_present, prompt, show
from casel.gates import trees
from casel.gates.contents import Contents
from casel.gates.detect import first_checks, proof, settings_text
from casel.harness.home import find_root, require_person
from casel.harness.remembered.calls import starter_rules
from casel.harness.remembered.store import rules_of
from casel.harness.settings import load
from casel.harness.settings.limit import read_limited
from casel.harness.workspace import Workspace
from casel.sandboxes import errors
from casel.sandboxes.files import write_file


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--no-proof", action="store_true", help="only write the checks, and run nothing")
    add("--prove", action="store_true", help="only try the checks that casel.toml has already")
    add("--rules", action="store_true", help="only store the starter set of remembered rules")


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
    has_checks = bool(load.parse(present).check)
    if args.prove:
        if not has_checks:
            raise errors.UsageError(f"{path} has no check to try: run `casel init`")
        return errors.DONE if _prove(root) else errors.FAILED
    if has_checks:
        raise errors.UsageError(
            f"{path} has checks already; it was left as it is. `casel init --prove` tries them"
        )
    toolchains = first_checks.detect(Contents(root, trees.working_tree(root)))
    if not toolchains:
        raise errors.UsageError(
            f"{root} has no pytest, Node, Go, Cargo, Maven, CMake or make project at its top: "
            f"write a [[check]] table with `name` and `run` in {load.FILE}"
        )
    content = settings_text.with_checks(present, toolchains)
    load.parse(content)
    _write(os.path.realpath(path), present, content)
    text = content.decode("utf-8-sig").replace("\r\n", "\n")
    show(f"{'Added to' if present else 'Wrote'} {path}:\n\n{text}")
    if args.no_proof:
        show(
            "The checks have not been run. `casel init --prove` shows whether they guard the tests."
        )
    else:
        try:
            _prove(root)
        except errors.UsageError as error:
            show(f"Not proved: the checks could not be run: {error}")
    show("Commit it on the default branch, where the gate reads its rules. Then run `casel gate`.")
    _offer_starter_rules(root)
    return errors.DONE


def _write(path: str, present: bytes, content: bytes) -> None:
    if content.startswith(present):
        with open(path, "ab") as file:
            file.write(content.removeprefix(present))
    else:
        mode = os.stat(path).st_mode
        write_file(path, content)
        os.chmod(path, mode)


def _prove(root: str) -> bool:
    show("Running the checks in a clean checkout, and again with a test taken out there.")
    sys.stdout.flush()
    is_proved = True
    for step in proof.steps(Workspace.open(root)):
        is_proved &= step.holds
        show(f"  {'ok' if step.holds else 'NO'}  {step.text}".replace("\n", "\n      "))
        sys.stdout.flush()
    if is_proved:
        show("Proved: the gate reads this project's tests, and notices a lost one.")
    else:
        show("Not proved. Mend what is marked NO, then run `casel init --prove`.")
    return is_proved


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
