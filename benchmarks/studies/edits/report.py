"""Should an edit's tests run at once? Compare the policies on the hunks that collect.py has tried.

    python benchmarks/studies/edits/report.py FOLDER [--ship]

It clones the projects into FOLDER for the hunks' text, and runs none of their code. The plot goes
there too. `--ship` writes the fit and the plot into the repository.
"""

import argparse
import tomllib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from collect import PROJECTS, cloned, edits_of, git, records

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


def commits(folder: Path) -> list[Commit]:
    return [
        Commit(name, row["commit"], row["seconds"], list(_steps(cloned(folder, name), row)))
        for name in PROJECTS
        for row in records(name)
    ]


def _steps(clone: Path, record: dict[str, Any]) -> Iterator[Step]:
    commit, last = record["commit"], ""
    for (path, content), broke in zip(edits_of(clone, commit), record["broke"], strict=True):
        if path != last:
            text = git(clone, "show", f"{commit}^:{path}").decode(errors="replace") or None
        old, text = text, (content or b"").decode(errors="replace") or None
        yield Step(path, features([FileEdit(path, old, text)], Before([last])), bool(broke))
        last = path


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


def compare(data: Sequence[Commit], own: Tally) -> dict[str, Tally]:
    """`own` is the router's tally."""
    cost = shares(own)[1]
    policies = {
        "never": router(data, fit.BLANK, verify="never"),
        "always": router(data, fit.BLANK, verify="always"),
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


def each_left_out(data: Sequence[Commit], prior: Calibration) -> None:
    """More breaks, but a weaker test: the features and λ were chosen on some of these projects."""
    tallies, p = [], []
    for name in PROJECTS:
        own = [commit for commit in data if commit.project == name]
        model = fit.fit(examples([c for c in data if c.project != name]), prior, PENALTY)
        tallies.append(router(own, model))
        p.append(fit.predict(model, examples(own)))
    describe("Each project, fitted on all the others", data, np.concatenate(p))
    compare(data, np.concatenate(tallies))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("--ship", action="store_true")
    args = parser.parse_args()
    prior = fit.BLANK._replace(**tomllib.loads((HERE / "prior.toml").read_text()))
    data = commits(args.folder)
    seen = [commit for commit in data if PROJECTS[commit.project]["fit"]]
    unseen = [commit for commit in data if not PROJECTS[commit.project]["fit"]]
    names = ", ".join(project["repository"] for project in PROJECTS.values() if project["fit"])
    model = fit.fit(examples(seen), prior, PENALTY)._replace(source=f"Hunks of commits of {names}")
    held_out = fit.predict_held_out(examples(seen), prior, PENALTY)
    describe("Fitting projects, cross-validated", seen, held_out)
    for weight in np.arange(4, 11) / 100:
        caught, time = shares(router(seen, model, weight))
        print(f"λ = {weight}: {caught:.0%} caught in {time:.0%}")
    describe("Other projects", unseen, fit.predict(model, examples(unseen)))
    policies = compare(unseen, router(unseen, model))
    each_left_out(data, prior)
    folder = HERE.parents[2] / "docs" if args.ship else args.folder
    plot(unseen, model, policies, folder / "verifying.png")
    if args.ship:
        shipped = HERE.parents[2] / "harness/router" / calibration_file.OF_EDITS
        shipped.write_text(calibration_file.as_text(model))


if __name__ == "__main__":
    main()
