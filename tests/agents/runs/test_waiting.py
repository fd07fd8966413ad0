"""A question or a held action, with nobody there to decide."""

import json
import os
import pty
import sys
import threading

import pytest

from casel.cli.output import prompt
from runs import (
    BREAK,
    COMPLETE,
    FIX,
    QUICK,
    SECOND,
    events,
    kill_when,
    project,
    reply,
    server,
    shell,
    started,
    write,
)
from support import casel, casel_json, sh

ROLES = ("release", "reviewer", "docs", "tester")
ALONE = "".join(f"role.{name}.enabled = false\n" for name in ROLES) + QUICK
ASK = {"type": "ask", "question": "Round it?"}
GIVE_UP = reply({"type": "give_up", "reason": "I need the answer."})
PUSH = shell("git push origin HEAD")
TWO = reply(write("two"), COMPLETE)


def night(root, *answers, command=("run", "--model", "m")):
    """Gives the exit status, the result, and all that the model was last told."""
    with server(*answers) as (url, requests):
        status, report = casel_json(root, *command, "--base-url", url)
    assert len(requests) == len(answers), report
    return status, report, json.dumps(requests[-1:])


def morning(root, *answers, flags=()):
    return night(root, *answers, command=("resume", *flags))


def with_remote(root):
    sh(root, "git init -q --bare ../remote.git && git remote add origin ~/../remote.git")
    return root


@pytest.mark.slow
def test_the_work_goes_on_and_a_late_answer_becomes_a_milestone(tmp_path):
    root = project(tmp_path, ALONE)
    status, report, told = night(root, reply(ASK, write("early")), reply(FIX, COMPLETE))
    assert (status, report["closed"], "waits for a person" in told) == (75, ["mean"], True)
    assert morning(root)[1]["waiting"] == report["waiting"]
    casel(root, "answer", *report["waiting"], "Never round.")
    status, report, told = morning(root, reply(COMPLETE))
    assert (status, report["closed"], "Never round." in told) == (0, ["mean", "mean.2"], True)
    assert sh(root, f"git diff --name-only main {report['branch']}") == "calc.py\n"
    assert len(sh(root, "git worktree list").splitlines()) == 1


@pytest.mark.slow
def test_a_milestone_that_waits_is_set_aside_and_brought_back_in_another_clone(
    tmp_path, monkeypatch
):
    root, carry = project(tmp_path, ALONE + SECOND), ("--carry", tmp_path / "run.casel")
    first = reply(write("draft"), ASK), GIVE_UP, TWO
    status, report, _ = night(root, *first, command=("run", "--model", "m", *carry))
    assert (status, report["closed"]) == (75, ["two"])
    assert sh(root, f"git diff --name-only main {report['branch']}") == "two\n"

    sh(tmp_path, "git clone -q --no-local --single-branch 'my calc' clone")
    monkeypatch.setenv("CASEL_HOME", str(tmp_path / "other"))
    root = tmp_path / "clone"
    assert morning(root, flags=carry)[0] == 75
    casel(root, "answer", *report["waiting"], "Never round.")
    status, report, told = morning(root, reply(FIX, COMPLETE), flags=carry)
    assert (status, report["closed"], "Never round." in told) == (0, ["two", "mean"], True)
    assert sh(root, f"git diff --name-only {report['branch']}^!") == "calc.py\ndraft\n"


@pytest.mark.slow
def test_a_milestone_that_needs_the_one_that_waits_keeps_its_place(tmp_path):
    root = project(tmp_path, ALONE + SECOND)
    status, report, _ = night(root, reply(ASK), reply(ASK), reply(write("two")), GIVE_UP)
    assert (status, report["closed"], len(report["waiting"])) == (75, [], 1)
    casel(root, "deny", *report["waiting"])
    status, report, _ = morning(root, reply(FIX, COMPLETE), reply(COMPLETE))
    assert (status, report["closed"]) == (0, ["mean", "two"])
    assert sh(root, f"git diff --name-only {report['branch']}^!") == "two\n"


@pytest.mark.slow
def test_a_held_command_is_asked_anew_for_the_commit_that_the_person_sees(tmp_path):
    root = with_remote(project(tmp_path, ALONE))
    status, report, _ = night(root, reply(PUSH), reply(FIX, COMPLETE))
    assert (status, report["closed"], sh(root, "git ls-remote origin")) == (75, ["mean"], "")
    assert [event["status"] for event in events(root, "approval")] == ["denied"]
    assert casel(root, "approve", *report["waiting"]).returncode == 0
    assert sh(root, f"git rev-parse {report['branch']}")[:40] in sh(root, "git ls-remote origin")
    assert morning(root)[0] == 0


@pytest.mark.slow
def test_a_held_command_never_runs_on_another_milestones_files(tmp_path):
    root = with_remote(project(tmp_path, ALONE + SECOND))
    status, report, told = night(root, reply(FIX, PUSH), GIVE_UP, TWO, reply(PUSH), GIVE_UP)
    assert (status, report["closed"], len(report["waiting"])) == (75, ["two"], 1)
    assert "propose it again" in told
    assert casel(root, "approve", *report["waiting"]).returncode == 0
    assert morning(root, reply(COMPLETE))[1]["closed"] == ["two", "mean"]


