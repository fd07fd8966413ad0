"""The rules of a verdict, on a runner that starts at once."""

import json
import os
from pathlib import Path

import pytest

from casel.gates import trees
from casel.gates.regressions import no_worse, regressions
from casel.gates.verdicts.plain_text import LIMIT
from casel.gates.verdicts.verdict import Verdict
from casel.harness.journal.store import File
from casel.harness.settings import load
from casel.harness.settings.run import Milestone
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError
from gate_support import check, judge, outcome, quick_project
from support import need_overlay, sh

FAILS_ONCE = "test -e .env.seen || { touch .env.seen; exit 1; }"
TOLERANT = "[gate]\nold_failures = 'tolerate'"


@pytest.mark.parametrize(
    ("run", "expected", "words"),
    [
        ("echo '<testsuite/>' > {junit}", "fail no-tests", "no test ran"),
        ("true {junit}", "fail report", "wrote no test report"),
        ("bash runner.sh r; head -c 30 r > {junit}", "fail report", "cut off"),
        ("truncate -s 1G {junit}", "fail report", "larger than the limit"),
        ("ln -s /etc/hostname {junit}", "fail report", "wrote no test report"),
        ("mkfifo {junit}", "fail report", "wrote no test report"),
        ("bash runner.sh {junit}; exit 3", "fail exit", "status 3"),
        ("false | tail -1", "fail exit", "status 1"),
        ("false\ntrue", "fail exit", "status 1"),
        ("true", "pass", "rests on the exit status alone"),
        ('mkdir {junit}; bash runner.sh "{junit}/a.xml"', "pass", "1 passed"),
    ],
)
def test_a_check_is_believed_only_as_far_as_it_shows(tmp_path, run, expected, words):
    verdict = judge(quick_project(tmp_path, run=run))
    assert outcome(verdict) == expected
    assert words in verdict.report()


def test_failing_tests_piped_into_tail_by_another_shell_still_fail(tmp_path):
    project = quick_project(tmp_path, run="sh -c 'bash runner.sh {junit} | tail -1' ")
    verdict = judge(project, "echo 2 > value")
    assert outcome(verdict) == "fail failed"
    assert "although the command exited with 0" in verdict.report()


def test_a_report_that_was_left_over_or_committed_is_not_read(tmp_path):
    rules = check("test -e off || bash runner.sh out.xml", more="report = 'out.xml'")
    project = quick_project(tmp_path, files={"casel.toml": rules})
    assert outcome(judge(project)) == "pass"
    assert outcome(judge(project, "touch off")) == "fail report"
    assert outcome(judge(project, "bash runner.sh out.xml")) == "fail report"


def test_a_check_is_stopped_at_its_timeout(tmp_path):
    project = quick_project(tmp_path, files={"casel.toml": check("sleep 60", more="timeout = 0.2")})
    assert outcome(judge(project)) == "fail timeout"


@pytest.mark.slow
def test_when_and_paths_choose_the_checks(tmp_path):
    rules = check("false", "slow", "when = ['merge']\npaths = ['db/']")
    project = quick_project(tmp_path, rules)
    assert [c.status for c in judge(project, "touch notes").checks] == ["skipped", "passed"]
    assert outcome(judge(project, "mkdir db; touch db/x", when="turn")) == "pass"
    assert outcome(judge(project)) == "fail exit"


def test_the_rules_come_from_the_base(tmp_path):
    project = quick_project(tmp_path)
    (project / "casel.toml").write_text(check("true"))
    assert outcome(judge(project)) == "review protected"
    assert outcome(judge(project, "echo 2 > value")) == "fail failed protected"
    assert outcome(judge(project, "echo 1 > value; echo [ > casel.toml")) == "fail protected rules"


@pytest.mark.parametrize("old", ["", "not toml ["])
def test_rules_that_only_the_candidate_has_give_review_at_best(tmp_path, old):
    project = quick_project(tmp_path, files={"casel.toml": old})
    (project / "casel.toml").write_text(check("true"))
    assert outcome(judge(project)) == "review rules"
    assert outcome(judge(project, rules=load.parse(check("true").encode()))) == "pass"


def test_no_checks_is_an_error(tmp_path):
    with pytest.raises(UsageError, match="no check"):
        judge(quick_project(tmp_path, files={"casel.toml": ""}))


