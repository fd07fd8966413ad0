"""Roles are data: what each may write and close, and when it joins."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from casel.harness.actions import Action
from casel.harness.settings import load
from casel.harness.settings.run import Joins, RoleSettings
from casel.harness.text import count
from casel.sandboxes.errors import UsageError
from casel.sandboxes.files import is_within
from casel.sandboxes.git.folders import common_folder, own_folder
from casel.sandboxes.names import folded, ignores_case

FOUNDER = "founder"
Permit = Callable[[Action, Sequence[str]], str | None]

# What git writes while it reads or stages. None of it is a ref, a hook or a setting.
_GIT_SCRATCH = ("index", "sharedindex.*", "ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE", "logs/HEAD")


class Role(NamedTuple):
    name: str
    brief: str = ""
    duty: str = "assist"
    writes: tuple[str, ...] = ()
    owns: tuple[str, ...] = ()  # written by no other role once this one has joined
    closes: str = "none"
    joins: Joins | None = None  # None joins at the start
    model: str = ""
    enabled: bool = True


def load_roles(changes: Mapping[str, RoleSettings]) -> dict[str, Role]:
    """The built-in roles, with the user's changes and additions."""
    built_in = load.parse(Path(__file__).with_name("roles.toml").read_bytes()).role
    roles: dict[str, Role] = {}
    for name, table in (*built_in.items(), *changes.items()):
        given = {key: value for key, value in table._asdict().items() if value is not None}
        roles[name] = roles.get(name, Role(name))._replace(**given)
        if problem := _problem(roles[name], built_in):
            raise UsageError(f"{load.FILE}: role.{name}: {problem}")
    return {name: role for name, role in roles.items() if role.enabled}


def _problem(role: Role, built_in: Iterable[str]) -> str | None:
    if not role.brief:
        return f"a new role needs a `brief`; the built-in ones are {', '.join(built_in)}"
    if role.name == FOUNDER and (not role.enabled or role.joins or role.closes != "all"):
        return "the founder is there from the start, and may close milestones"
    if (role.duty == "build") != (role.name == FOUNDER):
        return "the duty \"build\" is the founder's, and nobody else's"
    try:
        _spec(role.writes + role.owns)
    except ValueError as error:
        return str(error)
    return None


@cache
def _spec(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns)


def why_not(role: Role, team: Iterable[Role], path: str, any_case: bool = False) -> str | None:
    """Why the role may not change a file of the project, if it may not."""

    def matches(patterns: tuple[str, ...]) -> bool:
        if any_case:
            return _spec(tuple(map(folded, patterns))).match_file(folded(path))
        return _spec(patterns).match_file(path)

    if folded(path) == load.FILE:
        return f"{load.FILE} holds the run's rules, and no role may change it"
    if matches(role.owns):
        return None
    if not matches(role.writes):
        allowed = ", ".join(role.writes + role.owns) or "nothing"
        return f"the {role.name} may not change {path} (may write: {allowed})"
    for other in team:
        if matches(other.owns):
            return f"{path} is for the {other.name} role to write, in its own pass"
    return None


def permit_for(role: Role, team: Sequence[Role], root: str, branch: str) -> Permit:
    """The pipeline's `permit`. It judges paths, so a command is held to what it really did."""
    git_folders = (own_folder(root), common_folder(root))
    any_case = ignores_case(root)
    # What a push of the run's own branch writes.
    harmless = (*_GIT_SCRATCH, f"refs/remotes/*/{branch}", f"logs/refs/remotes/*/{branch}")

    def judge(path: str) -> str | None:
        absolute = os.path.normpath(os.path.join(root, path))
        for folder in (*git_folders, os.path.join(root, ".git")):
            if is_within(absolute, folder):
                name = os.path.relpath(absolute, folder)
                if any(fnmatchcase(name, pattern) for pattern in harmless):
                    return None
                return f"it changes git's {name}; casel makes the commits, and moves no other ref"
        if not is_within(absolute, root):
            return f"{path} is outside the project"
        return why_not(role, team, os.path.relpath(absolute, root), any_case)

    def permit(_action: Action, paths: Sequence[str]) -> str | None:
        reasons = [reason for path in paths if (reason := judge(path))]
        if len(reasons) > 1:
            return f"{reasons[0]}; and {count(len(reasons) - 1, 'more path')}"
        return reasons[0] if reasons else None

    return permit
