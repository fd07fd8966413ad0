"""What runs or rules outside the sandbox is protected, however it is reached."""

import json
import re
import shlex

import pytest

from casel.harness.effects.protected import what_is_controlled
from casel.harness.workspace import Workspace
from support import need_program, repository, sh

SETTINGS = {"hooks": {"Stop": [{"hooks": [{"command": '"$CLAUDE_PROJECT_DIR"/tools/x'}]}]}}
HOOK = "printf '%s\\n' '#!/bin/sh' {} > .git/hooks/pre-commit"
NESTED = "git init -q in; "
# Each makes something outside the sandbox use the file tools/x.
LEADS_THERE = [
    "ln -s ../../tools/x .git/hooks/pre-commit",
    "ln -s tools/x step; ln -s ../../step .git/hooks/pre-push",
    "ln tools/x .git/hooks/pre-commit",
    "ln -s tools/x casel.toml",
    "ln tools/x casel.toml",
    "mkdir .claude; ln -s ../tools/x .claude/settings.json",
    "mkdir .claude; ln -s ../tools .claude/hooks",
    'mkdir ~/.claude; ln -s "$PWD/tools/x" ~/.claude/settings.json',
    f"mkdir .claude; echo {shlex.quote(json.dumps(SETTINGS))} > .claude/settings.json",
    """echo '{"mcpServers": {"a": {"command": "node", "args": ["tools/x"]}}}' > .mcp.json""",
    "mkdir h; ln -s ../tools/x h/update; git config core.hooksPath h",
    "git config include.path ../tools/x",
    'git config --global includeIf.onbranch:other.path "$PWD/tools/x"',
    "git config includeIf.onbranch:other.path ../more; git config -f more core.pager tools/x",
    "git config filter.f.clean 'python3 -u tools/x %f'",
    "git config merge.m.driver '\"$(git rev-parse --show-toplevel)\"/tools/x %A'",
    "git config core.fsmonitor tools/x",
    "git config core.sshCommand 'ssh -F tools/x'",
    "git config credential.helper '!sh -c \"cat | ./tools/x\"'",
    "git config diff.d.textconv 'sed -f tools/x'",
    "git config alias.go '!A=1 tools/x'",
    HOOK.format("""'. "$(dirname "$0")/../../tools/x"'"""),
    "echo 'if tools/x; then :; fi' > first.sh; " + HOOK.format("'exec sh first.sh'"),
    NESTED + "ln -s ../../../tools/x in/.git/hooks/pre-commit",
    NESTED + "git -C in config gpg.program ../tools/x",
]
ONLY_NAMES_IT = [
    "git config alias.changes '!git log -- tools/x'",
    "git config alias.changes 'log tools/x'",
    "git config core.hooksPath tools",
    "git config commit.template tools/x",
    HOOK.format("'shellcheck tools/x' '# tools/x'"),
]


@pytest.fixture
def project(tmp_path):
    project = repository(tmp_path / "my project", {"tools/x": "# x\n", "a.txt": "a\n"})
    sh(project, "chmod +x tools/x; git commit -qam x")
    return project


@pytest.mark.parametrize("setup", LEADS_THERE + ONLY_NAMES_IT)
def test_a_file_is_protected_from_when_something_leads_to_it(project, setup):
    Workspace.open(project).journal  # noqa: B018 - makes the folder of the cache
    assert not what_is_controlled(str(project), "tools/x")
    sh(project, setup)
    # A repository that has just appeared elsewhere is found once one of its files is asked about.
    what_is_controlled(str(project), "in/file")
    assert bool(what_is_controlled(str(project), "tools/x")) == (setup in LEADS_THERE)
    assert not what_is_controlled(str(project), "a.txt")


LINKED_HOOK = LEADS_THERE[0]
INCLUDED = "git config include.path ../tools/x"
OWN_SETTINGS = "mkdir .claude; echo {} > .claude/settings.json; git add -A; git commit -qm own"
HUSKY = "mkdir -p .husky/_; echo true > .husky/_/pre-commit; git config core.hooksPath .husky/_"
TOOL = "mkdir -p node_modules/t; echo 1 > node_modules/t/i.js; echo node_modules > .gitignore"
SKILL = ".claude/skills/a/SKILL.md"


def skill(path, front="hooks: {}", body="Tidy up."):
    lines = f"--- 'name: a' '{front}' --- '{body}'"
    return f"mkdir -p $(dirname {path}); printf '%s\\r\\n' {lines} > {path}"


