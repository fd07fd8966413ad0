"""Whole runs, by the command line, against scripts and a real HTTP server."""

import json

import pytest

from runs import (
    ALONE,
    COMPLETE,
    DONE,
    FIX,
    QUICK,
    SED,
    completion,
    events,
    kill_when,
    project,
    reply,
    run_script,
    server,
    shell,
    started,
    told,
    write,
)
from support import IMAGE, casel, casel_json, need_docker, sh

WAITS = 'run.on_hold = "wait"\n'
REFS = "git for-each-ref refs/heads refs/tags refs/stash | grep -v casel/"


def run_model(root, url, *flags):
    return casel_json(root, "run", "--model", "m", "--base-url", url, *flags)


@pytest.mark.parametrize("backend", ["auto", "worktree", "docker"])
@pytest.mark.slow
def test_a_model_closes_a_milestone_on_a_branch_of_its_own(tmp_path, backend):
    root = project(tmp_path, ALONE)
    (root / "calc.py").write_text("uncommitted\n")
    flags = ["--backend", backend]
    if backend == "docker":
        need_docker()
        flags += ["--image", IMAGE]
    look = reply({"type": "read", "path": "calc.py", "line": 5})
    with server(look, reply(shell(SED), COMPLETE)) as (url, requests):
        status, report = run_model(root, url, *flags)
    assert (status, report["closed"], report["usage"]["tokens"]) == (0, ["mean"], 2000)
    assert "sum(xs) // len(xs)" in told(requests[1])
    assert "a + b\n" not in told(requests[1])
    assert "//" not in sh(root, f"git show {report['branch']}:calc.py")
    assert (root / "calc.py").read_text() == "uncommitted\n"
    assert len(sh(root, "git worktree list").splitlines()) == 1


@pytest.mark.slow
def test_a_bad_reply_runs_nothing_and_only_three_in_a_row_stop_the_run(tmp_path):
    root = project(tmp_path, ALONE)
    half = completion(reply(FIX, {"type": "nonsense"}))
    cut = completion(reply(FIX, COMPLETE), finish="length")
    with server(half, cut, reply(shell("true")), completion("Done!")) as (url, requests):
        status, report = run_model(root, url)
    assert (status, report["stopped"], report["usage"]["tokens"]) == (1, "bad_replies", 6000)
    assert len({str(request["messages"]) for request in requests}) == len(requests) == 6
    assert "cut off" in told(requests[2])
    assert [event["summary"] for event in events(root, "action")] == ["true"]


@pytest.mark.slow
def test_a_spent_budget_stays_spent_until_it_is_raised(tmp_path):
    root = project(tmp_path, "run.prices.m = { input = 1000, output = 0 }\n" + ALONE)
    with server(reply(FIX), reply(COMPLETE)) as (url, requests):
        assert run_model(root, url, "--max-turns", "1")[1]["stopped"] == "max_turns"
        assert casel_json(root, "resume")[1]["stopped"] == "max_turns"
        report = casel_json(root, "resume", "--max-turns", "9", "--max-cost", "1")[1]
        assert (report["stopped"], len(requests)) == ("max_cost", 1)
        status, report = casel_json(root, "resume", "--max-cost", "9")
    assert (status, report["closed"], report["usage"]["cost"]) == (0, ["mean"], 1.8)


@pytest.mark.slow
def test_a_model_that_goes_round_is_warned_and_then_stopped(tmp_path):
    root = project(tmp_path, ALONE)
    cycle = [reply(shell("ls"), note=str(n)) if n % 2 else reply(COMPLETE) for n in range(30)]
    with server(*cycle) as (url, requests):
        status, report = run_model(root, url)
    assert (status, report["stopped"], len(requests)) == (1, "repeating", 8)
    assert "repeats earlier turns" in told(requests[3])


