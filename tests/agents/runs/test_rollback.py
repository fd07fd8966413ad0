import pytest

from runs import (
    BREAK,
    CALC,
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

pytestmark = pytest.mark.slow

IMPATIENT = "run.mend_turns = 1\n"


def test_only_what_stays_broken_is_rolled_back(tmp_path):
    root = project(tmp_path, IMPATIENT + CHECK + MILESTONE)
    still_red = reply(write("kept.txt"))
    again = reply({"type": "read", "path": "calc.py"}, FIX, COMPLETE)
    replies = [still_red, reply(BREAK), reply(write("junk.txt")), again]
    status, report = run_script(root, replies)
    [rollback] = events(root, "rollback")
    assert (status, rollback["summary"]) == (0, "calc.py, junk.txt")
    assert "test_add" in rollback["reason"]
    assert sh(root, f"git diff --name-only main {report['branch']}") == "calc.py\nkept.txt\n"


def test_the_last_green_tree_is_not_tested_again_in_each_turn(tmp_path):
    root = project(tmp_path, QUICK + '[[check]]\nname = "red"\nrun = "false"\n')
    run_script(root, [reply(write("a")), reply(write("b")), reply(BREAK), reply(write("c"))])
    # One for each turn, one for the start, and one to confirm the break.
    assert len(events(root, "gate")) == 6


def test_a_break_that_is_mended_in_time_stays(tmp_path):
    root = project(tmp_path, IMPATIENT + QUICK)
    mend = {**BREAK, "old": "a - b", "new": "a + b + 0"}
    status, report = run_script(root, [reply(BREAK, FIX, COMPLETE), reply(mend, COMPLETE)])
    assert (status, events(root, "rollback")) == (0, [])
    assert "a + b + 0" in sh(root, f"git show {report['branch']}:calc.py")


def test_a_rollback_in_place_leaves_the_users_own_work(tmp_path):
    root = project(tmp_path, IMPATIENT + QUICK)
    (root / "calc.py").write_text(CALC + "# uncommitted\n")
    run_script(root, [reply(BREAK), reply(write("junk"))], "--in-place", "--max-turns", "1")
    (root / "meanwhile.txt").write_text("mine")
    casel(root, "resume", "--max-turns", "2")
    assert (root / "calc.py").read_text() == CALC + "# uncommitted\n"
    assert sh(root, "git status --short") == " M calc.py\n?? meanwhile.txt\n"


def test_a_file_that_the_user_has_edited_since_is_not_rolled_back(tmp_path):
    root = project(tmp_path, IMPATIENT + QUICK)
    run_script(root, [reply(BREAK), reply(write("junk"))], "--in-place", "--max-turns", "1")
    sh(root, "echo '# mine' >> calc.py")
    casel(root, "resume", "--max-turns", "2")
    assert (root / "calc.py").read_text().endswith("# mine\n")


def test_undo_takes_back_an_action_a_milestone_or_the_run(tmp_path):
    root = project(tmp_path, QUICK + SECOND)
    (root / "notes").write_text("mine")
    refs = sh(root, "git show-ref --heads --head; git ls-files --stage")
    replies = [reply(FIX, COMPLETE), reply(write("two"), write("three"), COMPLETE)]
    status, report = run_script(root, replies, "--in-place")
    assert (status, report["branch"]) == (0, "")
    assert sh(root, "git show-ref --heads --head; git ls-files --stage") == refs
    for what, left in [
        (events(root, "action")[-1]["id"], " M calc.py\n?? notes\n?? two\n"),
        (f"{report['id']}/two", " M calc.py\n?? notes\n"),
        (report["id"], "?? notes\n"),
    ]:
        assert casel(root, "undo", what).returncode == 0
        assert sh(root, "git status --short") == left
    assert casel_json(root, "resume")[1]["stopped"] == "done"
