"""How good is p on recorded commands that its fit never saw, and what does a refit add?

    python benchmarks/studies/calibration.py agent-commands.jsonl.gz [PLOTS_FOLDER]

The file is that of `casel.harness.lab.shipped`. Its commands are routed and never run. First tasks,
then projects, are held out in five folds. Then each source of runs plays a new user: the prior is
fitted without any of its tasks, and its runs are the journal that `casel calibrate` is given.
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from casel.harness.actions import Action, Situation, Step
from casel.harness.journal import Record
from casel.harness.lab import fit, plots
from casel.harness.lab.measures import Quality, quality
from casel.harness.lab.refit import refit
from casel.harness.lab.shipped import examples_by_task, read_trajectories
from casel.harness.router.route import Router
from casel.harness.settings import Settings

EPSILON, DELTA = 0.02, 0.1


def cells(found: Quality | None) -> str:
    return f"{found.auc:.3f} | {found.ece:.3f} | {found.brier_gain:.0%}" if found else "- | - | -"


def print_folds(data: Sequence[fit.Example]) -> None:
    print("| Held out | Groups | AUC | ECE | Brier gain |\n|---|---|---|---|---|")
    projects = [each._replace(group=each.group.partition("__")[0]) for each in data]
    for name, grouped in (("tasks", data), ("projects", projects)):
        found = quality(fit.predict_held_out(grouped), fit.outcomes(grouped))
        print(f"| {name} | {len({each.group for each in grouped})} | {cells(found)} |", flush=True)


def as_record(router: Router, step: Step) -> Record:
    route = router.route(Action(command=step.command), Situation("/testbed", {"HOME": "/root"}))
    _, c, reversibility = route.assessment[:3]
    failed = bool(step.failed)
    return Record(step.command, failed, c, reversibility, route.mode, failed_at_once=failed)


def print_new_users(trajectories: dict[str, list[Step]], router: Router, folder: str) -> None:
    print(
        "\n| Source | Runs | Failed | AUC | ECE | Brier gain | Refit: AUC | ECE | Brier gain | τ |"
    )
    print("|---" * 10 + "|")
    data = examples_by_task(trajectories)
    for source in sorted({name.partition("/")[0] for name in trajectories}):
        own = {name: run for name, run in trajectories.items() if name.startswith(f"{source}/")}
        tasks = {each.group for each in examples_by_task(own)}
        prior = fit.fit([each for each in data if each.group not in tasks])
        journal = {name: [as_record(router, step) for step in run] for name, run in own.items()}
        result = refit(journal, prior, router.policy, EPSILON, DELTA)
        found = result.qualities()
        verdict = result.certificate.threshold or f"{result.more_runs} more runs"
        print(
            f"| {source} | {len(own)} | {result.failed.mean():.0%} | {cells(found['shipped'])} "
            f"| {cells(found.get('refitted'))} | {verdict} |",
            flush=True,
        )
        if folder:
            plots.make_folder(Path(folder, source))
            plots.of_refit(Path(folder, source), result)


def main(file: str, folder: str = "") -> None:
    trajectories = read_trajectories(Path(file))
    print_folds(examples_by_task(trajectories))
    with tempfile.TemporaryDirectory() as empty_state:
        print_new_users(trajectories, Router(Settings(), empty_state), folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