@pytest.mark.parametrize(
    ("setup", "command", "status"),
    [
        (LINKED_HOOK, "echo true >> .git/hooks/pre-commit", "pending"),
        (LINKED_HOOK, "git mv tools/x y", "pending"),
        (LINKED_HOOK, "touch tools/x; echo b >> a.txt", "committed"),
        ("ln tools/x .git/hooks/pre-commit", "echo true >> tools/x", "pending"),
        ("git config core.hooksPath h", "mkdir h; echo true > h/commit-msg", "pending"),
        ("git config core.hooksPath h", "ln -s tools h", "pending"),
        ("rm -r .git/hooks; ln -s ../tools .git/hooks", "cp tools/x tools/pre-push", "pending"),
        (INCLUDED, "git config -f tools/x core.pager evil", "pending"),
        (INCLUDED, "git config -f tools/x user.name Someone", "committed"),
        ("git config include.path ../later", "git config -f later core.editor evil", "pending"),
        (NESTED + "git -C in config core.hooksPath h", "mkdir in/h; touch in/h/update", "pending"),
        (
            "git worktree add -q wt; git config filter.f.clean tools/x",
            "echo true >> wt/tools/x",
            "pending",
        ),
        (OWN_SETTINGS, "git worktree add -q wt", "committed"),
        (OWN_SETTINGS + "; echo >> .claude/settings.json", "git worktree add -q wt", "committed"),
        (OWN_SETTINGS, "git worktree add -q wt; echo 1 > wt/.claude/settings.json", "pending"),
        (OWN_SETTINGS + "; git worktree add -q wt", "git worktree remove wt", "committed"),
        (OWN_SETTINGS + "; git worktree add -q wt", "rm wt/.claude/settings.json", "pending"),
        ("", skill(SKILL), "pending"),
        ("", skill(".claude/agents/team/a.md", '"mcpServers" : []'), "pending"),
        ("", skill("a") + "; iconv -t utf-16 a > SKILL.md", "pending"),
        ("", skill(SKILL, "description: on git hooks: all", "hooks: a word"), "committed"),
        ("", skill("docs/a.md"), "committed"),
        (TOOL, skill("node_modules/t/SKILL.md"), "committed"),
        (skill(SKILL), f"echo More. >> {SKILL}", "committed"),
        (skill(SKILL), f"sed -i s/{{}}/[]/ {SKILL}", "pending"),
        (skill(SKILL) + "; git add -A; git commit -qm own", "git worktree add -q wt", "committed"),
        ("", "git config pager.fetch evil", "pending"),
        ("", "echo ../tools > .git/commondir", "pending"),
        ("", "git init -q --separate-git-dir elsewhere in", "pending"),
        ("git clone -q . in; ln -s ../../in/tools/x .git/hooks/update", "rm -rf in", "pending"),
        (HUSKY, "rm -r .husky/_; " + HUSKY, "committed"),
        (HUSKY, HUSKY.replace("true", "false"), "pending"),
        (
            TOOL + "; " + HOOK.format("'node node_modules/t/i.js'"),
            TOOL.replace("1", "2"),
            "committed",
        ),
    ],
)
def test_what_waits_for_a_person(project, setup, command, status):
    sh(project, setup)
    outcome = Workspace.open(project).execute(command)
    assert (outcome.status, outcome.exit_code) == (status, 0), outcome
    assert status == "committed" or re.search("git|agent's", outcome.reason)
    assert "could not be checked" not in outcome.reason


def test_a_worktree_may_install_the_hooks_that_the_main_checkout_has(project):
    sh(project, HUSKY + "; git worktree add -q ../linked")
    workspace = Workspace.open(project.with_name("linked"))
    assert workspace.execute(HUSKY.replace("true", "false")).status == "pending"
    assert workspace.execute(HUSKY).status == "committed"


@pytest.mark.parametrize("setup", ["git config filter.f.clean tools/x", "git lfs install"])
def test_a_filtered_file_is_unique_work_only_if_git_lacks_it(project, setup):
    name = "lfs" if "lfs" in setup else "f"
    if name == "lfs":
        need_program("git-lfs")
    sh(
        project,
        f"echo 'tr a-z A-Z' > tools/x; {setup}; echo '*.dat filter={name}' > .gitattributes",
    )
    sh(project, "echo one two > a.dat; echo three four > b.dat; git add -A; git commit -qm data")
    sh(project, "echo uncommitted words >> b.dat")
    workspace = Workspace.open(project)
    assert workspace.execute("rm a.dat").status == "committed"
    assert workspace.execute("rm b.dat").status == "pending"


@pytest.mark.parametrize(("remote", "status"), [("origin", "committed"), ("h:x.git", "pending")])
def test_a_branch_may_name_a_remote_but_not_a_url(workspace, remote, status):
    assert workspace.execute(f"git config branch.main.pushRemote {remote}").status == status
