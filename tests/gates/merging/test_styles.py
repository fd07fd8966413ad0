import pytest

from casel.gates.merging.styles import place
from merge_support import branch, tip
from support import repository, sh

STYLES = ("merge", "squash", "rebase")
BY_ANN = "--author 'Änn <ann@example.com>' --date '1700000000 +0530'"


@pytest.fixture
def project(tmp_path):
    """`work` has two commits by two authors, and `main` has moved on."""
    project = repository(tmp_path / "project", {"a": "a\n"})
    first = f"echo 1 > one; git add -A; git commit -qm First -m '# why' {BY_ANN}"
    branch(project, "work", f"{first}; echo 2 > two", "Second")
    sh(project, "echo theirs > theirs; git add -A; git commit -qm theirs")
    return project


def placed(project, style, name="work"):
    return place(str(project), tip(project), name, tip(project, name), "main", style)


def test_a_rebase_keeps_each_author_date_and_message(project):
    result, log = placed(project, "rebase"), "git log --date=raw --format='%an %ae %ad %B' main.."
    assert sh(project, log + result.result) == sh(project, log + "work")
    assert tip(project, f"{result.result}~2") == tip(project)
    assert placed(project, "rebase") == result


def test_a_squash_keeps_the_messages_and_credits_everybody(project):
    fields = "%an|%s|%(trailers:key=Co-authored-by,valueonly)"
    result = placed(project, "squash").result
    assert sh(project, f"git log --format='{fields}' main..{result}").startswith("Änn|First|Dev <")
    assert "# why\n\n* Second" in sh(project, f"git log -1 --format=%B {result}")


@pytest.mark.parametrize(
    "history",
    [
        "git merge -q --squash work; git commit -qm squash",
        "git cherry-pick main..work; echo edited > one; git commit -qam later",
        "git merge -q --squash work; git commit -qm squash; git rm -q two; git commit -qm later",
        "git cherry-pick main..work; git switch -q work; git merge -qm m main; git switch -q main",
    ],
)
def test_a_branch_that_is_in_as_other_commits_adds_none(project, history):
    sh(project, history)
    assert all(placed(project, style).is_contained for style in STYLES)


SQUASH = "git merge -q --squash work; git commit -qm squash"
REVERT = "git revert --no-edit"


@pytest.mark.parametrize(
    "history",
    [
        f"{SQUASH}; {REVERT} HEAD",
        f"git cherry-pick main..work; {REVERT} HEAD HEAD~",
        f"git cherry-pick main..work; {REVERT} HEAD",
    ],
)
def test_a_branch_that_was_reverted_comes_in_again(project, history):
    branch(project, "mended", "touch three", on="work")
    sh(project, history)
    for name, files in (("work", "a one theirs two"), ("mended", "a one theirs three two")):
        result = placed(project, "rebase", name).result
        assert sh(project, f"git ls-tree --name-only {result or 'main'}").split() == files.split()
    sh(project, f"{SQUASH}; echo edited > one; git commit -qam later")
    assert placed(project, "squash").is_contained


def test_a_branch_on_one_that_was_squashed_in_brings_only_its_own_work(project):
    branch(project, "upper", "echo edited > one; rm two", "Upper", on="work")
    sh(project, "git merge -q --squash work; git commit -qm squash")
    for style in STYLES:
        result = placed(project, style, "upper").result
        assert sh(project, f"git diff --name-status main {result}") == "M\tone\nD\ttwo\n"
        if style != "merge":
            assert sh(project, f"git log --format=%B main..{result}") == "Upper\n\n"


@pytest.mark.parametrize(
    ("history", "words"),
    [
        ("git merge -q --no-commit main; touch extra; git add -A; git commit -qm m", "extra"),
        ("echo x > theirs; git add -A; git commit -qm x; git revert --no-edit HEAD", "conflicts"),
    ],
)
def test_a_rebase_drops_nothing_in_silence(project, history, words):
    sh(project, f"git switch -q work; {history}; git switch -q main")
    refused = placed(project, "rebase")
    assert (refused.result, words in refused.reason) == ("", True)
    assert placed(project, "squash").result
