"""Test branches as merged, land the good ones, and name the bad.

The target moves only after approval, and only to the tree that passed the gate.

Examples:
  casel merge --into main fix-login casel/3f9c01ab
  casel merge --into main --squash --push fix-login
"""

import argparse

from casel.cli.output import add_json_flag, emit, person_is_present, prompt, say, show
from casel.gates.merging.merge import Merge, merge
from casel.gates.merging.queue import Entry
from casel.harness.actions import Request
from casel.harness.home import require_person
from casel.harness.workspace import Workspace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("branches", nargs="+", metavar="BRANCH", help="taken in this order")
    parser.add_argument("--into", required=True, metavar="BRANCH", help="the local branch to move")
    parser.add_argument("--yes", action="store_true", help="approve the merge; settles no review")
    styles = parser.add_mutually_exclusive_group()
    for style, meaning in (
        ("squash", "make one commit of each branch"),
        ("rebase", "copy each branch's commits, with no merge commit"),
    ):
        styles.add_argument(
            f"--{style}", dest="style", action="store_const", const=style, help=meaning
        )
    parser.add_argument(
        "--push", action="store_true", help="fetch first, and land on the remote too; never forces"
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.yes:
        require_person("--yes")

    def confirm(request: Request) -> bool:
        if args.yes or args.json or not person_is_present():
            return bool(args.yes)
        return prompt(f"{request.summary} ({request.reason})? [y/N]").lower() in ("y", "yes")

    def tell(entry: Entry) -> None:
        # The branches of a batch have one verdict, which is shown with the last of them.
        if not args.json and entry.branch not in entry.batch[:-1]:
            show(f"{', '.join(entry.batch) or entry.branch}: " + entry.reason.replace("\n", "\n  "))

    def progress(text: str) -> None:
        if not args.json:
            say(text)

    done = merge(
        Workspace.open(),
        args.into,
        args.branches,
        confirm,
        tell,
        style=args.style or "merge",
        push=args.push,
        progress=progress,
    )
    if args.json:
        emit(done.as_json())
    else:
        _conclude(done)
    return done.exit_status


def _conclude(done: Merge) -> None:
    tested = done.queue
    good = ", ".join(tested.having("passed"))
    if done.request:
        show(f"ready: {good}; land with `casel approve {done.request}`")
    elif good:
        target = done.pushed or tested.into
        show(f"merged: {good}; {target} moved from {tested.old[:10]} to {tested.new[:10]}")
    for entry in tested.entries:
        if entry.reviews:
            commands = " and ".join(f"`casel approve {name}`" for name in entry.reviews)
            show(f"needs review: {entry.branch}; after {commands}, merge it again")
    if failed := tested.having("failed"):
        show(f"failed: {', '.join(failed)}")
    for note in done.notes:
        say(note)
    if done.problem:
        say(f"nothing was merged: {done.problem}")
