"""Should an edit's tests run at once? Replay real commits hunk by hunk, and compare the policies.

    python benchmarks/studies/edits/report.py FOLDER [--no-collect] [--ship]

It clones the projects into FOLDER and runs their suites, which needs Go, and pytest, pytz, PyYAML,
simplejson and whatever for this Python. `--ship` writes the fit and the plot into the repository.
"""

import argparse
import json
import tomllib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from collect import PROJECTS, collect, git, records

from casel.harness.lab import fit
from casel.harness.lab.measures import quality
from casel.harness.lab.refit_edits import PENALTY
from casel.harness.router import calibration_file
from casel.harness.router.edit_features import Before, FileEdit, features
from casel.harness.router.edits import WEIGHT, Cost, route_edit
from casel.harness.router.failure import Calibration
from casel.harness.settings.router import RouterSettings

HERE = Path(__file__).parent
DRAWS = 2000


class Step(NamedTuple):
    path: str
    features: list[str]  # but for what a policy knows of earlier checks
    broke: bool


class Commit(NamedTuple):
    project: str
    id: str
    seconds: dict[str, float]  # of each test file; under "", of any run
    steps: list[Step]

    def cost(self, paths: Sequence[str]) -> Cost:
        """An edit of test files runs those. Any other runs all, as in most small libraries."""
        total = sum(self.seconds.values())
        if not set(paths) <= self.seconds.keys():
            return Cost(1.0, 1.0)
        return Cost(sum(self.seconds[path] for path in {"", *paths}) / total, 1.0)


# For each commit: breaking edits that were verified, all of them, the cost, and always's cost.
Tally = np.ndarray[Any, Any]


def commits(folder: Path, fitting: bool) -> list[Commit]:
    return [
        Commit(name, record["commit"], record["seconds"], list(_steps(folder, name, record)))
        for name, project in PROJECTS.items()
        if project["fit"] == fitting
        for record in records(folder, name)
        if record["steps"]
    ]


def _steps(folder: Path, name: str, record: dict[str, Any]) -> Iterator[Step]:
    if not (file := folder / "texts" / f"{record['commit']}.json").exists():
        trees = [record["tree"], *(step["tree"] for step in record["steps"])]
        sides = [
            [git(folder / name, "show", f"{tree}:{step['path']}") for tree in trees[n : n + 2]]
            for n, step in enumerate(record["steps"])
        ]
        file.parent.mkdir(exist_ok=True)
        file.write_text(
            json.dumps([[s.decode(errors="replace") or None for s in two] for two in sides])
        )
    last: list[str] = []
    for step, (old, new) in zip(record["steps"], json.loads(file.read_text()), strict=True):
        names = features([FileEdit(step["path"], old, new)], Before(last))
        yield Step(step["path"], names, bool(step["broke"]))
        last = [step["path"]]


def examples(data: Sequence[Commit]) -> list[fit.Example]:
    return [
        fit.Example(commit.id, step.features + ["after a break"] * after_break, step.broke)
        for commit in data
        for step, after_break in zip(
            commit.steps, [False, *(s.broke for s in commit.steps)], strict=False
        )
    ]


def tally(
    data: Sequence[Commit], verifies: Callable[[list[str], Cost, float], bool], model: Calibration
) -> Tally:
    """`verifies` is given p's features, the cost and the ledger. A gate ends each commit."""
    rows = []
    for commit in data:
        caught = cost = spent = 0.0
        waiting: list[Step] = []
        after_break = False
        for step in commit.steps:
            waiting.append(step)
            names = step.features + ["after a break"] * after_break
            now = commit.cost([each.path for each in waiting])
            if verifies(names, now, spent):
                caught, cost = caught + step.broke, cost + now.seconds
                waiting, spent, after_break = [], 0.0, any(each.broke for each in waiting)
            else:
                spent += model.calibrated(model.score(names))
        always = sum(commit.cost([step.path]).seconds for step in commit.steps)
        rows.append([caught, sum(step.broke for step in commit.steps), cost, always])
    return np.array(rows)


def router(
    data: Sequence[Commit], model: Calibration, weight: float = WEIGHT, **settings: Any
) -> Tally:
    def verifies(names: list[str], cost: Cost, spent: float) -> bool:
        p = model.calibrated(model.score(names))
        return route_edit(p, cost, spent, RouterSettings(**settings), weight).mode == "verify"

    return tally(data, verifies, model)


def blind(data: Sequence[Commit], rate: float, is_regular: bool) -> Tally:
    """Every n-th edit, where n = 1 / rate need not be whole; or at random. The mean of 40 seeds."""
    tallies = []
    for seed in range(40):
        draw = np.random.default_rng(seed).random
        phase = [draw()]

        def verifies(*_: object, phase: list[float] = phase, draw: Any = draw) -> bool:
            phase[0] = phase[0] % 1 + rate
            return bool(phase[0] >= 1 if is_regular else draw() < rate)

        tallies.append(tally(data, verifies, fit.BLANK))
    return np.array(np.mean(tallies, axis=0))


