import pytest

from runs import (
    CHECK,
    COMPLETE,
    FIX,
    MILESTONE,
    QUICK,
    SECOND,
    events,
    project,
    reply,
    run_script,
    write,
)
from support import casel, casel_json, sh

UNPROVEN = QUICK.replace("accept", "# accept")


@pytest.mark.slow
def test_the_projects_own_tests_refuse_a_wrong_fix(tmp_path):
    root = project(tmp_path, CHECK + MILESTONE)
    wrong = {**FIX, "new": "*"}
    right = {**FIX, "old": "*"}
    status, report = run_script(root, [reply(wrong, COMPLETE), reply(right, COMPLETE)])
    _, refused, closed = events(root, "milestone")
    assert (status, refused["status"], closed["status"]) == (0, "refused", "closed")
    assert "test_mean" in refused["data"]["report"]
    assert "test_mean" in closed["reason"]
    assert closed["data"]["commit"] == sh(root, f"git rev-parse {report['branch']}").strip()


@pytest.mark.parametrize(("verb", "closed"), [("approve", ["mean"]), ("deny", [])])
@pytest.mark.slow
def test_without_evidence_a_person_decides(tmp_path, verb, closed):
    root = project(tmp_path, UNPROVEN)
    status, report = run_script(root, [reply(FIX, COMPLETE)])
    assert (status, report["closed"]) == (75, [])
    assert sh(root, f"git log --oneline main..{report['branch']}") == ""
    casel(root, verb, *report["waiting"])
    assert casel_json(root, "resume")[1]["closed"] == closed


@pytest.mark.parametrize(
    ("verb", "ending"), [("approve", (0, ["mean", "two"])), ("deny", (1, ["two"]))]
)
@pytest.mark.slow
def test_a_review_need_not_stop_the_nights_work(tmp_path, verb, ending):
    root = project(tmp_path, 'run.on_review = "continue"\n' + UNPROVEN + SECOND)
    status, report = run_script(root, [reply(FIX, COMPLETE), reply(write("two"), COMPLETE)])
    assert (status, report["closed"], report["review"]) == (75, ["two"], ["mean"])
    assert casel(root, "merge", "--into", "main", "--yes", report["branch"]).returncode != 0
    casel(root, verb, *report["waiting"])
    status, report = casel_json(root, "resume")
    assert (status, report["closed"]) == ending


@pytest.mark.slow
def test_the_next_run_skips_what_was_merged_and_keeps_a_persons_commit(tmp_path):
    root = project(tmp_path, QUICK + SECOND)
    first = run_script(root, [reply(FIX, COMPLETE)])[1]
    sh(root, f"git merge -q {first['branch']}")
    report = run_script(root, [reply(write("two"), COMPLETE)], "--max-turns", "0")[1]
    listing = sh(root, "git worktree list --porcelain").splitlines()
    folder = next(line[9:] for line in listing if line.endswith(f"casel-{report['id']}"))
    sh(folder, "echo mine > mine && git add mine && git commit -qm mine")
    assert casel_json(root, "resume", "--max-turns", "1")[1]["closed"] == ["two"]
    assert sh(root, f"git log --format=%s main..{report['branch']}") == "Add two.\nmine\n"
