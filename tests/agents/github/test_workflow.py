"""The example workflow and the action, step by step."""

import json
import re

import pytest

from casel.agents.github import comments, work
from casel.agents.github.orders import commands_in
from casel.agents.report import facts
from casel.agents.runs import store
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError
from github_stand_in import ISSUE, PULL, WORKFLOW, commented, labelled
from runs import ALONE, COMPLETE, FIX, project, reply, run_script, server, shell, write
from support import sh

RULES = "role.docs.enabled = false\nrole.tester.enabled = false\n" + ALONE
ASK = {"type": "ask", "question": "Round it?"}
PASSED = {"accept": 0, "work": 0, "publish": 0}


def asked(github, verb):
    return re.search(rf"/casel {verb} (\w+)", github.comments[-1][1])[1]


@pytest.mark.slow
def test_a_labelled_issue_becomes_a_pull_request_that_comments_steer(github, tmp_path, monkeypatch):
    sh(project(tmp_path, "run.max_turns = 3\n" + RULES), "git clone -q --bare . ../origin")
    text = f"$(touch {tmp_path}/ran) `touch {tmp_path}/ran` '\"\n::error::forged\n@all fixes #1"
    look = shell("env; git config --list")
    first = (
        reply(look, ASK),
        reply(shell("git push origin HEAD:refs/heads/copy")),
        reply(FIX, COMPLETE),
    )
    with server(*first, reply(write("more"), COMPLETE)) as (url, requests):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        assert github.happen(labelled("triager")) == {"accept": 0}
        assert (github.comments, github.reactions, requests) == ([], [], [])

        assert github.happen(labelled(title="--help", body=text)) == PASSED, github.log
        [pull], [(where, comment)] = github.pulls, github.comments
        branch = pull["head"]["ref"]
        assert json.dumps(text)[1:-1] in json.dumps(requests[0])
        assert "GITHUB_REPOSITORY" in str(requests) and "ghs_" not in str(requests)
        assert "//" not in sh(github.origin, f"git show {branch}:calc.py")
        assert (where, f"#{PULL}" in comment, "Round it?" in comment) == (ISSUE, True, True)
        assert "Closes #7." in pull["body"] and "**waiting**" in pull["body"]
        assert not re.search("@all|#1", pull["body"] + comment) and not (tmp_path / "ran").exists()

        review = re.search(r"A review waits.*?approve (\w+)", comment, re.S)[1]
        push = re.search(r"A held action waits.*?approve (\w+)", comment, re.S)[1]
        order = f"/casel approve {push}\n/casel approve {review}\n"
        order += f"/casel answer {asked(github, 'answer')} Never round."
        assert github.happen(commented(order, on=PULL)) == PASSED, github.log
    assert "Never round." in str(requests[3]) and len(requests) == 4
    assert sh(github.origin, f"git diff --name-only copy {branch}") == "more\n"
    assert (len(github.pulls), github.comments[-1][0]) == (1, PULL)
    assert "1 of 2 milestones closed" in pull["body"]
    assert sh(github.origin, "git rev-list --count main") == "1\n"


def test_no_job_has_both_an_agent_and_a_token_that_writes():
    assert WORKFLOW["permissions"] == {}
    assert set(WORKFLOW["jobs"]["work"]["permissions"].values()) == {"read"}
    assert re.findall(r"secrets\.(\w+)", str(WORKFLOW["jobs"]["work"])) == ["OPENAI_API_KEY"]


def test_a_token_within_the_agents_reach_is_refused(github, tmp_path, monkeypatch):
    ws = Workspace.open(project(tmp_path))
    sh(
        ws.root,
        "git remote add origin https://me@x.test/a; git config http.proxy http://a:b@x.test",
    )
    work.check_no_token(ws)
    for key, value in [
        ("remote.origin.pushurl", "https://x-access-token:word@x.test/a"),
        ("url.https://ghp_word@x.test/.insteadOf", "https://x.test/"),
    ]:
        sh(ws.root, f"git config {key} {value}")
        with pytest.raises(UsageError, match="URL") as refusal:
            work.check_no_token(ws)
        assert "word" not in str(refusal.value)
        sh(ws.root, f"git config --unset {key}")
    sh(ws.root, "git config -f ../more http.https://x.test/.extraheader x")
    sh(ws.root, f"git config include.path '{tmp_path}/more'")
    with pytest.raises(UsageError, match="persist-credentials: false"):
        work.check_no_token(ws)
    monkeypatch.setenv("GH_TOKEN", "x")
    with pytest.raises(UsageError, match="GH_TOKEN"):
        work.check_no_token(ws)


def test_a_comment_with_one_wrong_command_settles_nothing(tmp_path):
    root = project(tmp_path, RULES)
    [id] = run_script(root, [reply(ASK)])[1]["waiting"]
    ws = Workspace.open(root)
    state = store.load(ws.state, None)
    for wrong in (f"approve {id}", f"answer {id} Yes.\n/casel approve other"):
        with pytest.raises(UsageError, match=f"takes `/casel answer {id}|id other"):
            work.decide(ws, state, commands_in(f"/casel {wrong}"))
        assert ws.journal.request(id).state == "waiting"
    commands = commands_in(f"/casel deny {id} Choose.\n/casel resume Go on.")
    assert work.decide(ws, state, commands) == [f"{id} is denied."]
    assert work.message(commands) == f"Why {id} is denied: Choose.\n\nGo on."
    budgets = work.renewed_budgets(ws, state, {"max_turns": 5})
    assert (budgets["max_turns"], "max_cost" in budgets) == (6, False)


def test_a_command_that_a_comment_cannot_show_in_full_cannot_be_approved_by_one(tmp_path):
    root, padding = project(tmp_path, RULES), "x" * 3000
    command = f"git push origin HEAD:{padding} +HEAD:main HEAD:y{padding}"
    [id] = run_script(root, [reply(shell(command))])[1]["waiting"]
    ws = Workspace.open(root)
    state = store.load(ws.state, None)
    comment = comments.of_run(ws, facts.gather(ws, state), [])
    assert (f"/casel deny {id}" in comment, "/casel approve" in comment) == (True, False)
    with pytest.raises(UsageError, match="too long"):
        work.decide(ws, state, commands_in(f"/casel approve {id}"))
    assert work.decide(ws, state, commands_in(f"/casel deny {id}")) == [f"{id} is denied."]
