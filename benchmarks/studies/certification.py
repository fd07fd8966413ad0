"""Does a certified τ keep its promise?

    python benchmarks/studies/certification.py

Each row is 200 seeded calibrations in the simulated world, where the true p and c are known. Each
fits a curve, tunes λ and certifies τ on fresh records. Its true risk is the mean p·c of its direct
actions among 120,000 others.
"""

from casel.harness.lab import simulation, world
from casel.harness.lab.measures import share

SEEDS = 200
UNSEEN = simulation.CALIBRATION - simulation.FITTING
STUDIES = (
    (simulation.EPSILON, UNSEEN * world.LENGTH, "at least 90% certify; "),
    (simulation.TIGHT_EPSILON, UNSEEN * world.LENGTH, ""),
    (simulation.EPSILON, UNSEEN, ""),
)


def cell(hits: int) -> str:
    found = share(hits, SEEDS)
    return f"{hits} ({found.low:.1%} to {found.high:.1%})"


def main() -> None:
    print(f"| ε | Records | Certified, of {SEEDS} | True risk over ε | Worst risk / ε | Target |")
    print("|---|---|---|---|---|---|")
    for epsilon, records, target in STUDIES:
        results = simulation.certification_study(SEEDS, epsilon, records)
        risks = [risk for certified, risk in results if certified]
        over = sum(risk > epsilon for risk in risks)
        worst = max(risks, default=0) / epsilon
        print(
            f"| {epsilon} | {records:,} | {cell(len(risks))} | {cell(over)} "
            f"| {worst:.2f} | {target}at most {simulation.DELTA:.0%} over |"
        )


if __name__ == "__main__":
    main()
