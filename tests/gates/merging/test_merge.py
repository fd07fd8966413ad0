import pytest

from casel.gates.merging import landing
from casel.gates.merging.merge import merge
from casel.harness.workspace import Workspace
from merge_support import branch, is_verified, merged, tip
from support import casel, casel_json, need_program, repository, sh

RULES = '[[check]]\nname = "one"\nrun = "! test -e left -a -e right && ! test -e broken"\n'


@pytest.fixture
def project(tmp_path):
    """`left` and `right` pass alone and fail together."""
    project = repository(tmp_path / "project", {"casel.toml": RULES, "a.txt": "a\n"})
    for name in ("left", "right", "notes"):
        branch(project, name, f"echo {name} > {name}")
    return project


def into_main(project, *arguments):
    return casel_json(project, "merge", "--into", "main", *arguments)


@pytest.mark.slow
def test_the_good_land_with_their_ancestry_and_the_bad_are_named(project):
    branch(project, "clash", "echo other > left")
    status, done = into_main(project, "--yes", "left", "right", "clash", "notes", "main")
    assert (status, done["failed"]) == (1, ["right", "clash"])
    assert done["merged"] == ["left", "notes", "main"]
    assert done["branches"][2]["reason"] == "it conflicts in left"
    assert sh(project, "git branch --no-merged main; git status --short").split() == [
        "clash",
        "right",
    ]
    tested = done["branches"][3]["verdict"]["tree"]
    assert sh(project, "git rev-parse main^{tree}").strip() == tested
    assert casel(project, "verify", "main").returncode == 0


def test_an_approval_lands_what_was_tested_once(project):
    old = tip(project)
    status, done = into_main(project, "left", "notes")
    assert (status, done["merged"], done["ready"], tip(project)) == (75, [], ["left", "notes"], old)
    assert into_main(project, "left", "notes")[1]["id"] == done["id"]
    sh(project, "git switch -q left; touch broken; git add -A; git commit -qm x; git switch -q -")
    assert casel(project, "approve", done["id"]).returncode == 0
    assert tip(project) == done["new"]
    sh(project, f"git reset -q --hard {old}")
    assert casel(project, "approve", done["id"]).returncode != 0
    assert tip(project) == old


@pytest.mark.slow
def test_an_approval_lands_the_same_commits_on_a_target_that_moved(project):
    request = merged(project, "left", approve=False).request
    sh(project, "git switch -q left; touch later; git add -A; git commit -qm x; git switch -q -")
    sh(project, "git merge -q notes")
    assert casel(project, "approve", request).returncode == 0
    assert sh(project, "ls").split() == ["a.txt", "casel.toml", "left", "notes"]
    assert not Workspace.open(project).journal.waiting()
    assert casel(project, "verify", "main").returncode == 0


def test_an_approval_is_void_if_the_branch_fails_on_the_target_that_moved(project):
    request = into_main(project, "left")[1]["id"]
    sh(project, "git merge -q right")
    moved = tip(project)
    done = casel(project, "approve", request)
    assert (done.returncode, tip(project)) == (1, moved)
    assert "has moved" in done.stderr


def test_a_request_keeps_the_style_that_was_asked_for(project):
    merged(project, "left", approve=False)  # both styles would fast-forward
    request = merged(project, "left", approve=False, style="rebase").request
    assert Workspace.open(project).journal.request(request).data["style"] == "rebase"


def test_a_denied_merge_does_not_land(project):
    old, request = tip(project), into_main(project, "left")[1]["id"]
    assert casel(project, "deny", request).returncode == 0
    assert casel(project, "approve", request).returncode != 0
    assert tip(project) == old


def test_a_merge_waits_while_work_is_in_its_way(project):
    (project / "notes").write_text("mine\n")
    status, done = into_main(project, "--yes", "notes")
    assert (status, done["merged"], (project / "notes").read_text()) == (1, [], "mine\n")
    sh(project, "mv notes mine")
    assert casel(project, "approve", done["id"]).returncode == 0
    assert (project / "notes").read_text() == "notes\n"


def test_it_starts_again_when_the_target_moves(project):
    def someone_else_lands_first(request):
        sh(project, "git merge -q --ff-only right")
        return True

    ws = Workspace.open(str(project))
    done = merge(ws, "main", ["left"], someone_else_lands_first, lambda entry: None)
    assert done.as_json()["failed"] == ["left"]
    assert tip(project) == sh(project, "git rev-parse right").strip()


