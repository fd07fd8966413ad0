"""Let a waiting action, review or merge go ahead, once.

A held trial is applied without running again. A command that reaches outside the workspace runs
on the host, with this shell's environment, and that part cannot be undone. With --always,
commands of its kind no longer wait: see `casel rules`. That also works once it has been approved.

Examples:
  casel approve 3fa9c1d2
  casel approve --always 3fa9c1d2
"""

import argparse

from casel.cli import outcomes, remembering, worktrees
from casel.cli.outcomes import settled
from casel.cli.output import add_json_flag, emit, say, show
from casel.harness import home
from casel.harness.messages import messages_for
from casel.harness.pipeline.approvals import rules_for, waiting
from casel.sandboxes.errors import DONE


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="from `casel pending`")
    parser.add_argument(
        "--dry-run", action="store_true", help="only show its diff, or the tool's own dry run"
    )
    parser.add_argument("--always", action="store_true", help="also store a rule for its kind")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    home.require_person("`casel approve`")
    (worktree, *others), id = worktrees.waiting_in(args.id, approving=True)
    known = worktree.journal.request(id)
    # A host's own prompt has no such choice, so its rule can be stored afterwards.
    if args.always and known and known.state == "approved" and (wanted := rules_for(known)):
        if args.dry_run:
            remembering.preview(known, wanted, args.json)
            return DONE
        remembering.offer(home.find_root(), wanted, may_ask=not args.json)
        return settled(known, args.json) if args.json else DONE
    request = waiting(worktree.journal, id)
    workspace = worktree.workspace if request.kind == "review" else worktrees.existing(worktree)
    if args.always:
        wanted = remembering.rules_or_error(request)
        if args.dry_run:
            remembering.preview(request, wanted, args.json)
            return DONE
        remembering.offer(workspace.root, wanted, may_ask=not args.json)
    if args.dry_run:
        preview = outcomes.preview_of(workspace, request)
        if args.json:
            emit({"id": request.id, "preview": preview})
        else:
            show(preview)
        return DONE
    if request.kind == "merge":
        from casel.gates.merging.merge import finish

        finish(workspace, request, say)
        worktrees.settle(others, id, "approved")
        return settled(workspace.journal.request(request.id), args.json)
    if request.kind == "review":
        worktrees.settle(others, id, "approved")
        return settled(workspace.journal.settle(request.id, "approved"), args.json)
    if not worktree.is_here and not args.json:
        say(f"in {worktree.root}")
    outcome = workspace.approve(request.id, listener=None if args.json else outcomes.pass_through)
    if not args.json and not messages_for(outcome):
        say(f"approved {request.id}")
    return outcomes.report(outcome, args.json)
