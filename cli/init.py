"""Write a casel.toml with checks for pytest, Node, vitest, Go, Cargo, Maven or make.

A casel.toml that has no check yet is added to; one that has is left alone.

Example:
  casel init && git add casel.toml && git commit -m "Add casel" && casel gate
"""

import argparse
import os
import tomllib

from casel.cli.output import show
from casel.gates import trees
from casel.gates.contents import Contents
from casel.gates.detect import first_checks
from casel.harness.home import find_root
from casel.harness.settings import load
from casel.harness.settings.limit import read_limited
from casel.sandboxes import errors


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no arguments."""


def run(args: argparse.Namespace) -> int:
    root = find_root()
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
    return errors.DONE
