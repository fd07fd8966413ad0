import pytest

from casel.agents.runs import breakage
from casel.gates.verdicts.results import Case, CheckResult
from casel.gates.verdicts.verdict import Verdict

NAMES = "abcdef"


def suite(failed="", output="", present=NAMES):
    cases = tuple(Case(f"t::{n}", "failed" if n in failed else "passed") for n in present)
    status = "failed" if failed or output else "passed"
    check = CheckResult("tests", "", status, output=output, tests=cases)
    return Verdict("fail", "", "", checks=(check,))


def build(output):
    return suite(output=output, present="")


def most_tries(*turns):
    """Each turn is the file that it changed, and the verdict after it."""
    known, tries, most = breakage.measure(suite(), turns[0][1]), 1, 1
    for path, verdict in turns[1:]:
        known, tries = breakage.after(known, breakage.measure(suite(), verdict), {path}, tries)
        most = max(most, tries)
    return most


@pytest.mark.parametrize(
    "error",
    [
        "./src/{}.go:3:1: undefined: add",
        "src/{}.ts(3,1): error TS2304",
        '  File "/tmp/x/{}.py", line 3',
        "  --> src/{}.rs:3:1",
        "[ERROR] src/{}.java:[3,1] cannot find symbol",
    ],
)
def test_a_build_gets_closer_whether_it_shows_all_errors_or_the_first(error):
    ending = error.partition("{}")[2][:5].rstrip(':(3,"[ ')
    every = [("x", build("\n".join(map(error.format, NAMES[n:])))) for n in range(6)]
    first = [(f"src/{NAMES[n - 1]}{ending}", build(error.format(NAMES[n]))) for n in range(6)]
    assert (most_tries(*every), most_tries(*first)) == (1, 1)


@pytest.mark.parametrize(
    ("failed", "tries"),
    [
        ("abcde bcde cde de e", 1),
        ("abc abc bc bc c c", 2),
        ("a abcde bcde cde de", 2),
        ("a a a a", 4),
        ("a b c d", 4),
        ("a ab abc abcd", 4),
        ("a ab a ab a ab", 4),
    ],
)
def test_only_fewer_lost_tests_count_as_closer(failed, tries):
    assert most_tries(*(("x", suite(names)) for names in failed.split())) == tries


def test_deleting_tests_and_moving_an_error_to_and_fro_are_no_progress():
    assert most_tries(*(("x", suite(NAMES, present=NAMES[n:])) for n in range(4))) == 4
    there, back = ("a.go", build("b.go:1")), ("b.go", build("a.go:1"))
    assert most_tries(back, there, back, there, back, there) == 4
