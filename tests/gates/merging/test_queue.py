import pytest

from casel.gates.review import flakes
from casel.harness.workspace import Workspace
from gate_support import counting, outcome, quick_project
from merge_support import branch, is_verified, merged, statuses
from support import sh

WEAKEN = "echo 'grep -q . value' > tests/one.sh"
BREAK = "echo 2 > value"


def approve_all(project, done):
    for review in {review for entry in done.queue.entries for review in entry.reviews}:
        Workspace.open(project).journal.settle(review, "approved")


def test_six_branches_with_new_tests_cost_three_runs(tmp_path):
    rules, count, runs = counting(tmp_path)
    project = quick_project(tmp_path, rules, {"tests/count.sh": count})
    for name in "abcdef":
        branch(project, name, f"touch {name}; echo 'test -e {name}' > tests/{name}.sh")
    done = merged(project, *"abcdef")
    assert (done.as_json()["merged"], runs()) == ([*"abcdef"], 3)
    assert done.queue.entries[0].batch == (*"abcdef",)
    assert is_verified(project)


@pytest.mark.slow
def test_each_finding_goes_to_its_branch_and_approvals_outlast_the_others(tmp_path):
    project = quick_project(tmp_path, files={"tests/two.sh": "true", "tests/three.sh": "true"})
    changes = ["rm tests/two.sh", "touch b", BREAK, "touch d", "echo 'exit 77' > tests/three.sh"]
    for name, change in zip("abcde", changes, strict=True):
        branch(project, name, change)
    done = merged(project, *"abcde")
    found = [outcome(entry.verdict) for entry in done.queue.entries]
    assert found == ["review removed", "pass", "fail failed", "pass", "review skipped"]
    assert len(Workspace.open(project).journal.waiting()) == 2
    approve_all(project, done)
    assert statuses(merged(project, "e", "a")) == "passed passed"


COVERS = {
    "skips its new test": ("echo false > tests/new.sh", "echo 'exit 77' > tests/new.sh", "a"),
    "guts a helper": (
        "echo '. tests/lib; same 1 2' > tests/new.sh",
        "echo 'same() { :; }' > tests/lib",
        "main",
    ),
    "puts back a lost test": ("rm tests/two.sh", "echo true > tests/two.sh", "a"),
}


@pytest.mark.parametrize("case", COVERS)
@pytest.mark.slow
def test_one_branch_does_not_cover_for_another(tmp_path, case):
    files = {"tests/two.sh": "true\n", "tests/lib": "same() { test $1 = $2; }"}
    project, (first, second, on) = quick_project(tmp_path, files=files), COVERS[case]
    branch(project, "a", first)
    branch(project, "b", second, on=on)
    assert merged(project, "a", "b").queue.entries[0].status in ("failed", "review")


@pytest.mark.slow
def test_a_weakening_and_the_break_that_it_allows_wait_for_one_review(tmp_path):
    project = quick_project(tmp_path)
    branch(project, "weaken", WEAKEN)
    branch(project, "other", "touch other")
    branch(project, "break", BREAK, on="weaken")
    done = merged(project, "weaken", "other", "break")
    assert statuses(done) == "review passed review"
    assert "t::one" in done.queue.entries[2].reason
    assert sh(project, "cat tests/one.sh") == "grep -q 1 value"
    approve_all(project, done)
    assert statuses(merged(project, "weaken", "break")) == "passed passed"


@pytest.mark.slow
def test_a_stack_is_held_though_its_lower_branch_landed_earlier(tmp_path):
    project = quick_project(tmp_path)
    branch(project, "weaken", WEAKEN)
    branch(project, "break", BREAK, on="weaken")
    sh(project, "git switch -q weaken; touch more; git add -A; git commit -qm x; git switch -q -")
    assert statuses(merged(project, "weaken", style="squash")) == "passed"
    sh(project, "git rebase -q --onto main weaken break; git switch -q main")
    assert statuses(merged(project, "break")) == "review"


@pytest.mark.slow
def test_branches_that_were_held_together_do_not_pass_one_by_one(tmp_path):
    project = quick_project(tmp_path)
    branch(project, "weaken", WEAKEN)
    branch(project, "break", BREAK)
    (review,) = merged(project, "weaken", "break").queue.entries[1].reviews
    Workspace.open(project).journal.settle(review, "denied")
    assert statuses(merged(project, "weaken")) == "passed"
    assert statuses(merged(project, "break")) == "failed"


@pytest.mark.parametrize(
    ("run", "fails_at", "on_base", "expected"),
    [
        ("bash runner.sh {junit}", "1|2", True, "passed passed"),
        ("bash tests/two.sh", "1", True, "passed passed"),
        # It is lucky each time that it is first run in a smaller batch.
        ("bash runner.sh {junit}", "1|2|5|7|10|12|14", False, "passed failed"),
        ("bash tests/two.sh", "1|4|6|8", False, "passed failed"),
    ],
)
@pytest.mark.slow
def test_a_flake_stops_only_the_branch_that_caused_it(
    tmp_path, monkeypatch, run, fails_at, on_base, expected
):
    monkeypatch.setattr(flakes, "ON_CANDIDATE", flakes.Tries(2, 2, 0))
    monkeypatch.setattr(flakes, "ON_BASE", flakes.Tries(1, 1, 0))
    rules, count, _ = counting(tmp_path)
    flake = f"case $({count}) in {fails_at}) exit 1; esac"
    test = flake if on_base else f"test -e b || exit 0; {flake}"
    project = quick_project(tmp_path, rules, {"tests/two.sh": test}, run)
    for name in "ab":
        branch(project, name, f"touch {name}")
    assert statuses(merged(project, "a", "b")) == expected
