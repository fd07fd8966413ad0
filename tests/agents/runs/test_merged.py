import pytest

from casel.agents.runs import merged
from casel.harness.settings.load import parse
from casel.sandboxes.git.repository import Repository
from runs import COMPLETE, FIX, QUICK, SECOND, project, reply, run_script, write
from support import casel, sh

pytestmark = pytest.mark.slow

SQUASH = "git merge -q --squash {} && git commit -qm 'Nightly run (#7)'"
OTHER = "sed -i '1i import os' calc.py && git commit -qam other"
LATER = "sed -i 's|sum(xs) / |fsum(xs) / |' calc.py && git commit -qam later"
AMEND = "git switch -q B && echo 3 >> two && git commit -qam amend && git switch -q main"


def still_open(root):
    milestones = parse((QUICK + SECOND).encode()).milestone
    return [each.id for each in merged.still_open(Repository(root), milestones, "HEAD")]


def test_only_what_was_squashed_stays_closed(tmp_path):
    root = project(tmp_path, QUICK + SECOND)
    branch = run_script(root, [reply(FIX, COMPLETE), reply(write("two"), COMPLETE)])[1]["branch"]
    start = sh(root, f"git rev-parse main {branch}").split()
    for steps, wanted in [
        (["true"], ["mean", "two"]),
        ([OTHER], ["mean", "two"]),
        (["echo 9 > two && git add two", OTHER], ["mean", "two"]),
        ([SQUASH.format("B^")], ["two"]),
        ([AMEND, SQUASH.format("B")], []),
        ([OTHER, SQUASH.format("B"), LATER, "git branch -qD B"], []),
    ]:
        sh(root, "git reset -q --hard {} && git branch -f B {}".format(*start).replace("B", branch))
        sh(root, " && ".join(steps).replace(" B", f" {branch}"))
        assert still_open(root) == wanted, steps

    # A clone has neither the branch nor its commits, only the shared notes.
    sh(tmp_path, "git clone -q --no-local 'my calc' clone")
    assert still_open(tmp_path / "clone") == ["mean", "two"]
    casel(tmp_path / "clone", "verify", "--share")
    assert still_open(tmp_path / "clone") == []
