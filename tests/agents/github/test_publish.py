import pytest

from casel.agents.github import orders
from casel.agents.github.handover import Files, Result
from casel.agents.github.orders import Order
from casel.agents.github.publish import publish
from casel.sandboxes.errors import FailedError, RefusedError
from casel.sandboxes.git.repository import Repository
from github_stand_in import ISSUE, commented, labelled
from support import repository, sh

BRANCH = "casel/issue-7-abc"
COMMIT = "; git add -A; git commit -qm more"


@pytest.fixture
def offer(github, client, tmp_path):
    """Commits a change as a run would, and publishes it from a fresh clone."""
    root = repository(tmp_path / "run", {"a": "a\n"})
    sh(root, "git clone -q --bare . ../origin; git switch -qc casel/abc")

    def once(change, **fields):
        files = Files()
        sh(root, f"{change}{COMMIT}; git bundle create -q '{files.bundle}' casel/abc ^main")
        files.leave(Result(comment="Hello.", run="abc", title="Title", **fields))
        sh(tmp_path, "rm -rf clone; git clone -q origin clone")
        repo = Repository(tmp_path / "clone")
        publish(client("publish"), repo, labelled(), Order(issue=ISSUE), files)

    return once


def test_what_people_add_to_the_branch_and_the_text_is_kept(github, offer, tmp_path):
    offer("echo 1 > b", report="first \\1")
    assert "Part of #7." in github.pulls[0]["body"]
    github.pulls[0]["body"] += "\nA note."
    sh(tmp_path / "clone", f"git switch -q {BRANCH}; echo mine > a{COMMIT}; git push -q")
    offer("echo 2 > b", report="second \\1", closes=True)
    [pull] = github.pulls
    assert "Closes #7.\n\nsecond \\1" in pull["body"] and pull["body"].endswith("\nA note.")
    assert "first" not in pull["body"] and "has not seen their commits" in github.comments[-1][1]
    with pytest.raises(FailedError, match="conflicts"):
        offer("echo theirs > a")
    assert sh(github.origin, f"git show {BRANCH}:a {BRANCH}:b") == "mine\n2\n"


def test_a_changed_workflow_is_not_pushed(github, offer):
    with pytest.raises(FailedError):
        offer("mkdir -p .github/workflows; touch .github/workflows/new.yml")
    assert (sh(github.origin, "git branch --list 'casel/*'"), github.pulls) == ("", [])
    assert "new.yml" in github.comments[0][1]


@pytest.mark.parametrize(
    ("content", "said"), [(None, "without a result"), ('{"comment":"","run":"../x"}', "damaged")]
)
def test_a_job_with_no_usable_result_gets_a_reply(github, client, tmp_path, content, said):
    files = Files()
    if content:
        files.result.write_text(content)
    with pytest.raises(FailedError):
        publish(client("publish"), Repository(tmp_path), labelled(), Order(issue=ISSUE), files)
    assert said in github.comments[0][1]


def test_a_reply_is_never_an_order_although_a_maintainers_token_writes_it(github, client, tmp_path):
    files = Files()
    files.leave(Result(comment="/casel approve abc"))
    publish(client("publish"), Repository(tmp_path), labelled(), Order(issue=ISSUE), files)
    with pytest.raises(RefusedError, match="does not start"):
        orders.read(client("accept"), commented(github.comments[0][1]), "casel")
