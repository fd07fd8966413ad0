"""Judge the working tree, committed or not, by the checks in the base's casel.toml.

Exits with 0 for pass, 1 for fail and 75 for review.

Example:
  casel gate --base main
"""

import argparse
import sys

from casel.cli.output import add_json_flag, emit, say, show
from casel.gates import rules, trees
from casel.gates.gate import Gate
from casel.gates.verdicts import ci, notes
from casel.gates.verification.blame import after_gate
from casel.harness.home import require_person
from casel.harness.settings.gate import Moment
from casel.harness.workspace import Workspace


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--base", metavar="REF", help="compare with where HEAD left REF, not the default branch")
    add("--milestone", metavar="ID", help="also ask for this milestone's commands and evidence")
    add(
        "--when",
        choices=("turn", "milestone", "merge"),
        help="run the checks of this moment (default: merge, or milestone with --milestone)",
    )
    add("--approved", action="store_true", help="settle a review: for CI, once a maintainer agreed")
    add("--rerun", action="store_true", help="use no stored result, cache or dependency copy")
    add("--junit", metavar="FILE", help="also write the verdict as JUnit XML")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.approved:
        require_person("--approved")
    ws = Workspace.open()
    ws.settings  # noqa: B018 - a mistake in casel.toml is reported before any check runs
    base, tree = trees.resolve_base(ws.root, args.base), trees.working_tree(ws.root)
    when: Moment = args.when or "merge"
    milestone = None
    if args.milestone:
        milestone = rules.milestone_named(ws.root, tree, base, args.milestone)
        when = args.when or "milestone"
    verdict = Gate(ws).judge(
        tree, base, when=when, milestone=milestone, approved=args.approved, fresh=args.rerun
    )
    notes.write(ws.root, verdict)
    for annotation in ci.publish(verdict, junit=args.junit):
        print(annotation, file=sys.stderr)
    if args.json:
        emit(verdict.as_json())
    else:
        show(verdict.report())
        if {finding.kind for finding in verdict.findings} == {"old-failure"}:
            say('to allow them, set `old_failures = "tolerate"` under [gate] on the base')
    for culprit in after_gate(ws, verdict, rules.rules_for(ws.root, tree, base).settings):
        say(culprit.line)
    return verdict.exit_status
