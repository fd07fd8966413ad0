import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support import casel, casel_json, repository


@pytest.fixture
def project(tmp_path):
    return repository(tmp_path / "project", {"src/a.txt": "a\n"})


def batch(project, *rows):
    done = casel(project, "explain", "--batch", input="".join(f"{json.dumps(r)}\n" for r in rows))
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_it_shows_the_rule_the_signals_and_j_and_runs_nothing(project):
    (project / "casel.toml").write_text('[[rule]]\nmatch = "rm"\nthen = "ask"\n')
    shown = casel(project, "explain", "-c", "ls && rm src/a.txt").stdout
    rows = {line[:9].strip(): line[9:] for line in shown.splitlines()}
    assert rows["mode"] == "approve: the rule `rm` asks first"
    assert rows["reach"] == "host"  # where every approved command runs
    assert rows["signals"] == "write: `rm src/a.txt` removes src/a.txt"
    assert [cost.split()[0] for cost in rows["J"].split(", ")] == ["sandbox", "verify"]
    assert (project / "src/a.txt").exists()


def test_json_holds_the_contracts_fields(project):
    status, found = casel_json(project, "explain", "-c", "gh pr view 3")
    assert (status, found["mode"], found["reversibility"]) == (0, "direct", "read-only")
    assert found["J"]["direct"] == pytest.approx(found["p"] * found["c"], abs=1e-5)
    assert found["reach"] == ["network", "credentials"]
    assert "gh pr view 3" in found["reason"]


def test_the_reach_includes_what_the_settings_open(project):
    (project / "casel.toml").write_text("[sandbox]\nnetwork = true\nports = [5432]\n")
    tried, asked = batch(project, {"command": "pytest"}, {"command": "rm -r $NOT_SET/a"})
    assert (tried["reach"], asked["reach"]) == (["network", "ports"], [])


def test_paths_are_read_from_the_current_folder(project):
    assert casel_json(project / "src", "explain", "-c", "rm ../b")[1]["mode"] == "sandbox"
    assert casel_json(project, "explain", "-c", "rm ../b")[1]["mode"] == "approve"


def test_control_characters_do_not_reach_the_terminal(project):
    assert "\x1b" not in casel(project, "explain", "-c", "touch '\x1b[2J'").stdout


def test_history_counts_only_for_later_lines_of_its_own_trajectory(project):
    failing = {"command": "python -m pytest", "trajectory": "a", "exit_code": 1}
    passing = {**failing, "trajectory": "b", "exit_code": 0}
    p = [found["p"] for found in batch(project, failing, passing, failing, passing)]
    assert p[0] == p[1]
    assert p[2] > p[3]


def test_a_batch_keeps_a_ledger_for_each_trajectory(project):
    (project / "casel.toml").write_text(
        '[router]\nledger = 0.01\n[[rule]]\nmatch = "ls"\nseverity = 0.1\n'
    )
    rows = [{"command": "ls", "trajectory": name} for name in "a" * 200 + "b"]
    modes = [found["mode"] for found in batch(project, *rows)]
    assert (modes[0], modes[-2], modes[-1]) == ("direct", "sandbox", "direct")


def test_a_bom_crlf_and_blank_lines_change_nothing(project):
    done = casel(project, "explain", "--batch", input='\ufeff{"command": "ls"}\r\n\r\n')
    assert [json.loads(done.stdout)] == batch(project, {"command": "ls"})


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("ls", "not JSON"),
        ('{"command": 1}', "a string `command`"),
        ('{"command": "ls", "trajectory": []}', "`trajectory` must be"),
        ('{"command": "ls", "exit_code": "1"}', "`exit_code` must be"),
    ],
)
def test_a_bad_line_is_named_after_the_answers_before_it(project, line, said):
    done = casel(project, "explain", "--batch", input=f'{{"command": "ls"}}\n{line}\n')
    assert (done.returncode, done.stdout.count("\n")) == (2, 1)
    assert done.stderr.startswith("casel: line 2 of the input: ")
    assert said in done.stderr


def test_routing_imports_no_slow_library(project):
    script = (
        "import sys; from casel.cli.main import main; main(['explain', '-c', 'git push']);"
        "print(*sys.modules)"
    )
    casel(project, "explain", "-c", "git push", fresh=True)  # fills the caches
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=project, text=True).split()
    assert "casel.harness.router.route" in loaded
    assert {"numpy", "pydantic", "rich", "git", "docker", "tomllib"}.isdisjoint(loaded)


def test_the_manual_shows_real_output_and_settings_that_work(project):
    page = (Path(__file__).parents[2] / "docs/router.md").read_text("utf-8")
    (session,) = re.findall(r"```console\n\$ (.*?)```", page, re.S)
    for example in session.split("$ "):
        typed, _, shown = example.partition("\n")
        assert casel(project, *shlex.split(typed)[1:]).stdout == shown

    (project / "casel.toml").write_text("".join(re.findall(r"```toml\n(.*?)```", page, re.S)))
    modes = {
        "git status && git push origin casel/a | tail -3": "direct",
        "git push origin main": "abstain",
        "make release": "sandbox",
        "./deploy.sh": "abstain",
        "acmectl delete cluster": "abstain",
    }
    found = batch(project, *({"command": command} for command in modes))
    assert [each["mode"] for each in found] == list(modes.values())