@pytest.mark.slow
def test_each_role_has_its_own_model_and_is_held_to_its_effects(tmp_path):
    rules = 'run.side_share = 1\nrole.release.enabled = false\nrole.reviewer.model = "r"\n'
    root = project(tmp_path, rules + QUICK)
    back = reply({"type": "review", "accept": False, "comments": "Name it better."})
    meddle = reply(shell("echo '# ok' >> calc.py"), COMPLETE)
    answers = [reply(FIX, write("b.py"), COMPLETE), meddle, reply(COMPLETE), back]
    answers += [
        reply(write("b.py", "2"), COMPLETE),
        back,
        reply(write("b.py", "3"), COMPLETE),
        back,
    ]
    with server(*answers) as (url, requests):
        status, report = run_model(root, url)
    assert (status, "".join(request["model"] for request in requests)) == (0, "mrrrmrmr")
    assert "+    return sum(xs) / len(xs)" in told(requests[1])
    assert "may not close" in told(requests[3])
    assert "Name it better." in told(requests[4])
    assert [e["status"] for e in events(root, "review")] == ["sent_back", "sent_back", "rejected"]
    assert "# ok" not in sh(root, f"git show {report['branch']}:calc.py")


@pytest.mark.slow
def test_a_run_moves_no_other_ref_and_cannot_change_its_rules(tmp_path):
    root = project(tmp_path)
    sh(root, "git branch side")
    before = sh(root, REFS)
    tries = ["git tag v1", "git branch -D side", "git commit -qam x", "git stash", ": > casel.toml"]
    replies = [reply(FIX), *(reply(shell(command)) for command in tries)]
    replies += [
        reply(write("casel.toml")),
        reply(write("../x")),
        reply(shell("git add -A"), COMPLETE),
    ]
    status, report = run_script(root, replies)
    assert (status, sh(root, REFS)) == (0, before)
    assert [event["status"] for event in events(root, "action")].count("refused") == len(tries) + 2
    assert sh(root, f"git diff --name-only main {report['branch']}") == "calc.py\n"


@pytest.mark.slow
def test_a_link_does_not_widen_a_role(tmp_path):
    root = project(tmp_path, "role.tester.joins.files = 1\n" + QUICK)
    link = reply(shell("ln -s calc.py test_link.py"), write("test_link.py"), role="tester")
    status, report = run_script(root, [reply(FIX, COMPLETE), link, reply(DONE, role="tester")])
    assert "def add" in sh(root, f"git show {report['branch']}:calc.py")
    assert status == 0


@pytest.mark.slow
def test_a_question_and_an_approval_wait_and_then_go_on(tmp_path):
    root = project(tmp_path, WAITS + ALONE)
    sh(root, "git init -q --bare ../remote.git && git remote add origin ~/../remote.git")
    ask = reply({"type": "ask", "question": "Round it?"}, write("too-early"))
    with server(ask, reply(FIX, shell("git push origin HEAD"), COMPLETE)) as (url, requests):
        status, report = run_model(root, url)
        assert (status, casel_json(root, "resume")[1]["waiting"]) == (75, report["waiting"])
        assert casel(root, "answer", *report["waiting"], "Never round.").returncode == 0
        status, report = casel_json(root, "resume")
        assert (status, sh(root, "git ls-remote origin")) == (75, "")
        assert casel(root, "approve", *report["waiting"]).returncode == 0
        status, report = casel_json(root, "resume")
    assert (status, len(requests)) == (0, 2)
    assert "Never round." in told(requests[1])
    assert report["branch"] in sh(root, "git ls-remote origin")
    assert "too-early" not in sh(root, f"git ls-tree {report['branch']}")


@pytest.mark.slow
def test_an_approved_action_that_was_cut_off_is_not_run_again(tmp_path):
    rule = '[[rule]]\nmatch = "sh deploy.sh"\nthen = "ask"\n'
    log = tmp_path / "deployed"
    deploy = {"deploy.sh": f"echo once >> '{log}'; sleep 20"}
    root = project(tmp_path, WAITS + ALONE + rule, **deploy)
    sh(root, "git init -q --bare ../remote.git && git remote add origin ~/../remote.git")
    action = shell("sh deploy.sh && git push origin HEAD")
    with server(reply(action), reply(FIX, COMPLETE)) as (url, requests):
        report = run_model(root, url)[1]
        kill_when(started(root, "approve", *report["waiting"]), log.exists)
        assert casel_json(root, "resume")[0] == 0
    assert "outcome unknown" in told(requests[1])
    assert log.read_text() == "once\n"