@pytest.mark.slow
def test_giving_up_stops_the_run_once_nothing_waits_for_a_person(tmp_path):
    root = with_remote(project(tmp_path, ALONE + SECOND))
    status, report, _ = night(root, reply(PUSH), GIVE_UP, GIVE_UP, GIVE_UP)
    assert (status, report["stopped"]) == (1, "gave_up")


@pytest.mark.slow
def test_a_question_of_a_closed_milestone_holds_only_the_one_that_needs_it(tmp_path):
    root = project(tmp_path, ALONE + SECOND + SECOND.replace("two", "three"))
    first, third = (reply(ASK), reply(FIX, COMPLETE)), reply(write("three"), COMPLETE)
    status, report, _ = night(root, *first, GIVE_UP, third, GIVE_UP)
    assert (status, report["closed"]) == (75, ["mean", "three"])


@pytest.mark.slow
def test_work_that_is_brought_back_outlasts_a_rollback(tmp_path):
    root = with_remote(project(tmp_path, "run.mend_turns = 0\n" + ALONE + SECOND))
    report = night(root, reply(FIX, PUSH), GIVE_UP, TWO, reply(BREAK), reply(COMPLETE))[1]
    assert (report["closed"], len(events(root, "rollback"))) == (["two", "mean"], 1)


@pytest.mark.slow
def test_a_milestone_does_not_close_with_the_markers_of_a_conflict(tmp_path):
    root = with_remote(project(tmp_path, ALONE + SECOND))
    first, second = (
        reply(FIX, shell("echo first > two"), PUSH),
        reply(shell("echo both > two"), COMPLETE),
    )
    _, report, told = night(root, first, GIVE_UP, TWO, reply(COMPLETE), second)
    assert (report["closed"], "conflict markers are still in two" in told) == (
        ["two", "mean"],
        True,
    )
    assert sh(root, f"git show {report['branch']}:two") == "both\n"


@pytest.mark.slow
def test_a_message_is_heard_before_a_stored_reply_closes_the_milestone(tmp_path):
    root = project(tmp_path, 'run.on_hold = "wait"\n' + ALONE)
    report = night(with_remote(root), reply(FIX, PUSH, COMPLETE))[1]
    casel(root, "approve", *report["waiting"])
    _, report, told = morning(root, TWO, flags=("--say", "Add two."))
    assert (report["closed"], "Add two." in told) == (["mean"], True)


@pytest.mark.slow
def test_a_message_outlasts_a_kill(tmp_path):
    root = project(tmp_path, ALONE)
    night(root, reply(FIX, COMPLETE))
    killed = threading.Event()
    with server(lambda _: killed.wait()) as (url, requests):
        resumed = started(root, "resume", "--say", "Add two.", "--base-url", url)
        try:
            kill_when(resumed, lambda: requests)
        finally:
            killed.set()
    _, report, told = morning(root, reply(COMPLETE))
    assert (report["closed"], "Add two." in told) == (["mean", "mean.2"], True)


@pytest.mark.slow
def test_the_reviewer_knows_what_a_person_has_said(tmp_path):
    root = project(tmp_path, ALONE.replace("reviewer.enabled = false", "reviewer.joins.files = 1"))
    casel(root, "answer", *night(root, reply(ASK), GIVE_UP)[1]["waiting"], "Never round.")
    accept = reply({"type": "review", "accept": True, "comments": ""})
    told = morning(root, reply(FIX, COMPLETE), accept, flags=("--say", "Be brief."))[2]
    assert all(words in told for words in ("You are the reviewer", "Never round.", "Be brief."))


@pytest.mark.slow
def test_a_held_edit_that_is_approved_late_is_committed(tmp_path):
    root = project(tmp_path, ALONE.replace('goal = "M', 'evidence = "gate"\ngoal = "M'))
    report = night(root, reply(write(".mcp.json", "{}")), reply(FIX, COMPLETE))[1]
    assert sh(root, f"git diff --name-only main {report['branch']}") == "calc.py\n"
    assert casel(root, "approve", *report["waiting"]).returncode == 0
    assert morning(root, reply(COMPLETE))[0] == 0
    assert sh(root, f"git show {report['branch']}:.mcp.json") == "{}"


@pytest.mark.slow
def test_a_persons_edits_are_not_set_aside(tmp_path):
    root = project(tmp_path, ALONE + SECOND)
    report = night(root, reply(ASK), command=("run", "--model", "m", "--max-turns", "1"))[1]
    assert (report["stopped"], len(report["waiting"])) == ("max_turns", 1)
    [worktree] = tmp_path.glob("state/workspaces/*/runs/*/casel-*")
    (worktree / "mine").write_text("mine")
    assert morning(root, GIVE_UP, flags=("--max-turns", "9"))[0] == 75
    assert (worktree / "mine").read_text() == "mine"


@pytest.mark.slow
def test_endless_questions_end_in_waiting(tmp_path):
    questions = [reply({"type": "ask", "question": f"Why {n}?"}) for n in range(5)]
    status, report, _ = night(project(tmp_path, ALONE), *questions)
    assert (status, len(report["waiting"])) == (75, 5)


def test_a_prompt_that_nobody_answers_is_left_for_later(monkeypatch):
    near, far = pty.openpty()
    with open(far) as terminal, open(near, "wb"):
        monkeypatch.setattr(sys, "stdin", terminal)
        os.write(near, b"half a rep")
        assert prompt("Approve?", 0.05) == ""
        os.write(near, b"no\n")
        assert prompt("Approve?", 30) == "no"