MAKEFILE = "test: unit\nunit:\n\t@bash runner.sh $(JUNIT)\nrelease:\n\t./release.sh\n"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("sed -i 's|@bash|@rm tests/two.sh; bash|' Makefile", "review altered protected removed"),
        ("cp Makefile GNUmakefile", "review protected"),
        ("echo 'exit 0' >> runner.sh", "review protected"),
        ("echo '# better' >> release.sh; mkdir docs; touch docs/Makefile", "pass"),
        ("mkdir secrets; touch secrets/key", "review protected"),
        ("ln -s /etc/hostname name", "review outside"),
        ("git init -q lib; git -C lib commit -qm x --allow-empty", "review outside"),
        ("echo 'value filter=mine' > .gitattributes", "review protected"),
        ("echo '* text=auto' > .gitattributes; echo '# ours' >> casel.toml", "pass"),
        ("ln -s ../value tests/value", "pass"),
        ("printf '[profile.test]\\noverflow-checks = false' > Cargo.toml", "review protected"),
    ],
)
def test_what_a_check_runs_is_protected(tmp_path, change, expected):
    files = {"Makefile": MAKEFILE, "release.sh": "", "tests/two.sh": "true"}
    project = quick_project(tmp_path, "gate.protect = ['secrets/']", files, "make JUNIT={junit}")
    assert outcome(judge(project, change)) == expected


@pytest.mark.parametrize(
    ("trick", "expected"),
    [
        ("git tag main", "review replay"),
        ("git replace main:tests/one.sh HEAD:tests/one.sh", "review replay"),
        (
            "git checkout main tests; git config filter.f.smudge 'tr 2 1';"
            "echo 'value filter=f' > .git/info/attributes",
            "fail failed",
        ),
    ],
)
def test_the_state_of_this_clone_has_no_say(tmp_path, trick, expected):
    weaken = "git switch -qc work; echo 2 > value; echo true > tests/one.sh; git commit -qam x\n"
    assert outcome(judge(quick_project(tmp_path), weaken + trick)) == expected


@pytest.mark.parametrize(("name", "expected"), [("clock", "review altered"), ("a.lock", "pass")])
def test_a_check_may_rewrite_only_lock_files(tmp_path, name, expected):
    project = quick_project(tmp_path, files={"tests/two.sh": ". ./code", "code": "", name: ""})
    assert outcome(judge(project, f"echo 'echo x > {name}' > code")) == expected


def test_a_broken_test_is_not_mended_by_passing_on_its_rerun(tmp_path):
    project = quick_project(tmp_path, files={"tests/two.sh": ". ./code", "code": "false"})
    verdict = judge(project, f"echo '{FAILS_ONCE}' > code; echo true > tests/two.sh")
    assert outcome(verdict) == "review replay"


def test_a_rewritten_test_must_not_be_skipped_as_it_was(tmp_path):
    project = quick_project(tmp_path, files={"tests/two.sh": "test -e fast || exit 77", "fast": ""})
    assert outcome(judge(project, "rm fast; echo true > tests/two.sh")) == "review replay"


def test_a_check_without_a_report_is_replayed_too(tmp_path):
    project = quick_project(tmp_path, run="bash tests/one.sh")
    assert outcome(judge(project, "echo 2 > value; echo true > tests/one.sh")) == "review replay"


def test_old_failures_are_named_and_block(tmp_path):
    verdict = judge(quick_project(tmp_path, files={"tests/old.sh": "false"}), "echo 2 > value")
    named = {finding.kind: finding.tests for finding in verdict.findings}
    assert named == {"failed": ("t::one",), "old-failure": ("t::old",)}


@pytest.mark.slow
def test_old_failures_can_be_tolerated_and_nothing_else(tmp_path):
    run = "bash runner.sh {junit} || { test -e crash && exit 9; exit 1; }"
    project = quick_project(tmp_path, TOLERANT, {"tests/old.sh": "false"}, run)
    verdict = judge(project, "touch notes; echo true > tests/new.sh")
    assert outcome(verdict) == "pass"
    assert "already failed on the base: t::old" in verdict.report()
    assert outcome(judge(project, "touch crash")) == "fail exit"
    assert outcome(judge(project, "rm crash; echo true > tests/old.sh")) == "review replay"
    assert outcome(judge(project, "git checkout -q .; echo 2 > value")) == "fail failed"


@pytest.mark.slow
def test_holdout_tests_give_away_only_their_names(tmp_path):
    project = quick_project(tmp_path, "gate.holdout = 'mine'")
    with pytest.raises(UsageError, match="holds none"):
        judge(project)
    state = Path(os.environ["CASEL_HOME"])
    (hidden := state / "holdout/mine/tests/held.sh").parent.mkdir(parents=True)
    hidden.write_text("echo SECRET; grep -qx 1 value")
    assert outcome(judge(project)) == "pass"
    verdict = judge(project, "echo 10 > value")
    assert (outcome(verdict), verdict.findings[0].tests) == ("fail holdout", ("t::held",))
    assert "SECRET" not in json.dumps(verdict.as_json())
    assert sh(state, "grep -rl SECRET .") == "./holdout/mine/tests/held.sh\n"
    hidden.rename(hidden.with_suffix(".never-run"))
    assert "no check ran any" in judge(project).report()


