"""The words with which `status`, `diff` and `undo` are told which changes are meant."""

import argparse
import os
from collections.abc import Iterable

from casel.harness.actions import FileChange
from casel.harness.rewind import Selection
from casel.harness.text import printable
from casel.sandboxes.errors import UsageError
from casel.sandboxes.files import is_within
from casel.sandboxes.names import as_listed

_EXCEPT = ":!"  # as in git


def add_selection(parser: argparse.ArgumentParser, point_flag: str, point_help: str) -> None:
    """`Parser` puts the words after `--` into `paths`."""
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "id", nargs="?", metavar="ID", help="an action, a prompt, RUN, or RUN/MILESTONE"
    )
    which.add_argument(point_flag, dest="point", metavar="ID", help=point_help)
    which.add_argument(
        "--last-prompt", action="store_true", help="the last prompt that changed something"
    )
    if point_flag == "--since":
        which.add_argument("--all", action="store_true", help="all that the journal holds")
    parser.set_defaults(paths=[], all=False)
    parser.epilog = f"After `--` come paths, to mean only those; '{_EXCEPT}PATH' leaves one out."


def add_status_selection(parser: argparse.ArgumentParser) -> None:
    add_selection(parser, "--since", "everything after this action; 'ID^' is with it")


def selection_of(args: argparse.Namespace, root: str) -> Selection:
    if args.point == "" or "" in args.paths or _EXCEPT in args.paths:
        raise UsageError("an id or a path is empty")
    excepted = [path for path in args.paths if path.startswith(_EXCEPT)]
    return Selection(
        id=args.id or "",
        since=args.point or "",
        last_prompt=args.last_prompt,
        whole_journal=args.all,
        paths=tuple(_from_root(root, path) for path in args.paths if path not in excepted),
        except_paths=tuple(_from_root(root, path.removeprefix(_EXCEPT)) for path in excepted),
    )


def _from_root(root: str, path: str) -> str:
    """One outside, as in /tmp, stays absolute. A link is meant itself, not what it leads to."""
    try:
        folder, name = os.path.split(os.path.abspath(path))
    except FileNotFoundError:  # an action deleted the shell's folder
        folder, name = os.path.split(os.path.abspath(os.path.join(os.environ["PWD"], path)))
    for full in (os.path.join(folder, name), os.path.join(os.path.realpath(folder), name)):
        if is_within(full, root):
            return as_listed(full).removeprefix(root).removeprefix("/")
    return "" if os.path.realpath(full) == root else full


def change_lines(changes: Iterable[FileChange]) -> list[str]:
    return [f"  {change.kind:<9}{name_of(change.path)}" for change in changes]


def name_of(path: str) -> str:
    return printable(path).replace("\n", "\\n")
