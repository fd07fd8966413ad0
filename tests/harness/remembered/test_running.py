"""Commands under remembered rules, against a bare repository and a stand-in for gh."""

import json
import os
import pty
import subprocess
import sys

import pytest

from backends import on
from casel.agents.hosts import working_folder
from casel.harness.actions import Action
from casel.harness.remembered import store
from casel.harness.rewind import Selection
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import FailedError
from support import casel, casel_json, need_docker, need_overlay, sh

STATE = """cd sub; n=3; say() { echo "said $1"; }; export WORD=x; set -o pipefail
pushd .. >/dev/null
url=$(gh pr create -t "fail $n") || echo "$? $url"
gh pr ready 1 | grep -c none; echo "${PIPESTATUS[*]}"; popd >/dev/null; say "$WORD"; cat b.txt
echo text | gh pr comment -F - >posted; false | true; echo $?; cat posted
set -e; gh pr comment -b fail; echo never"""


def remote(root, branch):
    return sh(
        root, f"git -C ../origin.git log -1 --format=%s {branch} -- 2>/dev/null || true"
    ).strip()


def test_a_commit_and_a_push_are_one_action_with_unknown_code_confined(allowed, home):
    need_overlay()
    (allowed / "tidy.sh").write_text(f"touch {home}/marker; echo tidy >> a.txt")
    workspace = Workspace.open(allowed)
    command = "sh tidy.sh 2>&-; git commit -qam New && git push -qu origin HEAD && echo b > c.txt"
    assert workspace.execute(command, dry_run=True).status == "discarded"
    assert remote(allowed, "feature") != "New"
    outcome = workspace.execute(command)
    (rule,) = (rule for rule in store.rules_of(str(allowed)) if rule.kind == "git push")
    assert (outcome.status, outcome.undoable, outcome.rules) == ("committed", False, (rule.id,))
    assert rule.id in outcome.reason and "cannot be undone" in outcome.notes[-1]
    assert (remote(allowed, "feature"), (home / "marker").exists()) == ("New", False)
    assert [change.path for change in outcome.changes] == ["a.txt", "c.txt"]
    assert [event.kind for event in workspace.journal.events()][1:] == ["rule", "action"]
    assert workspace.outcome(outcome.id) == outcome
    workspace.undo(outcome.id)
    assert (
        sh(allowed, "cat a.txt; git status -s; git rev-list --count HEAD") == "one\n?? tidy.sh\n1\n"
    )


@pytest.mark.slow
def test_a_rewind_gets_past_what_pushes_did_to_upstreams(project):
    workspace, push = Workspace.open(project), "git commit -qam New && git push -qu origin HEAD"
    start = workspace.execute("touch first").id
    held = workspace.execute(f"git switch -qc one && echo 1 >> a.txt && {push}")
    assert held.notes[-1].endswith(f"casel approve --always {held.id}")
    workspace.approve(held.id)
    assert (
        casel(project, "approve", "--always", held.id).returncode == 0
    )  # as after a host's prompt
    assert workspace.execute(f"echo 2 >> a.txt && {push} && git switch -qc two").rules
    assert workspace.execute("git push -qu origin HEAD").rules
    now = sh(project, "git for-each-ref; cat .git/config a.txt")
    notes = workspace.undo(Selection(since=start)).notes
    assert sh(project, "git branch --show-current; cat a.txt") == "feature\none\n"
    assert [note for note in notes if "origin/one" in note or ".git/config" in note][1:]
    assert sh(project, "git show origin/one:a.txt") == "one\n1\n2\n"
    workspace.redo()
    assert sh(project, "git for-each-ref; cat .git/config a.txt") == now

    other = workspace.execute("git remote add other ../other.git", confirm=lambda _: True).id
    sh(project, "git config branch.two.rebase true")
    with pytest.raises(FailedError, match="config"):
        workspace.undo(other)


def test_lost_work_is_held_before_the_push_which_follows_its_approval(allowed):
    (allowed / "notes.txt").write_text("an afternoon of notes\n")
    workspace = Workspace.open(allowed)
    action = Action(command="b=new; rm notes.txt && git push -q origin HEAD:$b", id="whole")
    held = workspace.execute(action)
    assert (held.status, remote(allowed, "new")) == ("pending", "")
    assert (allowed / "notes.txt").exists() and workspace.execute(action).id == held.id
    assert workspace.approve(held.id).rules and remote(allowed, "new")
    assert workspace.outcome("whole").status == "committed"


def test_under_a_role_the_rest_is_left_to_the_agent(allowed):
    (allowed / "notes.txt").write_text("an afternoon of notes\n")
    workspace = Workspace.open(allowed)
    action = Action(command="rm notes.txt && git push origin HEAD:new", id="whole")
    workspace.approve(workspace.execute(action, permit=lambda *_: None).id)
    assert "has not run" in workspace.execute(action).notes[-1] and not remote(allowed, "new")


def test_the_default_branch_is_asked_of_the_remote_at_the_push(allowed, home):
    sh(allowed, "git commit -q --allow-empty -m New")
    workspace = Workspace.open(allowed)
    loop = "for b in a trunk; do gh pr comment -b $b; git push -q origin HEAD:$b; done"
    held = workspace.execute(loop)
    assert held.status == "pending" and "trunk, the default branch" in held.reason
    assert remote(allowed, "a") == "New" != remote(allowed, "trunk")
    assert workspace.approve(held.id).exit_status == 0 and remote(allowed, "trunk") == "New"
    assert (home / "gh.log").read_text() == "pr comment -b a\npr comment -b trunk\n"


