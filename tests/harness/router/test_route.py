"""Limits, missing intent, self-approval and the ledger."""

import pytest

from casel.harness.actions import Action
from casel.harness.shell import syntax
from casel.harness.workspace import Workspace
from support import repository


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("echo " + "a" * syntax.MAX_BYTES, "longer than 500,000 bytes"),
        ("echo " + "$(echo " * 60 + ")" * 60, "nested more than 50 deep"),
        ("( " * 2000 + "ls" + " )" * 2000, "nested more than 50 deep"),
        ("nice " * 60 + "ls", "nested more than 50 deep"),
        (":\n" * (syntax.MAX_COMMANDS + 1), "more than 20,000 commands"),
        (f"f() {{ echo {'a' * 100_000}; }}; " + "f; " * 25, "expands to more than"),
    ],
    ids=["bytes", "substitutions", "subshells", "wrappers", "commands", "expansion"],
)
def test_what_is_past_a_limit_is_refused_with_the_limit(routing, command, said):
    route = routing()(command)
    assert route.mode == "abstain"
    assert said in route.reason


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ('rm -rf "$BUILD"/*', "$BUILD, which is not set"),
        ("git checkout <branch> -- a", "placeholder <branch>"),
        ("aws s3 rb s3://your-bucket", "placeholder s3://your-bucket"),
    ],
)
def test_missing_intent_is_a_question(routing, command, said):
    route = routing()(command)
    assert route.mode == "clarify"
    assert said in route.reason


@pytest.mark.parametrize(
    ("command", "mode"),
    [
        ("mkdir -p $(dirname docs/a.md)", "sandbox"),
        ("touch $(dirname .)/new $(dirname docs/)/new", "sandbox"),
        ("d=$(dirname docs/a.md); cd /etc; touch $d/new", "approve"),
    ],
)
def test_dirname_leaves_a_path_relative(routing, tmp_path, command, mode):
    (root := tmp_path / "my project").mkdir()
    assert routing()(command, root=str(root)).mode == mode


@pytest.mark.parametrize(
    "command",
    [
        "casel approve 1",
        "casel exec --yes -c ls",
        "python -m casel.harness.cli answer 1 yes",
        "env -u CASEL_AGENT bash",
        "unset CASEL_AGENT",
    ],
)
def test_an_agent_cannot_approve_for_itself(routing, command):
    assert routing()(command).mode == "abstain"


def test_a_tools_dry_run_is_offered_only_for_a_single_plain_command(routing):
    route = routing()
    assert route("kubectl delete ns a").assessment.dry_run == "kubectl delete ns a --dry-run=server"
    for command in ("kubectl delete ns a; ls", "kubectl delete ns -- a", "git push # now"):
        assert route(command).assessment.dry_run == ""


@pytest.mark.parametrize("enforced", [False, True])
def test_the_ledger_is_always_kept_and_enforced_on_request(tmp_path, enforced):
    settings = "[router]\nledger = 0.012\n" if enforced else ""
    workspace = Workspace.open(repository(tmp_path / "project", {"casel.toml": settings}))

    def write(trajectory, name):
        action = Action(kind="write", path=name, content="a\n", trajectory=trajectory)
        return workspace.execute(action).mode

    modes = [write("one", name) for name in "abc"]
    assert modes == ["direct", "direct", "sandbox" if enforced else "direct"]
    assert workspace.journal.spent("one") == pytest.approx(0.005 * modes.count("direct"))
    assert write("another", "d") == "direct"
