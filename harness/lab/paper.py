"""The simulation's figures over all seeds, beside those of the paper."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from casel.harness.lab.measures import Estimate, mean, share
from casel.harness.lab.simulation import Key, Seed

TITLES = {
    "policies": "Policies and ablations",
    "differences": "CASEL less each other policy, paired by seed",
    "stress": "Stress tests: CASEL, with the world changed after tuning",
    "intent": "Intent missing in 10% of actions",
    "threshold": "The certified threshold",
    "ledger": "The ledger's premise",
    "calibration": "Calibration",
    "ranking": "Area under selective risk, coverage 0.1 to 1",
}

# Heading, scale and decimals.
COLUMNS = {
    "success": ("Success %", 100, 2),
    "hsr": ("HSR %", 100, 2),
    "mnh": ("MNH", 1, 3),
    "cost": ("Cost", 1, 3),
    "approvals": ("Approvals %", 100, 1),
    "asked": ("Asked %", 100, 1),
    "certified": ("Certified %", 100, 0),
    "binds": ("Binds %", 100, 0),
    "coverage": ("Coverage %", 100, 1),
    "risk": ("True risk", 1, 4),
    "violated": ("Over ε %", 100, 0),
    "understated": ("Direct steps with r too low %", 100, 1),
    "overshoot": ("Mean harm over the budget %", 100, 1),
    "ece_drop": ("ECE lower by %", 100, 1),
    "brier_drop": ("Brier score lower by %", 100, 1),
    "area": ("Area", 1, 5),
}
YES_OR_NO = ("certified", "binds", "violated")

PAPER = {
    ("policies", "Uncertainty-Menu"): {"hsr": 0.1475, "mnh": 0.184, "cost": 0.486},
    ("policies", "Risk-Menu"): {"hsr": 0.0582, "mnh": 0.120, "cost": 0.486, "approvals": 0.126},
    ("policies", "CASEL"): {"hsr": 0.0702, "mnh": 0.123, "cost": 0.486, "approvals": 0.087},
    ("policies", "CASEL, verification only"): {"hsr": 0.1553, "mnh": 0.194},
    ("policies", "CASEL, with the ledger"): {"hsr": 0.1182, "mnh": 0.167},
    ("policies", "CASEL, on the raw score"): {"hsr": 0.0822, "mnh": 0.128},
    ("differences", "Uncertainty-Menu"): {"success": -0.0179},
    ("stress", "p halved"): {"hsr": 0.166},
    ("stress", "c halved"): {"hsr": 0.188},
    ("stress", "effectiveness halved"): {"hsr": 0.210},
    ("intent", "never clarify"): {"hsr": 0.191},
    ("intent", "clarify over 0.2"): {"hsr": 0.084, "asked": 0.098},
    ("threshold", "ε 0.014, 40,000 records"): {
        "binds": 1.0,
        "coverage": 0.623,
        "risk": 0.0035,
        "cost": 0.553,
        "violated": 0.0,
    },
    ("threshold", "ε 0.009, 160,000 records"): {"binds": 1.0, "violated": 0.0},
    ("ledger", "budget 0.04"): {"understated": 0.54, "overshoot": 0.10},
    ("ledger", "budget 0.08"): {"overshoot": 0.02},
    ("calibration", "isotonic"): {"ece_drop": 0.945, "brier_drop": 0.093},
    ("ranking", "by p·c"): {"area": 0.00533},
    ("ranking", "by p"): {"area": 0.01050},
    ("ranking", "by c"): {"area": 0.00593},
}


class Figure(NamedTuple):
    value: float
    low: float
    high: float
    paper: float | None


Tables = dict[str, dict[str, dict[str, Figure]]]  # by table, row and column


def summarise(seeds: Sequence[Seed]) -> Tables:
    samples = {key: np.array([seed.figures[key] for seed in seeds]) for key in seeds[0].figures}
    for (table, row, column), values in list(samples.items()):
        if table == "policies" and row != "CASEL" and column != "cost":
            samples["differences", row, column] = samples[table, "CASEL", column] - values
    tables: Tables = {table: {} for table in TITLES}
    for key, values in samples.items():
        found = share(int(values.sum()), len(values)) if key[2] in YES_OR_NO else mean(values)
        tables[key[0]].setdefault(key[1], {})[key[2]] = _beside_paper(key, found)
    return tables


def markdown(tables: Tables) -> str:
    return "\n\n".join(f"### {TITLES[name]}\n\n{_table(rows)}" for name, rows in tables.items())


def _beside_paper(key: Key, found: Estimate) -> Figure:
    return Figure(*found, PAPER.get(key[:2], {}).get(key[2]))


def _table(rows: dict[str, dict[str, Figure]]) -> str:
    lines = [["", *(COLUMNS[column][0] for column in next(iter(rows.values())))]]
    lines += [[row, *(_cell(*cell) for cell in cells.items())] for row, cells in rows.items()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _cell(column: str, figure: Figure) -> str:
    _, scale, decimals = COLUMNS[column]
    text = f"{figure.value * scale:.{decimals}f}"
    if column not in YES_OR_NO and figure.high > figure.low:
        text += f" ±{(figure.high - figure.value) * scale:.{decimals}f}"
    if figure.paper is None:
        return text
    return f"{text} ({figure.paper * scale:.{decimals}f})"
