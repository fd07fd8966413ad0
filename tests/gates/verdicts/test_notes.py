from concurrent.futures import ThreadPoolExecutor

import pytest

from casel.gates.merging import verify
from casel.gates.verdicts import notes
from casel.gates.verdicts.results import CheckResult
from casel.gates.verdicts.verdict import Verdict
from casel.sandboxes.errors import FailedError
from support import casel, casel_json, repository, sh

RULES = """
[[check]]
name = "quick"
run = "! test -e broken"

[[check]]
name = "slow"
run = "true"
when = ["merge"]
"""


@pytest.fixture
def clones(tmp_path):
    repository(tmp_path / "first", {"casel.toml": RULES})
    sh(
        tmp_path,
        "git clone -q --bare first origin; git clone -q origin one; git clone -q origin two",
    )
    return tmp_path / "one", tmp_path / "two"


@pytest.fixture
def project(clones):
    return clones[0]


def commit(project, name):
    sh(project, f"echo {name} > {name}; git add -A; git commit -qm {name}")


def note(project, base, ref="HEAD", verdict="pass", when="merge", checks=("quick", "slow")):
    tree, base = sh(project, f"git rev-parse {ref}^{{tree}} {base}").split()
    results = tuple(CheckResult(name, "", "passed") for name in checks)
    notes.write(str(project), Verdict(verdict, tree, base, when, results))
    return tree


def verified(project, ref="HEAD"):
    commit = sh(project, f"git rev-parse {ref}").strip()
    return verify.by_notes(str(project), commit, ["origin/main"]).verified


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({}, True),
        ({"verdict": "fail"}, False),
        ({"verdict": "review"}, False),
        ({"when": "turn"}, False),
        ({"when": "milestone"}, True),
        ({"when": "milestone", "checks": ["quick"]}, False),
    ],
)
def test_only_a_pass_of_all_that_a_merge_needs_counts(project, details, expected):
    commit(project, "work")
    note(project, "origin/main", **details)
    assert verified(project) is expected


def test_the_base_must_be_where_the_branch_left_the_default_branch(project):
    commit(project, "newer-tests")
    sh(project, "git push -q; git switch -qc work")
    commit(project, "work")
    note(project, "HEAD")
    note(project, "main~1")
    assert not verified(project)
    note(project, "main")
    assert verified(project)
    sh(project, "git commit -q --amend -m reworded")
    assert verified(project)


def test_a_note_that_was_copied_or_is_rubbish_verifies_nothing(project):
    tree = note(project, "HEAD")
    commit(project, "work")
    rubbish = ["[" * 5000, "null", '{"format": 2}', '{"format": 1, "tree": 5}', "\\377"]
    sh(project, f"git notes --ref casel copy {tree} HEAD^{{tree}}")
    for text in rubbish:
        sh(project, f"printf '{text}' | git notes --ref casel append -F - HEAD^{{tree}}")
    assert not verified(project)
    note(project, "origin/main")
    assert verified(project)


def test_writers_at_the_same_time_lose_no_note(project):
    names = [f"check-{number % 8}" for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        [tree] = set(pool.map(lambda name: note(project, "HEAD", checks=[name]), names))
    assert sorted(found.checks[0] for found in notes.read(str(project), tree)) == names[:8]


def test_two_clones_that_noted_the_same_tree_keep_both_notes(clones):
    notes.share(str(clones[0]), "origin")
    [tree] = {note(clone, "HEAD", checks=[clone.name]) for clone in clones}
    for clone in (*clones, clones[0]):
        notes.share(str(clone), "origin")
    for clone in clones:
        assert {found.checks for found in notes.read(str(clone), tree)} == {("one",), ("two",)}


def test_a_remote_that_cannot_be_reached_is_named(project):
    sh(project, "git remote set-url origin ../nowhere")
    with pytest.raises(FailedError, match="nowhere"):
        notes.share(str(project), "origin")


@pytest.mark.slow
def test_verdicts_travel_with_plain_push_and_fetch_between_two_clones(clones):
    for clone in clones:
        assert casel(clone, "verify", "--install-hook").returncode == 0
        sh(clone, f"git fetch -q; git switch -qc {clone.name}")
        commit(clone, clone.name)
        assert casel(clone, "gate").returncode == 0
    for clone in clones:
        sh(clone, "git push -q origin HEAD")
    for clone, other in (clones, clones[::-1]):
        sh(clone, "git fetch -q --prune")
        status, found = casel_json(clone, "verify", f"origin/{other.name}")
        assert (status, found["verified"]) == (0, True)


@pytest.mark.slow
def test_the_hook_judges_the_pushed_commit_and_not_the_checkout(project):
    casel(project, "verify", "--install-hook")
    commit(project, "broken")
    sh(project, "rm broken; ! git push -q 2> ../said || exit 1")
    assert "gate: fail" in (project.parent / "said").read_text()
    sh(project, "git commit -qam mend; touch broken; git push -q origin main main:extra")
    sh(project, "git tag old HEAD~1; git push -q origin :extra old")
    assert verified(project)


@pytest.mark.slow
def test_commits_on_the_default_branch_are_held_to_the_published_rules(project):
    casel(project, "verify", "--install-hook")
    sh(project, "sed -i 's/^run = .*/run = \"true\"/' casel.toml")
    commit(project, "broken")
    commit(project, "more")
    for base in ("HEAD", "HEAD~"):
        assert casel(project, "gate", "--base", base).returncode == 0
    assert sh(project, "git push -q 2> /dev/null || echo stopped") == "stopped\n"


@pytest.mark.slow
def test_a_review_that_was_settled_for_a_merge_is_not_asked_again_at_the_push(project):
    casel(project, "verify", "--install-hook")
    commit(project, "first")
    assert casel(project, "gate").returncode == 0
    sh(project, "sed -i s/slow/long/ casel.toml; git commit -qam rules")
    assert casel(project, "gate", "--base", "HEAD~", "--approved").returncode == 0
    assert sh(project, "git push -q origin main:side 2> /dev/null || echo stopped") == "stopped\n"
    sh(project, "git push -q")
    assert verified(project)


@pytest.mark.parametrize(
    "setup", ["echo mine > .git/hooks/pre-push", "git config core.hooksPath h"]
)
def test_the_users_own_hooks_are_left_alone(project, setup):
    sh(project, setup)
    before = sh(project, "cat .git/hooks/pre-push 2>&1 || true")
    done = casel(project, "verify", "--install-hook")
    assert (done.returncode, "--pre-push" in done.stderr) == (1, True)
    assert sh(project, "cat .git/hooks/pre-push 2>&1 || true") == before


@pytest.mark.slow
def test_rerun_believes_no_note(project):
    sh(project, "git switch -qc work")
    commit(project, "broken")
    note(project, "main")
    assert casel(project, "verify", "work").returncode == 0
    assert casel(project, "verify", "work", "--rerun").returncode == 1
    assert casel(project, "verify", "main", "--rerun").returncode == 0
