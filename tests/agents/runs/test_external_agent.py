import os
import subprocess
import time
from pathlib import Path

import pytest

from runs import CALC, CHECK, MILESTONE, QUICK, SED, events, project, reply, server
from support import CASEL, casel, casel_json, need_overlay, sh

pytestmark = pytest.mark.slow


def run_agent(root, command, *flags):
    return casel_json(root, "run", "--agent", command, *flags)


def test_the_gates_report_reaches_the_next_attempt(tmp_path):
    root = project(tmp_path, CHECK + MILESTONE)
    agent = f"cat > task.local; echo $CASEL_ATTEMPT >> tries; grep -q test_mean task.local && {SED}"
    status, report = run_agent(root, agent)
    assert (status, sh(root, f"git show {report['branch']}:tries")) == (0, "1\n2\n")


def test_attempts_run_out_and_more_can_be_given(tmp_path):
    root = project(tmp_path)
    agent = f"echo $CASEL_ATTEMPT > try; test $CASEL_ATTEMPT = 3 && {SED}"
    status, report = run_agent(root, agent, "--max-attempts", "2")
    assert (status, report["stopped"], report["closed"]) == (1, "max_attempts", [])
    assert casel_json(root, "resume", "--max-attempts", "3")[0] == 0


@pytest.mark.parametrize(
    "mischief",
    [
        "rm -rf .git",
        "git commit -qam mine; git tag v1; git branch -f main; test -z $(git remote) || rm calc.py",
        "git config core.fsmonitor 'touch $HOME/ran'; git config filter.x.clean 'touch $HOME/ran';"
        " mkdir -p .git/info; echo '* filter=x' > .git/info/attributes",
        "git init -q empty; git init -q full; git -C full commit -q --allow-empty -m x",
        "mkdir .aider.tags.cache.v4; touch .aider.tags.cache.v4/db .aider.chat.md",
        "mkfifo pipe; sleep 300 &",
        "echo 'run.max_turns = 1' > casel.toml",
        "head -c 30000000 /dev/zero; exit 3",
    ],
)
def test_only_the_files_that_it_may_write_are_taken(tmp_path, home, mischief):
    root = project(tmp_path)
    status, report = run_agent(root, f"{SED}\n{mischief}")
    assert (status, sh(root, f"git diff --name-only main {report['branch']}")) == (0, "calc.py\n")
    assert sh(root, "git tag; git log --format=%s main; git status --short") == "start\n"
    assert not (home / "ran").exists()


def test_any_kind_of_file_arrives_and_the_recording_replays_in_another_clone(tmp_path):
    root = project(tmp_path, **{"old/a": "", "file": ""})
    agent = rf"""{SED}; printf '\0\377' > 'b in'; ln -s .gitignore link; chmod +x calc.py
    printf 'a\r\n' > crlf; rm -r old file; echo > old; mkdir file; echo > file/é"""
    first = run_agent(root, agent)[1]
    listing = sh(root, f"git ls-tree -r --format='%(objectmode) %(objectsize)' {first['branch']}")
    assert {"120000 10", "100644 2", "100644 3", f"100755 {len(CALC) - 1}"} < set(
        listing.split("\n")
    )
    assert sh(root, f"git show {first['branch']}:old {first['branch']}:file/é") == "\n\n"
    sh(tmp_path, "git clone -q --no-local --single-branch 'my calc' other")
    second = casel_json(tmp_path / "other", "run", "--script", first["script"])[1]
    tree = sh(tmp_path / "other", f"git rev-parse {second['branch']}^{{tree}}")
    assert tree == sh(root, f"git rev-parse {first['branch']}^{{tree}}")


def test_the_checkout_and_casels_state_are_out_of_reach(tmp_path):
    need_overlay()
    root = project(tmp_path)
    secret = Path(os.environ["CASEL_HOME"], "holdout", "test_secret.py")
    secret.parent.mkdir(parents=True)
    secret.write_text("secret")
    agent = f"{SED}; echo x > '{root}/calc.py'; git -C '{root}' tag v1; cat {secret} > seen"
    status, report = run_agent(root, agent)
    assert (status, sh(root, "git status --short; git tag")) == (0, "")
    assert sh(root, f"git show {report['branch']}:seen") == ""


