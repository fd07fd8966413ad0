import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from casel.harness.actions import Step
from casel.harness.router import calibration_file, failure
from casel.harness.router.features import WINDOW, features
from casel.sandboxes.errors import UsageError

p = calibration_file.read(calibration_file.SHIPPED).probability
OWN = failure.Calibration(0.0, {"last ls": 1.0}, [0.0, 2.0], [0.2, 0.6], 0.01)


def test_the_shipped_calibration_knows_what_fails():
    assert p("cat README.md", []) < 0.1 < 0.2 < p("python -m pytest tests/test_a.py", [])
    assert p("python -m pytest tests 2>&1 | tail -20", []) < 0.05


@pytest.mark.parametrize("command", ["gh pr view 3", "gh pr list | jq .", "kubectl get pods"])
def test_a_tool_that_the_fit_never_saw_is_not_taken_for_a_failing_test(command):
    assert p(command, []) < 0.4


def test_history_moves_p():
    command = "python -m pytest tests/test_a.py"
    passed, failed = (p(command, [Step(command, outcome)] * 2) for outcome in (False, True))
    assert passed < 0.25 < 0.6 < failed


def test_old_steps_are_forgotten():
    recent = [Step("ls", False)] * WINDOW
    assert p("make", [Step("make", True)] * 5 + recent) == p("make", recent)


@pytest.mark.parametrize(
    ("command", "last"),
    [
        ("cd /a && CI=1 timeout 60 /usr/bin/python3.12 -m pytest -q 2>&1", "pytest"),
        ("grep 'a | b; c' file # && rm x", "grep"),
        ("cat > x.py <<'EOF'\nimport a; rm b\nEOF", "cat"),
        ("cat <<EOF > x.py\nprint(1)\nEOF\npython x.py", "python"),
        ('python -c "a\nb | c"', "python inline"),
        ("npm test \\\n --silent", "npm test"),
    ],
)
def test_the_last_program_is_found(command, last):
    assert f"last {last}" in features(command, [])


def test_a_retry_knows_what_changed_since():
    run = Step("python check.py", True)
    assert "retry True after nothing" in features(run.command, [run, Step("ls", False)])
    assert "retry True after an edit" in features(run.command, [run, Step("edit a.py", False)])
    rewrite = Step("echo 'assert 1' > check.py", False)
    assert {"retry True after a rewrite", "script assert"} <= {
        *features(run.command, [run, rewrite])
    }


def test_where_the_project_lies_does_not_matter():
    template = "cd {0} && python {0}/run.py"
    assert p(template.format("/a"), []) == p(template.format("/home/me/test/debug-project"), [])


def test_any_text_has_a_probability():
    rng = random.Random(0)
    pieces = [*"'\"\\\n|&;<>()#= -/\0é\ud800", "<<E", "E", "python", "-m", "git", "sed", "2>&1"]
    history = []
    for _ in range(3000):
        command = "".join(rng.choices(pieces, k=rng.randrange(14)))
        names = features(command, history)
        assert len(names) == len(set(names))
        assert 0 < p(command, history) < 1
        history.append(Step(command, rng.choice([True, False, None])))


def test_the_curve_is_interpolated_and_flat_beyond_its_ends():
    assert [OWN.calibrated(score) for score in (-9, 0, 2, 9)] == [0.2, 0.2, 0.6, 0.6]
    assert OWN.probability("ls", []) == pytest.approx(0.4)


def test_a_workspaces_own_calibration_is_preferred(tmp_path):
    assert calibration_file.load(str(tmp_path)).threshold is None
    (tmp_path / calibration_file.NAME).write_text(
        calibration_file.as_text(OWN), encoding="utf-8-sig", newline="\r\n"
    )
    assert calibration_file.load(str(tmp_path)) == OWN


def edited(**fields):
    return json.dumps({**json.loads(calibration_file.as_text(OWN)), **fields})


BAD = {
    "empty": "",
    "a list": "[]",
    "deep": "[" * 100_000,
    "huge": calibration_file.as_text(OWN) + " " * calibration_file.MAX_BYTES,
    "newer": edited(format=calibration_file.FORMAT + 1),
    "text weight": edited(weights={"a": "b"}),
    "not finite": edited(bias=float("nan")),
    "falling": edited(knots=[2, 0]),
    "short": edited(levels=[0.1]),
    "over one": edited(levels=[0.1, 2]),
    "text threshold": edited(threshold=""),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_with_the_remedy(tmp_path, name):
    Path(tmp_path, calibration_file.NAME).write_text(BAD[name])
    with pytest.raises(UsageError, match=r"calibration\.json .*casel calibrate --reset"):
        calibration_file.load(str(tmp_path))


def test_scoring_imports_no_lab_library():
    code = (
        "import sys; from casel.harness.router import calibration_file;"
        "calibration_file.load('/nowhere').probability('ls', []); sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_calibration_written_by_the_first_release_is_read_and_written_alike():
    golden = Path(__file__).with_name("golden") / "calibration.json"
    found = calibration_file.read(str(golden))
    assert (found.bias, found.threshold, found.source) == (-0.5, 0.01, "12 runs of this workspace")
    assert found.probability("ls", []) == pytest.approx(0.4)
    assert calibration_file.as_text(found) == golden.read_text()
