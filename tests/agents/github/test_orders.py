import random

import pytest

from casel.agents.github import api, handover, orders
from casel.sandboxes.errors import RefusedError, UsageError
from github_stand_in import ISSUE, PULL, commented, labelled


@pytest.mark.parametrize("who", ["triager", "stranger", "unknown[bot]"])
def test_only_people_with_write_access_give_orders(client, who):
    for event in (labelled(who), commented("/casel resume", who), commented("/casel what", who)):
        with pytest.raises(RefusedError, match="no write access"):
            orders.read(client("accept"), event, "casel")
    assert orders.read(client("accept"), labelled("owner"), "Casel").task == "Mend mean()"


def test_other_events_are_no_orders(client):
    edited = commented("/casel resume") | {"action": "edited"}
    texts = ("> /casel resume", "Try /casel resume", "/caseless")
    for event in (labelled(label="bug"), edited, {}, *map(commented, texts)):
        with pytest.raises(RefusedError):
            orders.read(client("accept"), event, "casel")
    with pytest.raises(UsageError, match="closed"):
        orders.read(client("accept"), labelled(state="closed"), "casel")


def test_an_api_that_fails_is_asked_again_and_never_taken_for_a_yes(github, client, monkeypatch):
    monkeypatch.setattr(api, "_WAITS", (0, 0))
    github.failures = [502, 502]
    assert client("accept").may_write("writer")
    github.failures = [502] * 3
    with pytest.raises(api.ApiError, match="502"):
        orders.read(client("accept"), labelled(), "casel")


def test_a_comment_on_a_pull_request_is_for_its_issue_unless_it_is_a_forks(github, client):
    head = {"ref": orders.branch_of(ISSUE, "abc"), "repo": {"full_name": "us/calc"}}
    github.pulls.append({"head": head})
    event = commented("/casel resume", on=PULL)
    order = orders.read(client("work"), event, "casel")
    assert (order.issue, order.run) == (ISSUE, "abc")
    for other in ({"repo": {"full_name": "them/calc"}}, {"repo": None}, {"ref": "feature"}):
        github.pulls[0] = {"head": head | other}
        with pytest.raises(UsageError, match="did not open"):
            orders.read(client("work"), event, "casel")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_commands_start_lines_and_those_in_code_or_quotes_are_text(end):
    text = "So:\n```\n/casel approve c\n```\n> /casel approve d"
    comment = f" /casel Approve `a` thanks\n/casel answer b\n{text}\n/casel resume\n"
    found = [(c.verb, c.id, c.text) for c in orders.commands_in(comment.replace("\n", end))]
    assert found == [("approve", "a", ""), ("answer", "b", text), ("resume", "", "")]


@pytest.mark.parametrize("words", ["", "approve", "answer a", "merge", "resume\n/casel deny"])
def test_a_wrong_command_is_told_the_right_ones(words):
    with pytest.raises(UsageError, match="/casel answer ID TEXT"):
        orders.commands_in(f"/casel {words}")


def test_the_task_is_what_the_issues_page_shows():
    shown = ["text", "`<!-- code -->`", "```html\n<!-- block -->\n```", "$(id) ${{ x }} 'a\""]
    hidden = ["<!-- HIDDEN -->", "<!--\n```\nHIDDEN\n```\n-->", "<!-- `HIDDEN` -->"]
    chance = random.Random(1)
    for _ in range(100):
        parts = chance.choices(shown + hidden, k=6)
        task = orders.task_of({"title": "T", "body": "\r\n\r\n".join([*parts, "<!-- HIDDEN"])})
        assert task.split() == " ".join(["T", *(p for p in parts if p in shown)]).split()
    assert orders.task_of({"title": "T", "body": "on <!-- alone"}) == "T\n\non <!-- alone"
    assert orders.task_of({"title": "a\U000e0041", "body": None}) == "a\\U000e0041"


def test_only_this_workflows_own_saved_run_is_taken(github, client):
    name, work = handover.artifact_of(ISSUE), client("work")
    foreign = github.add_run("pull_request"), github.add_run("issue_comment", workflow=2)
    for _ in range(100):
        github.add_artifact(name, foreign[0])
    github.add_artifact(name, 1)
    github.add_artifact(name, latest := github.add_run("issue_comment"))
    for run in foreign:
        github.add_artifact(name, run)
    assert handover.latest_saved(work, ISSUE) == latest
    github.add_artifact(name, latest, expired=True)
    for issue in (ISSUE, ISSUE + 1):
        with pytest.raises(UsageError, match="no saved run"):
            handover.latest_saved(work, issue)