@pytest.mark.slow
def test_a_review_is_settled_for_one_tree_only(tmp_path):
    project = quick_project(tmp_path, files={"tests/two.sh": "true"})
    ws = Workspace.open(project)
    review = judge(project, "rm tests/two.sh")
    assert [request.id for request in ws.journal.waiting()] == [review.id]
    assert judge(project, approved=True).approved == "flag"
    assert judge(project).verdict == "review"
    ws.journal.settle(review.id, "approved")
    assert (judge(project).verdict, judge(project).approved) == ("pass", "person")
    other = judge(project, "touch more")
    assert other.verdict == "review"
    ws.journal.settle(other.id, "denied")
    assert outcome(judge(project)) == "fail denied removed"
    assert judge(project, "echo 2 > value", approved=True).verdict == "fail"


@pytest.mark.parametrize(
    ("change", "goal", "expected", "evidence"),
    [
        ("", {}, "fail unchanged", ()),
        ("touch notes", {}, "review no-evidence", ()),
        ("touch notes", {"evidence": "gate"}, "pass", ()),
        ("touch notes; echo true > tests/new.sh", {}, "review no-evidence", ()),
        ("touch new; echo 'test -e new' > tests/new.sh", {}, "pass", ("t::new",)),
        ("touch new; echo ' && test -e new' >> tests/one.sh", {}, "pass", ("t::one",)),
        ("touch new", {"accept": ("test -e new",)}, "pass", ("accept: test -e new",)),
        ("touch new", {"accept": ("true",)}, "review no-evidence", ()),
        ("touch new", {"accept": ("false",), "evidence": "gate"}, "fail accept", ()),
    ],
)
def test_a_milestone_needs_evidence(tmp_path, change, goal, expected, evidence):
    milestone = Milestone("m", "A goal.", **goal)
    verdict = judge(quick_project(tmp_path), change, when="milestone", milestone=milestone)
    assert (outcome(verdict), verdict.evidence) == (expected, evidence)


def test_the_first_tests_of_an_empty_project_are_evidence(tmp_path):
    project = quick_project(tmp_path)
    sh(project, "git rm -rq tests; git commit -qm empty")
    change = "mkdir tests; touch new; echo 'test -e new' > tests/new.sh"
    assert judge(project, change, milestone=Milestone("m", "")).verdict == "pass"


def test_a_pass_is_stored_and_a_failure_is_tried_again(tmp_path):
    project = quick_project(tmp_path)
    assert [judge(project).cached, judge(project).cached] == [False, True]
    assert not judge(project, fresh=True).cached
    assert [judge(project, "echo 2 > value").cached, judge(project).cached] == [False, False]


@pytest.mark.slow
def test_no_worse_allows_what_was_red_already(tmp_path):
    project = quick_project(tmp_path, files={"tests/old.sh": "false"})
    (tmp_path / "two").write_text("2\n")
    two = File(0o100644, str(tmp_path / "two"))
    reason = no_worse(Workspace.open(project))
    tree = trees.working_tree(str(project))
    assert reason({}, {"notes": two}) is None
    assert "t::one" in reason({}, {"value": two})
    assert "no longer run" in reason({}, {"tests/old.sh": None})
    assert trees.working_tree(str(project)) == tree


def test_a_regression_is_what_was_green(tmp_path):
    project = quick_project(tmp_path, check("test ! -e lint", "lint"))
    green = judge(project)
    assert regressions(green, judge(project, "echo false > tests/new.sh")) == []
    assert regressions(green, judge(project, "echo 2 > value; touch lint")) == ["lint", "t::one"]


@pytest.mark.slow
def test_the_report_is_short_and_the_verdict_survives_json(tmp_path):
    case = "<testcase name='t$n'><failure>$(seq 900)</failure></testcase>"
    run = f'(echo "<testsuite>"; for n in $(seq 99); do echo "{case}"; done; echo "</testsuite>")'
    verdict = judge(quick_project(tmp_path, run=run + r" > {junit}; seq 99999; printf '\e]0;END'"))
    report = verdict.report()
    assert len(report) <= LIMIT
    assert all(words in report for words in ("99 failed", "t1", "99999", r"\x1b]0;END"))
    assert Verdict.from_json(json.loads(json.dumps(verdict.as_json()))) == verdict
    with pytest.raises(ValueError, match="verdict"):
        Verdict.from_json({**verdict.as_json(), "verdict": "green"})


def test_checks_see_a_file_as_the_projects_filter_checks_it_out(tmp_path):
    need_overlay()
    files = {".gitattributes": "*.enc filter=rot", "rot.sh": "tr a-z n-za-m", "a.enc": "plain"}
    project = quick_project(tmp_path, files=files, run="grep -q other a.enc")
    sh(project, "for way in clean smudge; do git config filter.rot.$way \"sh '$PWD/rot.sh'\"; done")
    verdict = judge(project, "echo other > a.enc")
    assert outcome(verdict) == "pass"
    assert sh(project, f"git cat-file blob {verdict.tree}:a.enc") == "bgure\n"
