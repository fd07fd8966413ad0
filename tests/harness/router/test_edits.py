import random

import pytest

from casel.harness.router import calibration_file
from casel.harness.router.edit_features import Before, FileEdit, features
from casel.harness.router.edits import Cost, route_edit
from casel.harness.settings.router import RouterSettings

CODE = '''\
import math


def area(radius):
    """Of a circle."""
    return math.pi * radius**2
'''
SHIPPED = calibration_file.read(calibration_file.shipped(calibration_file.OF_EDITS))


def names(old, new, path="shapes.py", text=CODE):
    return features([FileEdit(path, text, text.replace(old, new))], Before())


def mode(p, cost=Cost(4, 4), spent=0.0, **settings):  # noqa: B008
    return route_edit(p, cost, spent, RouterSettings(**settings)).mode


@pytest.mark.parametrize(
    ("old", "new", "name", "expected"),
    [
        ("Of a circle.", "Of a disc.", "no code", "direct"),
        (
            "import math\n",
            "import math\n\n\ndef one(x):\n    return x\n",
            "only defines more",
            "direct",
        ),
        ("import math\n", "", "drops a name in use", "verify"),
        ("radius**2", "square(radius)", "uses an unknown name", "verify"),
        ("area(radius)", "area(radius, unit)", "changes required parameters", "verify"),
        ("radius**2", "(radius**2", "unbalanced", "verify"),
    ],
)
def test_p_decides_under_the_shipped_defaults(old, new, name, expected):
    found = names(old, new)
    assert name in found
    assert mode(SHIPPED.calibrated(SHIPPED.score(found))) == expected


def test_quicker_tests_and_a_fuller_ledger_each_lead_to_a_check():
    assert mode(0.04) == "direct"
    assert mode(0.04, Cost(0.4, 4)) == mode(0.04, spent=0.49) == "verify"


@pytest.mark.parametrize("cost", [None, Cost(26, 60)])
def test_auto_leaves_slow_or_untimed_tests_to_the_gate(cost):
    assert mode(1.0, cost, spent=9) == "direct"
    assert mode(0.0, cost, verify="always") == "verify"


def test_never_holds_against_the_ledger():
    assert mode(1.0, spent=9, verify="never") == "direct"


def test_a_greater_p_never_takes_a_check_away():
    draw = random.Random(1).random
    for _ in range(300):
        (low, high), cost, spent = sorted([draw(), draw()]), Cost(draw(), 1), draw()
        assert (mode(low, cost, spent), mode(high, cost, spent)) != ("verify", "direct")
