"""git behaves in a sandbox as the user set it up, but has none of the user's secrets."""

import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from backends import on
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository
from support import need_program, sh

BOTH = on("overlay", "docker")
COMMIT = "git commit -q --allow-empty -m next"


@BOTH
def test_includes_are_followed_and_lose_their_tokens(run, root, put, home):
    put(".dotfiles/git/main", "[user]\nname = Dev\n[include]\npath = .config/job/git\n")
    put(".config/job/git", '[includeIf "gitdir:**/app/"]\npath = ../../.more\n')
    put(".more", "[user]\nemail = job@example.com\n[github]\ntoken = made-up\n")
    sh(home, "ln -sf .dotfiles/git/main .gitconfig")
    outcome = run(f"{COMMIT}; git config --list; cat ~/.more")
    assert sh(root, "git log -1 --format=%ae") == "job@example.com\n"
    assert "made-up" not in outcome.stdout and 'readable = ["~/.more"]' in outcome.notes[0]
    assert "made-up" in run("cat ~/.more", 'readable = ["~/.more"]').stdout


@BOTH
def test_a_linked_global_hook_still_stops_a_commit(run, put, home):
    put(".dotfiles/check", "#!/bin/sh\necho stopped >&2; exit 1\n")
    sh(home, "mkdir .hooks; ln -s ~/.dotfiles/check .hooks/pre-commit")
    sh(home, "git config --global core.hooksPath '~/.hooks'")
    outcome = run(COMMIT)
    assert (outcome.exit_code, outcome.stderr) == (1, "stopped\n")


@BOTH
def test_a_global_ignore_file_and_an_alias_script_work(run, root, put, home):
    put(".private/ignore", "*.scratch\n")
    put(".private/hello", "#!/bin/sh\necho hello\n")
    sh(home, "git config --global core.excludesFile '~/.private/ignore'")
    sh(home, "git config --global alias.hello '!~/.private/hello'")
    (root / "x.scratch").touch()
    outcome = run("git status --short; git hello")
    assert (outcome.stdout, outcome.notes) == ("hello\n", ())


@BOTH
def test_settings_in_variables_arrive_without_their_tokens(run, monkeypatch):
    given = {"user.name": "O'Dev", "http.extraHeader": "Authorization: Basic made-up"}
    monkeypatch.setenv("GIT_CONFIG_COUNT", "2")
    for n, (key, value) in enumerate(given.items()):
        monkeypatch.setenv(f"GIT_CONFIG_KEY_{n}", key)
        monkeypatch.setenv(f"GIT_CONFIG_VALUE_{n}", value)
    seen = run("git config user.name; git config --list; env").stdout
    assert seen.startswith("O'Dev\n") and "made-up" not in seen


@BOTH
def test_a_global_setting_is_applied_or_named(run, root, home):
    (root / "setup.sh").write_text("git config --global user.email new@example.com\n")
    assert "~/.gitconfig" in run("sh setup.sh 2>&1 | tail -1").notes[0]
    assert "new@" not in (home / ".gitconfig").read_text()


@BOTH
def test_a_commit_is_signed_or_fails_and_says_how(run, root, home, backend):
    need_program("ssh-keygen")
    sh(
        home,
        """mkdir .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/key
        git config --global gpg.format ssh; git config --global commit.gpgSign true
        git config --global user.signingKey '~/.ssh/key'""",
    )
    for command in (f"{COMMIT} 2>&1 | tail -1", f"{COMMIT} 2> /dev/null"):
        assert 'readable = ["~/.ssh/key"]' in run(command).notes[0]
    if backend.kind != "docker":  # the image has no ssh-keygen
        assert run(COMMIT, 'readable = ["~/.ssh/key"]').exit_code == 0
        assert "gpgsig" in sh(root, "git cat-file commit HEAD")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a checkout away")
def test_a_checkout_of_another_user_needs_safe_directory(root, monkeypatch):
    subprocess.run(["chown", "-R", "1234", root], check=True)
    with pytest.raises(UsageError, match=r"safe\.directory"):
        Repository(root).index.paths()
    for name, value in {"COUNT": "1", "KEY_0": "safe.directory", "VALUE_0": str(root)}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    assert Repository(root).index.paths() == {"a.txt"}
    assert Workspace.open(root).execute("git ls-files").stdout == "a.txt\n"


@on("overlay", "worktree", "docker")
@pytest.mark.parametrize(
    "command",
    [
        "touch new",
        "git remote rename origin upstream; git config a.b c",
        "git config --unset http.extraHeader",
        "cp -r .git copy",
    ],
)
def test_the_repositorys_tokens_are_withheld_and_what_is_applied_has_them(run, root, command):
    sh(root, "git remote add origin https://me:made-up@example.com/a.git")
    sh(root, "git config http.extraHeader 'Authorization: Basic made-up'; cp -a . ../plain")
    sh(root.parent / "plain", command)
    outcome = run(f"git remote -v; cat .git/config; {command}", confirm=lambda *_: True)
    assert "example.com/a.git" in outcome.stdout and "made-up" not in outcome.stdout
    assert 'readable = [".git/config"]' in outcome.notes[0]
    look = "cat .git/config copy/config 2>&1 || true"
    assert sh(root, look) == sh(root.parent / "plain", look)


@on("overlay")
def test_a_fetch_gets_the_token_that_it_needs(run, root, home):
    logins = []

    class Remote(BaseHTTPRequestHandler):
        def do_GET(self):
            logins.append((self.headers["X-Global-Token"], self.headers["Authorization"]))
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Remote) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        sh(root, f"git remote add origin http://127.0.0.1:{server.server_port}/a.git")
        sh(root, "git config http.extraHeader 'Authorization: Basic own'")
        sh(root, "git config --global http.extraHeader 'X-Global-Token: global'")
        assert run("git fetch").confined
        server.shutdown()
    assert logins[0] == ("global", "Basic own")


@on("overlay")
@pytest.mark.skipif(os.geteuid() == 0, reason="root enters any folder")
def test_settings_in_a_folder_that_cannot_be_entered_are_passed_over(run, home):
    (home / ".config").mkdir(0)  # as when `sudo` made it
    assert run("touch new && git add new").status == "committed"
