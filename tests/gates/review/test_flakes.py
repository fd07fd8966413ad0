import pytest

from casel.gates.review import flakes
from gate_support import counting, judge, outcome, quick_project


@pytest.fixture(autouse=True)
def few_tries(monkeypatch):
    monkeypatch.setattr(flakes, "ON_CANDIDATE", flakes.Tries(3, 3, 0))
    monkeypatch.setattr(flakes, "ON_BASE", flakes.Tries(4, 4, 0))


@pytest.mark.parametrize(
    ("fails_at", "where", "expected", "words"),
    [
        ("1", "base", "pass", "failed once, then passed 3 times in a row: t::two"),
        ("1|5|9", "base", "pass", "flaky on the base too: t::two"),
        ("1|5", "code", "fail flaky", "t::two"),
        ("1", "tests/new.sh", "fail flaky", "t::new"),
    ],
)
@pytest.mark.slow
def test_only_a_flake_that_the_change_brought_fails(tmp_path, fails_at, where, expected, words):
    rules, count, _ = counting(tmp_path)
    flake = f"case $({count}) in {fails_at}) exit 1; esac"
    code = flake if where == "base" else "true"
    project = quick_project(tmp_path, rules, {"tests/two.sh": ". ./code", "code": code})
    (project / where).write_text(flake)
    verdict = judge(project)
    assert outcome(verdict) == expected
    assert words in verdict.report()


@pytest.mark.slow
def test_a_lucky_run_does_not_pass_a_tree_that_was_found_flaky(tmp_path):
    rules, count, _ = counting(tmp_path)
    project = quick_project(tmp_path, rules, {"tests/two.sh": ". ./code", "code": "true"})
    (project / "code").write_text(f"case $({count}) in 1|3|6) exit 1; esac")
    assert [outcome(judge(project)) for _ in range(2)] == ["fail flaky"] * 2
