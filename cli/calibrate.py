"""Refit the failure probability p on this workspace's journal, and certify the threshold τ.

It also refits the chance that an edit breaks a test, on the edits that have been checked.

A certificate says: with confidence 1 - δ, an action that runs directly has a mean loss
(consequence × failed) of at most ε, on work like the journal's. It is no bound on harm.
With too few runs, it says how many more it needs. Needs the `lab` extra.

Example:
  casel calibrate --epsilon 0.02 --plots plots
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from casel.cli.output import add_json_flag, emit, say, show
from casel.harness.home import find_root, require_person, state_folder
from casel.harness.lab import require_libraries
from casel.harness.router import calibration_file
from casel.harness.router.choose import Policy, policy_for
from casel.harness.text import count
from casel.harness.workspace import Workspace
from casel.sandboxes import errors
from casel.sandboxes.files import write_file

if TYPE_CHECKING:
    from casel.harness.lab.refit import Refit
    from casel.harness.lab.refit_edits import EditRefit

SMALLEST = 1e-6  # of ε and δ


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--epsilon", type=float, default=0.02, metavar="E", help="the mean loss allowed (0.02)")
    add("--delta", type=float, default=0.1, metavar="D", help="the chance of being wrong (0.1)")
    add("--plots", type=Path, metavar="DIR", help="write PNG plots to this folder")
    what = parser.add_mutually_exclusive_group().add_argument
    what("--dry-run", action="store_true", help="report, and leave the router as it is")
    what("--reset", action="store_true", help="go back to the shipped calibration")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    for flag, value in (("--epsilon", args.epsilon), ("--delta", args.delta)):
        if not SMALLEST <= value < 1:
            raise errors.UsageError(f"{flag} must be at least {SMALLEST:f} and less than 1")
    if not args.dry_run:
        require_person("changing the calibration")
    own = Path(state_folder(find_root()), calibration_file.NAME)
    of_edits = own.with_name(calibration_file.OF_EDITS)
    if args.reset:
        own.unlink(missing_ok=True)
        of_edits.unlink(missing_ok=True)
        if args.json:
            emit({"reset": True})
        else:
            show("The shipped calibration is in use.")
        return errors.DONE
    require_libraries()
    from casel.harness.lab import plots
    from casel.harness.lab.refit import refit

    if args.plots:
        plots.make_folder(args.plots)
    workspace = Workspace.open()
    settings, shipped = workspace.settings.router, calibration_file.read(calibration_file.SHIPPED)
    runs = dict(workspace.journal.trajectories())
    result = refit(runs, shipped, policy_for(settings, None), args.epsilon, args.delta)
    if not args.dry_run and result.calibration == shipped:
        own.unlink(missing_ok=True)
    elif not args.dry_run:
        write_file(str(own), calibration_file.as_text(result.calibration).encode())
    edits = _refit_edits(workspace)
    if not args.dry_run and edits.calibration:
        write_file(str(of_edits), calibration_file.as_text(edits.calibration).encode())
    elif not args.dry_run:
        of_edits.unlink(missing_ok=True)
    drawn = plots.of_refit(args.plots, result) if args.plots else []
    if args.json:
        emit({**result.as_json(), "plots": drawn, "edits": edits.as_json()})
    else:
        show("\n".join(_describe(result, edits, drawn, args.dry_run)))
    if settings.threshold is not None:
        say(f"casel.toml sets router.threshold = {settings.threshold}, which is used instead")
    return errors.DONE


def _refit_edits(workspace: Workspace) -> "EditRefit":
    from casel.gates.verification.ledger import labelled
    from casel.harness.lab.fit import Example
    from casel.harness.lab.refit_edits import refit_edits

    data = [Example(e.trajectory, e.features, bool(e.broke)) for e in labelled(workspace.journal)]
    shipped = calibration_file.read(calibration_file.shipped(calibration_file.OF_EDITS))
    return refit_edits(data, shipped)


def _describe(result: "Refit", edits: "EditRefit", drawn: list[str], dry_run: bool) -> list[str]:
    lines = [f"The journal holds {count(result.runs, 'run')}.", f"p: {result.note}."]
    for name, found in result.qualities().items():
        line = f"   {name:<9} ECE {found.ece:.3f}  Brier {found.brier:.3f}"
        if found.auc is not None:
            line += f"  AUC {found.auc:.2f}"
        lines.append(f"{line}  on {count(len(result.failed), 'unseen command')}")
    lines.append(f"τ: {_verdict(result)}")
    if edits.edits:
        lines.append(f"Edits: {edits.edits:,} checked, of which {edits.broke:,} broke a test.")
        lines.append(f"   p: {edits.note}.")
    if drawn:
        lines.append(f"Plots: {', '.join(drawn)}")
    if dry_run:
        return [*lines, "Nothing was changed (--dry-run)."]
    return lines


def _verdict(result: "Refit") -> str:
    certificate = result.certificate
    goal = f"ε = {certificate.epsilon:g}, δ = {certificate.delta:g}"
    for threshold, direct, loss, bound in certificate.candidates:
        if threshold == certificate.threshold:
            return (
                f"{threshold}, certified for {goal}.\n   {direct:,} of {certificate.drawn:,} drawn "
                f"actions are direct, with a mean loss of {loss:.4f} and a bound of {bound:.4f}."
            )
    if result.more_runs is None:
        remedy = "The loss seen so far is not under ε: it needs better runs, or a greater --epsilon"
    else:
        remedy = f"It needs about {count(result.more_runs, 'more run')}"
    return f"not certified for {goal}. {remedy}.\n   The default is {Policy().threshold}."
