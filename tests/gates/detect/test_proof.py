"""What `casel init` says of a gate that guards, and of those that do not."""

import pytest

from gate_support import check
from support import casel, need_program, repository, sh

# Each `def` in test_a.py is a test that passes.
RUNNER = """\
echo '<testsuite>' > "$1"
for name in $(grep -ow 'test_[a-z]*' test_a.py); do
  echo "<testcase classname='test_a' name='$name'/>" >> "$1"
done
echo '</testsuite>' >> "$1"
"""
RUN = "bash runner.sh {junit}"
FILES = {
    "test_a.py": "def test_one(): pass\ndef test_two(): pass\n",
    "test_unread.py": "",
    "runner.sh": RUNNER,
    "stale.xml": "<testsuite><testcase classname='test_a' name='test_one'/></testsuite>",
    ".gitignore": "local.cfg\n",
    "local.cfg": "",
}


@pytest.mark.parametrize(
    ("run", "status", "words"),
    [
        (RUN, 0, ["lost: test_a::test_one", "no test was read from test_unread.py"]),
        ("true", 1, ["rests on exit statuses"]),
        ("cp stale.xml {junit}", 1, ["the report still had every test"]),
        (f"grep -w test_one test_a.py && {RUN}", 1, ["the others did not run either"]),
        (RUN + '; sed -i "s/test_two/&[$(date +%N)]/" {junit}', 1, ["names of tests change"]),
        (f"cat local.cfg && {RUN}", 1, ["wrote no test report", "`carry` under [gate]: local.cfg"]),
    ],
)
def test_the_proof(tmp_path, run, status, words):
    project = repository(tmp_path / "p", {**FILES, "casel.toml": check(run)})
    done = casel(project, "init", "--prove")
    assert (done.returncode, "Proved" in done.stdout) == (status, not status), done
    assert [word for word in words if word not in done.stdout] == []
    assert sh(project, "git status --porcelain; git for-each-ref refs/notes") == ""
    assert casel(project, "pending", "--json").stdout == ""


def test_checks_that_fail_are_still_written_before_the_first_commit(tmp_path):
    sh(tmp_path, "git init -q p; printf 'test:\\n\\techo broken; false\\n' > p/Makefile")
    done = casel(tmp_path / "p", "init")
    assert (done.returncode, "Not proved" in done.stdout) == (0, True), done
    assert "make test" in (tmp_path / "p/casel.toml").read_text()


@pytest.mark.slow
def test_one_test_is_taken_out_of_a_script(tmp_path):
    need_program("node")
    tests = 'const { it } = require("node:test")\nit("one", () => {})\nit("two", () => {})\n'
    done = casel(repository(tmp_path / "p", {"a.test.js": tests}), "init")
    assert "reports as lost: a.test.js::one\n" in done.stdout, done


def test_an_environment_of_which_git_ignores_only_parts_is_named(tmp_path):
    files = {".gitignore": "bin\nlib\n", ".venv/pyvenv.cfg": "", ".venv/bin/python": ""}
    project = repository(tmp_path / "p", {**files, "test_a.py": ""})
    assert "add /.venv/ to .gitignore" in casel(project, "init").stdout
