import pytest

from casel.sandboxes.errors import FailedError
from gate_support import check
from merge_support import branch, is_verified, merged, statuses, tip, with_remote
from support import casel, repository, sh

PUSH = "git add -A; git commit -qm theirs; git push -q"


@pytest.fixture
def clones(tmp_path):
    project = repository(tmp_path / "project", {"casel.toml": check("! test -e broken")})
    branch(project, "mine", "touch mine")
    return project, *with_remote(project)


def test_a_target_behind_its_remote_is_named_before_the_approval(clones):
    project, _, theirs = clones
    sh(theirs, f"touch theirs; {PUSH}; git -C ../project fetch -q")
    asked = []
    done = merged(project, "mine", approve=asked.append)
    assert "main is 1 commit behind origin/main" in asked[0].reason
    assert "behind origin/main" in done.notes[0]


@pytest.mark.slow
def test_a_push_that_loses_a_race_is_tested_again_and_asks_once(clones):
    project, origin, theirs = clones
    # It strikes between casel's last fetch and its push.
    race = project.with_name("race")
    race.write_text(
        f"cd {theirs}; test -e won || {{ touch won; {PUSH}; }} >&2; git receive-pack {origin}"
    )
    sh(project, f"git config remote.origin.receivepack 'sh {race}'")
    asked = []
    done = merged(project, "mine", push=True, style="squash", approve=lambda r: not asked.append(r))
    assert (done.pushed, len(asked), tip(origin)) == ("origin/main", 1, tip(project))
    assert sh(project, "ls; git status --short").split() == ["casel.toml", "mine", "won"]
    sh(theirs, "git pull -q; git fetch -q origin 'refs/notes/*:refs/notes/*'")
    assert is_verified(theirs)


@pytest.mark.parametrize("obstacle", ["../origin.git/hooks/update", "mine"])
@pytest.mark.slow
def test_nothing_moves_while_the_remote_or_local_work_is_in_the_way(clones, obstacle):
    project, origin, _ = clones
    old = tip(project)
    sh(
        project,
        f"mkdir -p {origin}/hooks; printf '#!/bin/sh\\nexit 1' > {obstacle}; chmod +x {obstacle}",
    )
    done = merged(project, "mine", push=True)
    assert (done.exit_status, tip(project), tip(origin)) == (1, old, old)
    sh(project, f"rm {obstacle}")
    assert casel(project, "approve", done.request).returncode == 0
    assert tip(origin) == tip(project) == tip(project, "mine")


@pytest.mark.parametrize(("file", "expected"), [("fine", "passed"), ("broken", "failed")])
@pytest.mark.slow
def test_unpushed_commits_of_the_target_are_judged_first(clones, file, expected):
    project, origin, theirs = clones
    sh(project, f"touch {file}; git add -A; git commit -qm local")
    sh(theirs, f"touch theirs; {PUSH}")
    with pytest.raises(FailedError, match="git pull --rebase"):
        merged(project, "mine", push=True, style="rebase")
    assert statuses(merged(project, "mine", push=True)) == f"{expected} {expected}"
    assert (file in sh(origin, "git ls-tree main")) == (expected == "passed")
    assert (project / file).exists()


@pytest.mark.slow
def test_commits_that_were_taken_off_the_target_are_not_pushed(clones):
    project, origin, _ = clones
    sh(project, "touch secret; git add -A; git commit -qm local")
    request = merged(project, "mine", push=True, approve=False).request
    sh(project, "git reset -q --hard origin/main")
    assert casel(project, "approve", request).returncode == 0
    assert tip(origin) == tip(project) == tip(project, "mine")