@pytest.mark.slow
def test_yes_settles_no_review_and_the_review_is_of_the_next_merge(project):
    branch(project, "relax", "sed -i 's/^run = .*/run = \"true\"/' casel.toml")
    status, done = into_main(project, "--yes", "relax", "notes")
    assert (status, done["merged"], done["review"]) == (75, ["notes"], ["relax"])
    assert casel(project, "approve", *done["branches"][0]["reviews"]).returncode == 0
    assert into_main(project, "--yes", "relax")[1]["merged"] == ["relax"]


@pytest.mark.parametrize(("decision", "result"), [("approve", "merged"), ("deny", "failed")])
def test_what_a_run_left_for_review_blocks_the_merge(project, decision, result):
    branch(project, "night", "touch work", "Close it\n\nCasel-Review: 0badf00d")
    assert into_main(project, "--yes", "night")[1]["review"] == ["night"]
    casel(project, decision, "0badf00d")
    assert into_main(project, "--yes", "night")[1][result] == ["night"]


def test_an_agent_cannot_approve(project, monkeypatch):
    old = tip(project)
    monkeypatch.setenv("CASEL_AGENT", "1")
    assert casel(project, "merge", "--into", "main", "--yes", "left").returncode == 77
    assert casel(project, "approve", into_main(project, "left")[1]["id"]).returncode == 77
    assert tip(project) == old


@pytest.mark.parametrize(
    "arguments", [("main", "left", "nope"), ("nope", "left"), ("main~0", "left")]
)
def test_a_wrong_name_is_refused_before_anything_is_tested(project, arguments):
    done = casel(project, "merge", "--yes", "--into", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_a_shallow_clone_is_told_what_to_fetch(project, tmp_path):
    sh(project, "git merge -q notes")
    sh(tmp_path, f"git clone -q --depth 1 --no-single-branch file://{project} shallow")
    done = casel(tmp_path / "shallow", "merge", "--into", "main", "origin/left")
    assert done.returncode == 2
    assert "git fetch --unshallow" in done.stderr


@pytest.fixture
def signing(project):
    need_program("ssh-keygen")
    sh(
        project,
        """git commit -qm ahead --allow-empty; ssh-keygen -q -t ed25519 -N '' -f ~/key
        echo "dev@example.com $(cat ~/key.pub)" > ~/signers
        git config gpg.ssh.allowedSignersFile ~/signers; git config gpg.format ssh
        git config user.signingKey ~/key; git config commit.gpgSign true""",
    )


@pytest.mark.slow
def test_merge_commits_are_signed_by_the_user_and_still_verify(project, signing):
    done = merged(project, "left", "notes")
    assert (done.landed, done.queue.new) == (True, tip(project))
    log = sh(project, "git log -2 --first-parent --format='%G? %ce'; git branch --no-merged")
    assert log.split() == ["G", "dev@example.com", "G", "dev@example.com", "right"]
    assert sh(project, "git rev-parse main^{tree}").strip() == done.queue.entries[1].verdict.tree
    assert done.notes == ("commit.gpgSign is set, and the branches hold 2 unsigned commits",)
    assert casel(project, "verify", "main").returncode == 0


@pytest.mark.parametrize("style", ["squash", "rebase"])
@pytest.mark.slow
def test_copies_are_signed_and_keep_their_author(project, signing, style):
    sh(project, "git switch -qc work; touch work; git add -A")
    sh(project, "git commit -qm work --no-gpg-sign --author 'Ann <ann@example.com>'")
    sh(project, "git switch -q main")
    assert merged(project, "work", "left", style=style).notes == ()
    log = sh(project, "git log -2 --format='%G? %ae %ce'").split("\n")
    assert log[:2] == ["G dev@example.com dev@example.com", "G ann@example.com dev@example.com"]
    assert is_verified(project)


@pytest.mark.slow
def test_a_merge_that_cannot_be_signed_waits_and_says_so(project, signing):
    old = tip(project)
    sh(project, "mv ~/key ~/away; mv ~/key.pub ~/away.pub")
    done = merged(project, "left")
    assert "could not be signed" in done.problem
    assert (done.landed, tip(project)) == (False, old)
    sh(project, "mv ~/away ~/key")
    assert casel(project, "approve", done.request).returncode == 0
    assert sh(project, "git log -1 --format=%G?") == "G\n"


@pytest.mark.parametrize("again", ["merge", "approve"])
@pytest.mark.slow
def test_a_merge_that_was_interrupted_after_it_landed_is_settled(project, again):
    waiting = merged(project, "left", approve=False)
    assert landing.land(str(project), "main", waiting.queue.old, waiting.queue.new)
    if again == "merge":
        assert merged(project, "left").landed
    else:
        assert casel(project, "approve", waiting.request).returncode == 0
    assert Workspace.open(project).journal.request(waiting.request).state == "approved"
