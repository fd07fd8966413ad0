import json
import os
import shutil
from pathlib import Path

import pytest

from runs import CHECK, COMPLETE, FIX, QUICK, SED, project, reply, run_script, shell, write
from support import casel, casel_json, sh

MODEL = ["--model", "m", "--base-url", "http://127.0.0.1:9/v1"]


@pytest.mark.parametrize(
    ("rules", "arguments", "words"),
    [
        (QUICK, ["run"], "--model"),
        (QUICK, ["run", "--model", "m"], "OPENAI_API_KEY"),
        (QUICK, ["run", "--agent", " "], "empty"),
        (QUICK, ["run", "", "--agent", "true"], "empty"),
        (QUICK, ["run", "--script", "missing"], "missing"),
        (QUICK, ["run", "--script", "calc.py"], "calc.py, line 1"),
        (QUICK, ["run", *MODEL, "--max-cost", "5"], "price for m"),
        (QUICK, ["run", *MODEL, "--max-minutes", "nan"], "--max-minutes"),
        (QUICK, ["run", "--agent", "true", "--backend", "docker"], "image"),
        (QUICK, ["resume"], "no runs"),
        ("", ["run", "task", "--agent", "true"], "casel init"),
        (CHECK, ["run", "--agent", "true"], "[[milestone]]"),
        ('gate.holdout = "lost"\n' + QUICK, ["run", "--agent", "true"], "holdout/lost"),
        ("run.max_turn = 1\n" + QUICK, ["run", "--agent", "true"], "max_turns"),
        (QUICK.replace('"mean"', '"a/b"'), ["run", "--agent", "true"], "a/b"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_input_gets_one_line_and_starts_nothing(tmp_path, rules, arguments, words):
    root = project(tmp_path, rules)
    done = casel(root, *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr
    assert sh(root, "git branch --format='%(refname:short)'") == "main\n"


@pytest.mark.slow
def test_a_run_is_unconfined_only_on_a_backend_that_was_named(tmp_path, monkeypatch):
    root, programs = project(tmp_path), tmp_path / "bin"
    programs.mkdir()
    for name in ("git", "bash", "sh", "grep", "sed", "mv", "kill"):
        if found := shutil.which(name):
            (programs / name).symlink_to(found)
    monkeypatch.setenv("PATH", str(programs))
    done = casel(root, "run", "--agent", SED)
    assert done.returncode == 2
    assert "--backend worktree" in done.stderr
    done = casel(root, "run", "--json", "--agent", SED, "--backend", "worktree")
    assert (done.returncode, json.loads(done.stdout)["confined"]) == (0, False)
    assert "nothing confines it" in done.stderr


@pytest.mark.slow
def test_a_task_becomes_the_milestone(tmp_path):
    root = project(tmp_path, CHECK)
    status, report = casel_json(root, "run", "keep the $fraction", "--agent", f"cat > task; {SED}")
    assert (status, report["closed"]) == (0, ["task"])
    assert "keep the $fraction" in sh(root, f"git show {report['branch']}:task")


@pytest.mark.slow
def test_a_project_with_no_commit_and_an_uncommitted_file_of_rules(tmp_path):
    root = tmp_path / "new"
    sh(tmp_path, "git init -q new")
    rules = QUICK.replace("! grep -q //", "ls")
    (root / "casel.toml").write_text(rules, encoding="utf-8-sig", newline="\r\n")
    status, report = run_script(root, [reply(write("calc.py", "a + b"), COMPLETE)])
    assert (status, sh(root, f"git ls-tree --name-only {report['branch']}")) == (0, "calc.py\n")


@pytest.mark.slow
def test_the_rules_stay_those_of_the_start(tmp_path):
    root = project(tmp_path, "run.max_turns = 1\n" + QUICK)
    run_script(root, [reply(write("b")), reply(COMPLETE)])
    (root / "casel.toml").write_text(QUICK.replace("! grep -q // calc.py", "test -f b"))
    report = casel_json(root, "resume")[1]
    assert (report["usage"]["turns"], report["closed"]) == (2, [])


@pytest.mark.slow
def test_a_run_from_a_sparse_checkout_has_all_files(tmp_path):
    root = project(tmp_path, **{"a/f": "", "b/f": "b"})
    sh(root, "git sparse-checkout set a")
    report = run_script(root, [reply(shell("cp b/f b/g"), FIX, COMPLETE)])[1]
    assert sh(root, f"git diff --name-only main {report['branch']}") == "b/g\ncalc.py\n"
    assert not (root / "b").exists()


def test_a_branch_named_casel_is_in_the_way(tmp_path):
    root = project(tmp_path)
    sh(root, "git branch casel")
    done = casel(root, "run", "--agent", SED)
    assert (done.returncode, "git branch -m casel" in done.stderr) == (2, True)
    assert "no runs" in casel(root, "resume").stderr


@pytest.mark.parametrize(("text", "words"), [("{", "damaged"), ('{"version": 99}', "upgrade")])
def test_a_state_that_cannot_be_read_is_named(tmp_path, text, words):
    root = project(tmp_path)
    run_script(root, [reply(FIX)], "--max-turns", "0")
    next(Path(os.environ["CASEL_HOME"]).glob("workspaces/*/runs/*/state.json")).write_text(text)
    done = casel(root, "resume")
    assert done.returncode == 2
    assert words in done.stderr


@pytest.mark.slow
def test_a_run_outlasts_the_removal_of_its_worktree_and_snapshots(tmp_path):
    root = project(tmp_path)
    report = run_script(root, [reply(write("b")), reply(FIX, COMPLETE)], "--max-turns", "1")[1]
    sh(root, f"git worktree remove --force casel-{report['id']}; git switch -q {report['branch']}")
    done = casel(root, "resume", "--max-turns", "2")
    assert (done.returncode, "switch to another branch" in done.stderr) == (1, True)
    sh(root, "git switch -q main; git gc -q --prune=now")
    done = casel(root, "resume", "--max-turns", "2")
    assert (done.returncode, "pruned" in done.stderr) == (0, True)


def test_a_budget_that_cannot_hold_an_external_agent_is_named(tmp_path):
    done = casel(project(tmp_path), "run", "--agent=true", "--max-cost=5", "--max-turns=0")
    assert "do not cover what the external agent spends" in done.stderr


def test_a_mistyped_role_in_a_script_is_named(tmp_path):
    root = project(tmp_path)
    (root / "script").write_text(json.dumps(reply(FIX)) + "\n" + json.dumps(reply(FIX, role="doc")))
    assert "lines for doc are not" in casel(root, "run", "--script=script", "--max-turns=0").stderr
