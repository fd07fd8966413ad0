"""List the actions, questions, reviews and merges that wait for a person, in every worktree.

Example:
  casel pending
"""

import argparse

from casel.cli import worktrees
from casel.cli.output import add_json_flag, emit, say, show
from casel.harness.messages import how_to_remember
from casel.harness.notify.start import failure
from casel.harness.text import one_line
from casel.sandboxes.errors import DONE


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    everywhere = worktrees.everywhere()
    waiting = worktrees.requests_of(everywhere)
    for worktree, request in waiting:
        if args.json:
            emit(worktrees.request_json(worktree, request))
            continue
        indent = " " * (len(request.id) + 11)
        show(f"{request.id}  {request.kind:<9}{one_line(request.summary, 200)}")
        show(f"{indent}{one_line(request.reason, 200)}")
        for line in how_to_remember(request):
            show(indent + line)
        if len(everywhere) > 1:
            show(f"{indent}in {worktrees.place(worktree)}")
    if not args.json:
        next_step = "next: casel show ID, then approve ID, deny ID or answer ID TEXT"
        say(next_step if waiting else "nothing is waiting")
    if problem := failure():
        say(problem)
    return DONE