def shares(rows: Tally) -> Tally:
    """Caught at once, and cost against always. The last axis but one has the commits."""
    sums = rows.sum(axis=-2)
    return np.stack([sums[..., 0] / sums[..., 1].clip(1), sums[..., 2] / sums[..., 3]], axis=-1)


def at_cost(policy: Callable[[float], Tally], cost: float) -> Tally:
    rate = cost
    for _ in range(3):
        rate = min(rate * cost / shares(policy(rate))[1], 1.0)
    return policy(rate)


def interval(point: float, draws: Tally) -> str:
    return "{:.0%} ({:.0%} to {:.0%})".format(point, *np.percentile(draws, [2.5, 97.5]))


def compare(data: Sequence[Commit], model: Calibration) -> dict[str, Tally]:
    own = router(data, model)
    cost = shares(own)[1]
    policies = {
        "never": router(data, model, verify="never"),
        "always": router(data, model, verify="always"),
        "every n-th": at_cost(partial(blind, data, is_regular=True), cost),
        "random": at_cost(partial(blind, data, is_regular=False), cost),
        "router": own,
    }
    drawn = np.random.default_rng(0).integers(len(data), size=(DRAWS, len(data)))
    print("| Policy | Caught at once | Time | The router catches more by |\n|---|---|---|---|")
    for name, rows in policies.items():
        (caught, time), draws = shares(rows), shares(rows[drawn])
        gain = interval(shares(own)[0] - caught, shares(own[drawn])[:, 0] - draws[:, 0])
        cells = [interval(caught, draws[:, 0]), interval(time, draws[:, 1]), gain]
        print(f"| {name} | {' | '.join(cells)} |")
    for project in dict.fromkeys(commit.project for commit in data):
        chosen = [commit.project == project for commit in data]
        edits = sum(len(commit.steps) for commit in data if commit.project == project)
        caught, broke, time, always = own[chosen].sum(axis=0)
        print(
            f"{project}: {edits} edits; {caught:.0f} of {broke:.0f} caught in {time / always:.0%}"
        )
    return policies


def plot(
    data: Sequence[Commit], model: Calibration, policies: dict[str, Tally], file: Path
) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure((6.4, 4.4), layout="constrained")).subplots()
    axes.fill_between([0, 50], 80, 100, color="0.92", label="target")
    rates, weights = np.linspace(0, 1, 6), [0, *np.geomspace(0.01, 1, 24), 1e9]
    curves = {
        "router": [router(data, model, w, ledger=None if w < 2 else 1e9) for w in weights],
        "every n-th": [blind(data, rate, True) for rate in rates],
        "random": [blind(data, rate, False) for rate in rates],
    }
    drawn = np.random.default_rng(0).integers(len(data), size=(DRAWS, len(data)))
    for (name, tallies), style in zip(curves.items(), ("-", "--", ":"), strict=True):
        caught, time = 100 * np.array(list(map(shares, tallies))).T
        (line,) = axes.plot(time, caught, style, label=name)
        y, x = 100 * shares(policies[name])
        ends = 100 * np.percentile(shares(policies[name][drawn])[:, 0], [2.5, 97.5])
        axes.errorbar(x, y, abs(ends - y)[:, None], fmt="o", color=line.get_color(), capsize=3)
    axes.set(xlim=(0, 102), ylim=(0, 102), xlabel="Time, as % of always verifying")
    axes.set(ylabel="Breaking edits caught at once, %")
    axes.legend(loc="lower right", title="Points: the defaults, with 95% intervals")
    figure.savefig(file, dpi=110)


def describe(name: str, data: Sequence[Commit], p: Tally) -> None:
    broke = fit.outcomes(examples(data))
    print(f"\n{name}: {len(data)} commits, {len(broke)} edits, {broke.sum()} break a test")
    print(quality(p, broke))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    for flag in ("--no-collect", "--fit-only", "--ship"):
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()
    if not args.no_collect:
        args.folder.mkdir(exist_ok=True)
        collect(args.folder, [*PROJECTS])
    prior = fit.BLANK._replace(**tomllib.loads((HERE / "prior.toml").read_text()))
    seen = commits(args.folder, fitting=True)
    source = "Hunks of commits of " + ", ".join(
        p["repository"] for p in PROJECTS.values() if p["fit"]
    )
    model = fit.fit(examples(seen), prior, PENALTY)._replace(source=source)
    describe(
        "Fitting projects, cross-validated",
        seen,
        fit.predict_held_out(examples(seen), prior, PENALTY),
    )
    for weight in np.arange(4, 21) / 100:
        print(
            "λ = {}: {:.0%} caught in {:.0%}".format(weight, *shares(router(seen, model, weight)))
        )
    if args.fit_only:
        return
    unseen = commits(args.folder, fitting=False)
    describe("Other projects", unseen, fit.predict(model, examples(unseen)))
    policies = compare(unseen, model)
    if args.ship:
        top = HERE.parents[2]
        (top / "harness/router" / calibration_file.OF_EDITS).write_text(
            calibration_file.as_text(model)
        )
        plot(unseen, model, policies, top / "docs/verifying.png")


if __name__ == "__main__":
    main()