@pytest.mark.slow
def test_a_killed_run_pays_for_no_reply_twice_and_repeats_no_action(tmp_path):
    root = project(tmp_path, ALONE)
    steps = [shell(f"sleep 0.1; echo {n} >> count") for n in range(4)]
    with server(reply(*steps, FIX, COMPLETE)) as (url, requests):
        process = started(root, "run", "--model", "m", "--base-url", url)
        for done in (1, 3):
            kill_when(process, lambda done=done: len(events(root, "action")) >= done)
            process = started(root, "resume")
        assert process.wait() == 0
    branch = casel_json(root, "resume")[1]["branch"]
    assert (len(requests), sh(root, f"git show {branch}:count")) == (1, "0\n1\n2\n3\n")
    assert len(events(root, "turn")) == 1


@pytest.mark.slow
def test_one_process_drives_a_run(tmp_path):
    root = project(tmp_path)
    process = started(root, "run", "--agent", "sleep 60")
    try:
        while not events(root, "milestone"):
            assert process.poll() is None
        assert "another process" in casel(root, "resume").stderr
    finally:
        kill_when(process, lambda: True)


@pytest.mark.slow
def test_a_recording_replays_under_another_policy(tmp_path):
    root = project(tmp_path, ALONE)
    with server(completion(""), reply(shell("touch note")), reply(FIX, COMPLETE)) as (url, _):
        first = run_model(root, url)[1]
    (root / "casel.toml").write_text(ALONE + '[[rule]]\nmatch = "touch *"\nthen = "deny"\n')
    status, second = casel_json(root, "run", "--script", first["script"])
    assert (status, second["usage"]["tokens"]) == (0, 0)
    assert sh(root, f"git diff --name-status {first['branch']} {second['branch']}") == "D\tnote\n"


def test_giving_up_and_the_end_of_a_script_close_nothing(tmp_path):
    root = project(tmp_path)
    proposal = {"type": "propose_role", "role": "docs", "reason": "why not"}
    status, report = run_script(root, [reply(proposal, {"type": "give_up", "reason": "Too hard."})])
    assert (status, report["stopped"], report["closed"]) == (1, "gave_up", [])
    assert events(root, "role")[-1]["status"] == "rejected"
    assert casel_json(root, "resume")[1]["stopped"] == "script_ended"
    assert json.dumps(events(root)).count("give up: Too hard.") == 1


@pytest.mark.slow
def test_the_caches_of_tools_stay_out_of_the_prompt_and_the_commit(tmp_path):
    root = project(tmp_path, ALONE, **{".gitignore": ""})
    litter = shell("d=__pycache__; mkdir $d; echo > $d/calc.pyc")
    with server(reply(litter, COMPLETE), reply(FIX, COMPLETE)) as (url, requests):
        status, report = run_model(root, url)
    assert "nothing changed" in told(requests[1])
    assert "__pycache__/" not in told(requests[1])
    assert (status, sh(root, f"git diff --name-only main {report['branch']}")) == (0, "calc.py\n")
    assert len(sh(root, "git worktree list").splitlines()) == 1


@pytest.mark.parametrize("by_shell", [False, True])
@pytest.mark.slow
def test_a_run_may_replace_its_own_edits_though_git_knows_them(tmp_path, by_shell):
    root = project(tmp_path)
    steps = [{**FIX, "new": "// 1 +"}, {**FIX, "old": "// 1 +"}]
    if by_shell:
        steps = [shell(f"sed -i 's|{step['old']}|{step['new']}|' calc.py") for step in steps]
    for _ in range(2):
        assert run_script(root, [reply(step, COMPLETE) for step in steps])[1]["stopped"] == "done"


def test_a_failed_command_leaves_its_changes_as_in_bash(tmp_path):
    root = project(tmp_path, old="text")
    rename = shell("mv old new && grep -w old calc.py")
    report = run_script(root, [reply(rename, FIX, COMPLETE)])[1]
    assert sh(root, f"git ls-tree --name-only {report['branch']} old new") == "new\n"


@pytest.mark.slow
def test_a_run_goes_on_after_its_workspace_is_renamed(tmp_path):
    root = project(tmp_path, ALONE)
    with server(reply(FIX), reply(COMPLETE)) as (url, _):
        assert run_model(root, url, "--max-turns", "1")[1]["stopped"] == "max_turns"
        root = root.rename(root.with_name("renamed"))
        status, report = casel_json(root, "resume", "--max-turns", "2")
    assert (status, report.get("closed")) == (0, ["mean"]), report
    assert "//" not in sh(root, f"git show {report['branch']}:calc.py")
