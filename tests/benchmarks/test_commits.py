"""The study of real commits, on a history whose verdicts are known."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from gate_support import check
from support import repository, sh

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs prctl")]

STUDY = Path(__file__).parents[2] / "benchmarks/studies/commits.py"
# Each line of `names` is a test that passes.
RUNNER = """\
sed 's|.*|<testcase classname="a" name="&"/>|; 1i <testsuite>' names > "$1"
echo '</testsuite>' >> "$1"
test ! -e broken
"""
HISTORY = """\
echo three >> names; git commit -qam added
sed -i /one/d names; git commit -qam lost
touch broken; git add broken; git commit -qm broken
"""


def study(tmp_path, count=3):
    argv = [sys.executable, STUDY, tmp_path / "results", f"{tmp_path}/p:{count}"]
    return subprocess.run(argv, capture_output=True, text=True)


def test_it_counts_verdicts_and_goes_on_where_it_stopped(tmp_path):
    project = repository(tmp_path / "p", {"runner.sh": RUNNER, "names": "one\ntwo\n"})
    sh(project, HISTORY)
    (project / "casel.toml").write_text(check("bash runner.sh {junit}"))
    (project / "notes").write_text("mine")
    assert "uncommitted work" in study(tmp_path).stderr
    (project / "notes").unlink()

    done = study(tmp_path)
    assert "| All | 3 | 2 | 1 | 1 | 0 |" in done.stdout, done
    assert "| `removed` | 1 | 1 |" in done.stdout
    assert "| red | fail |" in done.stdout

    stored = tmp_path / "results/p/gate.json"
    stored.write_text(json.dumps(json.loads(stored.read_text())[:2]))
    resumed = study(tmp_path)
    assert resumed.stderr == "p: gate 3 of 3\n"
    assert resumed.stdout == done.stdout
    assert "a study of 3 commits, not 2" in study(tmp_path, 2).stderr
