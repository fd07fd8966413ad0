import json
import signal

import pytest

from batches import ASKS, Silence, approve, batch, plan, served, start
from runs import ALONE, COMPLETE, FIX, SED, completion, project, reply, server, shell, write
from support import casel, sh

pytestmark = pytest.mark.slow


def test_results_come_back_and_a_second_start_does_only_what_is_left(tmp_path):
    root = project(tmp_path, ALONE)
    sh(root, "git switch -qc red; echo > calc.py; git commit -qam red; git switch -qc green main")
    refs = sh(root, "git for-each-ref")
    (tmp_path / "fix.jsonl").write_text(json.dumps(reply(FIX, COMPLETE)))
    gates = [{"name": ref, "kind": "gate", "ref": ref} for ref in ("green", "red", "later")]
    plan(tmp_path, *gates, {"name": "fix", "script": "fix.jsonl"})
    status, jobs, _ = batch(tmp_path)
    assert [job["status"] for job in jobs.values()] == ["done", "failed", "error", "done"]
    assert (status, "'later' names no commit" in jobs["later"]["detail"]) == (1, True)
    assert sh(root, "git for-each-ref") == refs
    assert not list((tmp_path / "state").glob("workspaces/*"))

    sh(root, "git fetch ../jobs.results/fix/result.bundle 'refs/*:refs/*'")
    assert "//" not in sh(root, f"git show {jobs['fix']['branch']}:calc.py")
    assert casel(root, "verify", jobs["fix"]["branch"]).returncode == 0
    assert "1 of 1 milestone closed" in (tmp_path / "jobs.results/fix/report.html").read_text()
    assert "edit calc.py" in (tmp_path / "jobs.results/fix/timeline.jsonl").read_text()

    # A verdict must not outlive the commit that it was about.
    sh(root, "git branch later main; git reset -q --hard red")
    _, jobs, _ = batch(tmp_path)
    assert [(job["status"], job["attempts"]) for job in jobs.values()] == [
        *[("failed", 2), ("failed", 1), ("done", 1), ("done", 1)]
    ]
    assert not (tmp_path / "jobs.results/green/result.bundle").exists()

    plan(tmp_path, {"name": "fix", "agent": SED})
    done = casel(tmp_path, "batch", "jobs.toml")
    assert (done.returncode, "fix has changed" in done.stderr) == (2, True)


def test_a_job_that_cannot_start_says_why(tmp_path, home):
    project(home, ALONE)
    plan(
        tmp_path,
        {"name": "a", "kind": "gate", "repository": "gone"},
        {"name": "b", "kind": "gate", "repository": "~/my calc", "base": "gone"},
        {"name": "c", "repository": "~/my calc", "script": "gone"},
    )
    status, jobs, _ = batch(tmp_path)
    causes = ["'gone' does not exist", "no commit in the job's repository", "script gone cannot"]
    assert status == 1
    for job, cause in zip(jobs.values(), causes, strict=True):
        assert (job["status"], cause in job["detail"]) == ("error", True), job


def test_one_budget_holds_over_all_jobs_and_can_be_lifted(tmp_path):
    project(tmp_path, "run.reply_tokens = 10000\nrole.tester.enabled = false\n" + ALONE)
    bill = {"usage": (500, 9500)}
    busy = [completion(reply(write(f"f{n}")), **bill) for n in range(4)]
    fix = completion(reply(FIX, COMPLETE), **bill)
    with server(*busy, fix) as (slow, many), server(fix) as (quick, few):
        both = served("slow", slow), served("quick", quick)
        plan(tmp_path, *both, max_tokens=58_000)
        status, jobs, result = batch(tmp_path, "--workers=2")
        # An even share pays for two calls. The third is paid from what the quick run left.
        assert (len(many), len(few), result["tokens"]) == (3, 1, 40_000)
        assert (status, jobs["slow"]["status"], jobs["quick"]["status"]) == (1, "budget", "done")
        plan(tmp_path, *both)
        status, _, result = batch(tmp_path)
        assert (status, len(many), len(few), result["tokens"]) == (0, 5, 1, 60_000)


def test_a_model_beside_an_external_agent_is_held_to_the_budget(tmp_path, monkeypatch):
    rules = ALONE.replace("role.reviewer.enabled = false", 'role.reviewer.model = "m"')
    project(tmp_path, rules)
    with server(reply({"type": "review", "accept": True, "comments": ""})) as (url, requests):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        plan(tmp_path, {"name": "a", "agent": f"{SED}; touch one two"}, max_tokens=10)
        assert (batch(tmp_path)[1]["a"]["status"], requests) == ("budget", [])


def test_a_waiting_run_is_answered_here_and_goes_on(tmp_path):
    project(tmp_path, ASKS)
    lines = reply(shell(f"echo once | tee -a {tmp_path}/outside")), reply(FIX, COMPLETE)
    (tmp_path / "s.jsonl").write_text("\n".join(map(json.dumps, lines)))
    plan(tmp_path, {"name": "a", "script": "s.jsonl"})
    for _ in range(2):
        status, jobs, _ = batch(tmp_path)
        assert (status, jobs["a"]["attempts"], (tmp_path / "outside").exists()) == (75, 1, False)
    approve(tmp_path, "a")
    assert (batch(tmp_path)[0], (tmp_path / "outside").read_text()) == (0, "once\n")


@pytest.mark.parametrize(
    ("how", "rule", "then", "calls"),
    [
        (signal.SIGINT, "ask", "done", 2),
        (signal.SIGKILL, "allow", "lost", 1),
    ],
)
def test_a_stopped_batch_ends_its_jobs_and_counts_their_allowance(tmp_path, how, rule, then, calls):
    project(tmp_path, "run.max_tokens = 50000\n" + ASKS.replace("ask", rule))
    with server(silence := Silence(), reply(FIX, COMPLETE)) as (url, requests):
        plan(tmp_path, served("a", url), max_tokens=80_000)
        with start(tmp_path) as process:
            try:
                assert silence.asked.wait(120)
                assert "another batch" in casel(tmp_path, "batch", "jobs.toml").stderr
            finally:
                process.send_signal(how)
        assert silence.hung_up.wait(60)
        _, jobs, result = batch(tmp_path)
    assert (jobs["a"]["status"], len(requests)) == (then, calls)
    assert result["tokens"] == 50_000 + 1000 * (calls - 1)
