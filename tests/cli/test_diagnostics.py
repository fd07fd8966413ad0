import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import casel, repository


@pytest.fixture
def project(tmp_path):
    return repository(tmp_path / "project", {"a.txt": "one\n"})


@pytest.mark.parametrize(
    ("words", "variable"), [(["-v", "exec"], ""), (["exec", "-v"], "0"), (["exec"], "1")]
)
def test_the_debug_log_shows_the_sandbox_with_times(project, monkeypatch, words, variable):
    monkeypatch.setenv("CASEL_DEBUG", variable)
    done = casel(project, *words, "--json", "-c", "echo \033[2J > new")
    assert json.loads(done.stdout)["status"] == "committed"
    assert re.search(r"^\[ *[\d.]+ ms\] casel\.sandbox: .*> new", done.stderr, re.M)
    assert "\033" not in done.stderr


def test_there_is_no_log_unless_it_is_asked_for(project, monkeypatch):
    monkeypatch.setenv("CASEL_DEBUG", "0")
    assert casel(project, "exec", "--json", "--", "echo", "-v").stderr == ""


@pytest.mark.parametrize(
    ("words", "fault", "status"),
    [
        (["log"], "import casel.cli.log as m; m.run = lambda _: 1 / 0", 125),
        (["hook", "claude"], "import casel.cli.hook as m; m.answer = lambda *_: 1 / 0", 2),
        (["hook", "claude"], "import casel.cli.hook as m; m.configure = lambda _: 1 / 0", 2),
    ],
)
def test_an_internal_error_names_the_file_with_its_traceback(project, words, fault, status):
    script = f"{fault}\nfrom casel.cli.main import main\nraise SystemExit(main({words}))"
    event = json.dumps({"hook_event_name": "PreToolUse"})
    for _ in range(2):
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=project, input=event, capture_output=True, text=True
        )
    log = Path(os.environ["CASEL_HOME"], "error.log")
    assert done.returncode == status
    assert done.stderr == (
        f"casel: unexpected error: ZeroDivisionError: division by zero (details in {log})\n"
    )
    assert log.read_text().count("Traceback") == 2