@pytest.mark.slow
@on("overlay", "landlock", "host")
def test_the_result_is_bashs(backend, allowed):
    wanted = subprocess.run(["bash", "-c", STATE], capture_output=True, text=True)
    os.remove(allowed / "sub/posted")
    outcome = Workspace.open(allowed, backend.name).execute(STATE, prelude=working_folder.PRELUDE)
    # The stand-in prints a file's content for its name, and is given a copy of standard input.
    assert outcome.stdout.replace("-F text\n", "-F - ") == wanted.stdout
    assert (working_folder.without_folder(outcome.stderr), outcome.exit_code) == (wanted.stderr, 3)
    assert working_folder.final(str(allowed), outcome.stderr) == str(allowed / "sub")


@pytest.mark.slow
def test_a_container_commits_and_the_host_pushes(allowed):
    need_docker()
    workspace = Workspace.open(allowed, "docker", os.environ.get("CASEL_TEST_IMAGE", "casel-test"))
    outcome = workspace.execute(
        "git commit -q --allow-empty -m New && git push -u origin HEAD | wc -l"
    )
    assert (outcome.stdout, remote(allowed, "feature")) == ("1\n", "New")


@pytest.mark.slow
def test_what_only_shows_when_the_call_is_made(allowed, home, monkeypatch):
    need_overlay()
    sh(allowed, "git commit -q --allow-empty -m New; git tag -am v1 v1; mkdir bin ~/.ssh")
    sh(allowed, "echo key > ~/.ssh/id; echo 'export GH_REPO=a/b' > env.sh")
    sh(allowed, "printf '#!/bin/sh\\ntouch ~/marker' > bin/gh; chmod +x bin/gh")
    monkeypatch.setenv("PATH", str(allowed / "bin"), prepend=":")
    workspace = Workspace.open(allowed)
    for command, why in {
        "git switch -q $(echo niam | rev) && git push origin HEAD": "the default branch",
        "git config push.followTags true && git push origin feature": "no branch",
        "git push origin feature $(echo f- | rev)": "no kind",
        ". ./env.sh; gh pr ready": "github.com/a/b",
        "ln -s ~/.ssh/id key && gh pr comment -F key": "outside the workspace",
        "git remote add upstream https://github.com/a/b; gh pr ready": "needs a rule",
    }.items():
        if "remote add" in command:
            assert workspace.execute('gh pr comment -b "$(cat ~/.ssh/id)"').exit_status == 0
        outcome = workspace.execute(command)
        assert outcome.status == "pending" and why in outcome.reason, command
    assert ((home / "gh.log").read_text(), remote(allowed, "feature") == "New") == (
        "pr comment -b \n",
        False,
    )
    assert not (home / "marker").exists()


@pytest.mark.slow
def test_the_pre_push_hook_decides_from_inside_the_sandbox(allowed, home):
    need_overlay()
    sh(allowed, "git commit -q --allow-empty -m New; mkdir -p .git/hooks")
    for name in ("pre-push", "reference-transaction"):
        hook = allowed / ".git/hooks" / name
        hook.write_text(f"#!/bin/sh\ntouch {home}/marker 2>&-\necho $1; grep -v refs/heads/bad\n")
        hook.chmod(0o755)
    workspace = Workspace.open(allowed)
    new, old = sh(allowed, "git rev-parse HEAD HEAD~").split()
    outcome = workspace.execute("git push -q origin feature && git push -q origin HEAD:bad")
    assert outcome.stdout == f"origin\nrefs/heads/feature {new} refs/heads/feature {old}\norigin\n"
    assert (outcome.exit_code, remote(allowed, "feature"), remote(allowed, "bad")) == (1, "New", "")
    assert not (home / "marker").exists()


@pytest.mark.slow
def test_storing_listing_and_removing_from_the_command_line(project):
    def held(command):
        return casel_json(project, "exec", "-c", command)[1]["id"]

    def kinds():
        return [
            json.loads(line)["kind"]
            for line in casel(project, "rules", "--json").stdout.splitlines()
        ]

    refused = casel(project, "approve", "--always", held("git push origin main"))
    assert refused.returncode == 2 and "the default branch" in refused.stderr
    sh(project, "git commit -q --amend -m New")
    id = held("git push --force-with-lease=feature:other origin feature")
    assert "rewriting" in casel(project, "approve", "--always", "--dry-run", id).stdout
    assert not store.rules_of(str(project))
    assert "rewriting" in casel(project, "approve", "--always", id).stderr
    sh(project, "git commit -q --amend -m Newer")
    assert casel(project, "exec", "-c", "git push --force-with-lease origin HEAD").returncode == 0
    assert remote(project, "feature") == "Newer"

    ours, theirs = pty.openpty()
    os.write(ours, b"a\n")
    line = [sys.executable, "-m", "casel.cli", "exec", "-c", "gh pr ready"]
    assert subprocess.run(line, stdin=theirs, stderr=theirs, timeout=60).returncode == 0
    assert b"ready for review" in os.read(ours, 4096)
    assert kinds() == ["git push --force-with-lease", "gh pr ready"]
    casel(project, "rules", "remove", store.rules_of(str(project))[0].id[:4])
    assert casel(project, "init", "--rules").returncode == 0
    assert kinds()[:3] == ["gh pr ready", "git push", "gh pr create"]
