"""Check that a commit passed the gate, by the verdict in the git note on its tree.

Anyone who can push can write a note. --rerun believes none, and runs the checks again.

Example:
  casel verify origin/feature --rerun
"""

import argparse
import sys

from casel.cli.output import add_json_flag, emit, say, show
from casel.gates import trees
from casel.gates.merging import prepush, verify
from casel.gates.verdicts import notes
from casel.harness.workspace import Workspace
from casel.sandboxes import errors


def configure(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("ref", nargs="?", metavar="REF", help="the commit to verify")
    which.add_argument(
        "--share",
        nargs="?",
        const="origin",
        metavar="REMOTE",
        help="exchange verdicts with a remote (default: origin)",
    )
    which.add_argument(
        "--install-hook",
        action="store_true",
        help="gate each push, and let verdicts travel with push and fetch",
    )
    which.add_argument("--pre-push", metavar="REMOTE", help="what that hook calls")
    parser.add_argument("--base", metavar="BRANCH", help="trust it in place of the default branch")
    parser.add_argument("--rerun", action="store_true", help="run the checks again")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.ref is None and (args.base or args.rerun or args.json):
        raise errors.UsageError("--base, --rerun and --json need a REF")
    ws = Workspace.open()
    if args.ref is not None:
        return _verify(ws, args)
    if args.pre_push is not None:
        return _pre_push(ws, args.pre_push)
    if args.install_hook:
        show(f"wrote {prepush.install(ws.root)}; verdicts now travel with push and fetch")
    else:
        notes.share(ws.root, args.share)
        show(f"this clone and {args.share} have the same verdicts")
    return errors.DONE


def _verify(ws: Workspace, args: argparse.Namespace) -> int:
    commit = trees.commit_of(ws.root, args.ref)
    if args.rerun:
        base = verify.base_for_rerun(ws.root, commit, args.base)
        verdict = verify.by_gate(ws, commit, base, fresh=True)
        passed = verdict.verdict == "pass"
        found = verify.Verification(passed, commit, verdict.tree, base, verdict.report())
        status = verdict.exit_status
    else:
        found = verify.by_notes(ws.root, commit, verify.trusted_branches(ws.root, args.base))
        status = errors.DONE if found.verified else errors.FAILED
    if args.json:
        emit(found.as_json())
    else:
        show(f"{args.ref} is {'' if found.verified else 'not '}verified: {found.reason}")
    return status


def _pre_push(ws: Workspace, remote: str) -> int:
    updates = sys.stdin.readlines()
    for branch, verdict in prepush.judge(ws, remote, updates):
        say(f"{branch}: {verdict.report()}")
        if verdict.verdict != "pass":
            say("nothing was pushed; `git push --no-verify` goes around the gate")
            return verdict.exit_status
    # Sharing would move the ref under a push that sends the notes itself.
    if not any(f" {notes.REF} " in update for update in updates):
        try:
            notes.share(ws.root, remote)
        except errors.FailedError as error:
            say(f"{error}; the push goes on")
    return errors.DONE
