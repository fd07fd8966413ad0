import pytest

from runs import COMPLETE, FIX, QUICK, SED, events, project, reply, run_script, shell, write
from support import casel, repository, sh

pytestmark = pytest.mark.slow

GIT = "git -c protocol.file.allow=always submodule -q"
THERE = "grep -q 1 lib/part && grep -q 2 'lib/in ner/part'"


@pytest.fixture
def root(tmp_path):
    repository(tmp_path / "inner", {"part": "2"})
    sh(
        repository(tmp_path / "lib", {"part": "1"}),
        f"{GIT} add ../inner 'in ner'; git commit -qm x",
    )
    root = project(tmp_path, QUICK + f'[[check]]\nname = "lib"\nrun = "{THERE}"\n')
    sh(root, f"{GIT} add ../lib && git commit -qm lib && {GIT} update --init --recursive")
    (root / "lib/part").write_text("uncommitted")
    return root


def test_the_committed_files_are_there_to_read_and_build_in_but_not_to_change(root):
    edits = [reply(write("lib/part")), reply(shell("rm 'lib/in ner/part'"))]
    builds = [reply(shell(f"{THERE} && echo {n} > lib/built")) for n in range(2)]
    status, report = run_script(root, [*edits, *builds, reply(FIX, COMPLETE)])
    assert (status, sh(root, f"git diff --name-only main {report['branch']}")) == (0, "calc.py\n")
    ends = [(event["status"], "submodule" in event["reason"]) for event in events(root, "action")]
    assert ends == [("refused", True)] * 2 + [("committed", False)] * 3
    assert (root / "lib/part").read_text() == "uncommitted"


def test_an_external_agent_has_them_and_what_is_missing_or_left_out_is_said(root):
    done = casel(root, "run", "--agent", f"{THERE} && {SED} && echo 3 > lib/part")
    assert (done.returncode, "left out: lib/part\n" in done.stderr) == (0, True)
    sh(root, "git submodule -q deinit -f lib")
    done = casel(root, "run", "--max-turns", "0", "--agent", "true")
    assert "submodules are empty in the run: lib;" in done.stderr
