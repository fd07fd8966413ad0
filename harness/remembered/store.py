"""The rules of one repository, in casel's state. Its linked worktrees share them."""

import json
import os
from collections.abc import Callable, Sequence

from casel.harness import home
from casel.harness.actions import RememberedRule
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import locked, path_key, write_file
from casel.sandboxes.git.folders import common_folder


def rules_of(root: str) -> list[RememberedRule]:
    path = _path(root)
    try:
        with open(path, "rb") as file:
            rows = json.load(file)["rules"]
        return [RememberedRule(str(row["kind"]), str(row["destination"])) for row in rows]
    except FileNotFoundError:
        return []
    except (ValueError, KeyError, TypeError):
        raise CaselError(f"{path} is damaged: remove it, and casel will ask again") from None


def add(root: str, rules: Sequence[RememberedRule]) -> None:
    home.require_person("adding a rule")
    _change(root, lambda stored: list(dict.fromkeys([*stored, *rules])))


def remove(root: str, rules: Sequence[RememberedRule]) -> None:
    home.require_person("removing a rule")
    _change(root, lambda stored: [rule for rule in stored if rule not in rules])


def _change(root: str, change: Callable[[list[RememberedRule]], list[RememberedRule]]) -> None:
    path = _path(root)
    os.makedirs(home.state_home(), 0o700, exist_ok=True)
    os.makedirs(folder := os.path.dirname(path), 0o700, exist_ok=True)
    with locked(f"{folder}.lock"):
        rows = [{"kind": kind, "destination": to} for kind, to in change(rules_of(root))]
        write_file(path, json.dumps({"rules": rows}, indent=1).encode())


def _path(root: str) -> str:
    name = path_key(os.path.realpath(common_folder(root)))
    return os.path.join(home.state_home(), "rules", f"{name}.json")
