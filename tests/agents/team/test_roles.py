import pytest

from casel.agents.team.roles import load_roles, permit_for
from casel.harness.actions import Action
from casel.harness.settings.load import parse
from casel.sandboxes.errors import UsageError
from support import repository, sh

ROLES = load_roles({})


def reason(root, name, path, team=ROLES):
    permit = permit_for(ROLES[name], [ROLES[each] for each in team], str(root), "casel/1")
    return permit(Action(), [path])


@pytest.mark.parametrize(
    ("path", "writers"),
    [
        ("src/app.py", {"founder"}),
        ("tests/data/a.json", {"founder", "tester"}),
        ("src/app.test.ts", {"founder", "tester"}),
        ("tests/../src/app.py", {"founder"}),
        ("README.md", {"founder", "docs"}),
        ("docs/usage.md", {"docs"}),
        ("docs/decisions/1.md", {"architect"}),
        ("CHANGELOG.md", {"release"}),
        ("casel.toml", set()),
        ("./Casel.TOML", set()),
        ("../elsewhere", set()),
        ("/etc/passwd", set()),
        (".git/hooks/pre-commit", set()),
        (".git/refs/heads/main", set()),
        (".git/refs/remotes/origin/main", set()),
        (".git/index", set(ROLES)),
        (".git/refs/remotes/origin/casel/1", set(ROLES)),
    ],
)
def test_who_may_write_what(tmp_path, path, writers):
    assert {name for name in ROLES if reason(tmp_path, name, path) is None} == writers


def test_the_founder_writes_what_an_absent_role_would_own(tmp_path):
    assert reason(tmp_path, "founder", "docs/usage.md", team=["founder"]) is None


def test_a_linked_worktree_cannot_reach_the_refs_that_it_shares(tmp_path):
    sh(repository(tmp_path / "main", {"a": ""}), "git worktree add -q ../linked")
    linked = tmp_path / "linked"
    assert reason(linked, "founder", "../main/.git/worktrees/linked/index") is None
    for path in ("../main/.git/refs/stash", "../main/.git/worktrees/linked/HEAD", ".git"):
        assert "git's" in reason(linked, "founder", path)


def test_users_change_add_and_remove_roles():
    rules = b"""
    role.tester = { writes = ["checks/"], model = "small" }
    role.docs.enabled = false
    role.security = { brief = "Look for leaks.", duty = "review", joins = { milestones = 2 } }
    """
    roles = load_roles(parse(rules).role)
    assert roles["tester"] == ROLES["tester"]._replace(writes=("checks/",), model="small")
    assert "docs" not in roles
    assert (roles["security"].duty, roles["security"].writes) == ("review", ())


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ('role.reveiwer.model = "m"', "reviewer"),
        ("role.founder.enabled = false", "from the start"),
        ('role.tester.duty = "build"', "founder"),
        ('role.tester.writes = ["!"]', "pattern"),
    ],
)
def test_a_role_that_cannot_work_is_named(rules, words):
    with pytest.raises(UsageError, match=words):
        load_roles(parse(rules.encode()).role)