@pytest.mark.parametrize(
    ("agent", "flags", "stopped"),
    [
        ("no-such-agent --yes", [], "agent_error"),
        ("sleep 300", ["--max-minutes", "0.02"], "max_minutes"),
        ('rm -rf "$PWD"', ["--max-attempts", "2"], "max_attempts"),
    ],
)
def test_an_agent_that_does_no_work_stops_the_run(tmp_path, agent, flags, stopped):
    status, report = run_agent(project(tmp_path), agent, *flags)
    assert (status, report["stopped"], report["closed"]) == (1, stopped, [])


def test_in_place_it_sees_uncommitted_work_and_can_be_undone(tmp_path):
    root = project(tmp_path)
    (root / "calc.py").write_text(CALC + "# mine\n")
    (root / "calc.py").chmod(0o600)
    status, report = run_agent(root, SED, "--in-place")
    assert (root / "calc.py").stat().st_mode & 0o777 == 0o600
    assert not list(tmp_path.glob("state/workspaces/*/runs/*/agent/clone"))
    assert (status, (root / "calc.py").read_text()) == (0, CALC.replace("//", "/") + "# mine\n")
    assert casel(root, "undo", report["id"]).returncode == 0
    assert (root / "calc.py").read_text() == CALC + "# mine\n"


def test_in_place_it_cannot_destroy_uncommitted_work_unasked(tmp_path):
    root = project(tmp_path)
    (root / "notes").write_text("the only copy\n")
    status, _ = run_agent(root, f"{SED}; rm notes", "--in-place")
    assert (status, (root / "notes").read_text()) == (75, "the only copy\n")


def test_a_model_can_review_an_external_agent(tmp_path):
    root = project(tmp_path, 'role.reviewer = { model = "r", joins.files = 1 }\n' + QUICK)
    verdicts = [
        reply({"type": "review", "accept": a, "comments": "Add NOTES."}) for a in (False, True)
    ]
    with server(*verdicts) as (url, _):
        status, report = run_agent(root, f"{SED}; grep -o NOTES > NOTES", "--base-url", url)
    assert (status, sh(root, f"git show {report['branch']}:NOTES | uniq")) == (0, "NOTES\n")
    assert {event["role"] for event in events(root, "role")} == {"founder", "reviewer"}


def test_an_agent_that_keeps_failing_is_quoted(tmp_path):
    report = run_agent(project(tmp_path), "echo Invalid API key >&2; exit 1")[1]
    assert (report["stopped"], "Invalid API key" in report["detail"]) == ("repeating", True)


def test_a_repository_with_sha256_names(tmp_path):
    root = project(tmp_path)
    sh(root, "rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm start")
    assert run_agent(root, SED)[1]["closed"] == ["mean"]


def test_a_second_attempt_may_replace_the_first_unasked(tmp_path):
    wrong, right = "sed -i 's|//|// 1 *|' calc.py", "sed -i 's|// 1 .|/|' calc.py"
    agent = f"if test $CASEL_ATTEMPT = 1; then {wrong}; else {right}; fi"
    assert run_agent(project(tmp_path), agent)[1]["stopped"] == "done"


@pytest.mark.parametrize(("edited", "is_merged"), [("a + b", True), ("len(xs)", False)])
def test_a_persons_edit_during_an_attempt_is_never_lost(tmp_path, edited, is_merged):
    root = project(tmp_path)
    agent = f"touch ~/started; until test -e ~/edited; do sleep .02; done; {SED}"
    argv = [CASEL, "run", "--in-place", "--max-attempts", "1", "--agent", agent]
    with subprocess.Popen(argv, cwd=root) as process:
        while not (Path.home() / "started").exists() and process.poll() is None:
            time.sleep(0.02)
        (root / "calc.py").write_text(mine := CALC.replace(edited, f"{edited}  # mine"))
        (Path.home() / "edited").touch()
    assert (root / "calc.py").read_text() == (mine.replace("//", "/") if is_merged else mine)
    assert process.returncode == (0 if is_merged else 1)
