import pytest

from casel.gates.verdicts.results import SUITE, Case, CheckResult
from casel.gates.verification.breaks import broken


def result(problem="", exit_code=0, **tests):
    cases = [Case(name.replace("_", "::").replace("all", SUITE), s) for name, s in tests.items()]
    failed = problem or exit_code or "failed" in tests.values()
    return [
        CheckResult("check", "", "failed" if failed else "passed", problem=problem, tests=cases)
    ]


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (result(a_x="failed", b_y="passed", b_red="failed"), ["a::x"]),
        (result(a_x="flaky", b_new="failed"), []),
        (result(a_all="failed"), ["a::x"]),
        (result(c_all="failed"), []),
        (result(problem="no test ran"), ["check"]),
    ],
)
def test_only_what_passed_before_can_break(after, expected):
    assert list(broken(result(a_x="passed", b_y="passed", b_red="failed"), after)) == expected


def test_a_check_with_no_report_breaks_as_a_whole():
    assert list(broken(result(), result(exit_code=1))) == ["check"]
    assert not broken(result(exit_code=1), result(exit_code=1))
