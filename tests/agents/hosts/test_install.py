import json
import random
import subprocess

import pytest

from casel.agents.hosts import install
from casel.agents.hosts.hook import host_named
from casel.agents.hosts.json_text import without_comments
from support import casel, repository, sh

FILES = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "copilot": ".github/hooks/casel.json",
}
THEIRS = {
    "permissions": {"deny": ["Bash(rm é*)"]},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "notify casel hook claude"}]}]},
}


def saved(project, content, host="claude"):
    path = project / FILES[host]
    path.parent.mkdir()
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("host", FILES)
def test_install_twice_then_remove_leaves_no_trace(project, host):
    before = sorted(project.iterdir())
    assert f"hook {host}" in casel(project / "sub", "install", host).stdout
    installed = (project / FILES[host]).read_bytes()
    again = casel(project, "install", host)
    assert (again.returncode, again.stdout) == (0, "")
    assert (project / FILES[host]).read_bytes() == installed
    assert casel(project, "install", host, "--remove").returncode == 0
    assert sorted(project.iterdir()) == before


@pytest.mark.parametrize(("bom", "indent", "end"), [("", 2, "\n"), ("\ufeff", "\t", "\r\n")])
def test_the_users_settings_survive(project, bom, indent, end):
    text = bom + json.dumps(THEIRS, indent=indent, ensure_ascii=False) + "\n"
    path = saved(project, content := text.replace("\n", end).encode())
    path.chmod(0o600)
    casel(project, "install", "claude")
    merged = json.loads(path.read_bytes())
    assert merged["permissions"] == THEIRS["permissions"]
    assert merged["hooks"]["Stop"][0] == THEIRS["hooks"]["Stop"][0]
    assert len(merged["hooks"]["Stop"]) == 2
    casel(project, "install", "claude", "--remove")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (content, 0o600)


@pytest.mark.parametrize("content", [b"", b"\r\n", b'\xef\xbb\xbf{"model": "x"}'])
def test_a_file_as_editors_save_it_is_read(project, content):
    path = saved(project, content)
    assert casel(project, "install", "claude").returncode == 0
    assert "PreToolUse" in json.loads(path.read_bytes())["hooks"]


@pytest.mark.parametrize(
    "content",
    [
        b"{,}",
        b"[]",
        b'{"hooks": []}',
        b'{"hooks": {"Stop": [1]}}',
        b"\xff",
        pytest.param(b"[" * 100_000, id="deep"),
    ],
)
def test_a_broken_file_is_left_alone(project, content):
    path = saved(project, content, "codex")
    done = casel(project, "install", "codex")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == content


def test_a_bom_that_would_make_codex_skip_the_hooks_is_taken_out(project):
    casel(project, "install", "codex")
    path = project / FILES["codex"]
    path.write_bytes(b"\xef\xbb\xbf" + (installed := path.read_bytes()))
    assert "installed" in casel(project, "install", "codex").stderr
    assert path.read_bytes() == installed


def test_local_hooks_take_the_place_of_the_shared_ones(project):
    casel(project, "install", "claude")
    casel(project, "install", "claude", "--local")
    [path] = (project / ".claude").iterdir()
    assert path.name == "settings.local.json"
    casel(project, "install", "claude", "--remove")
    assert not path.parent.exists()


def test_a_file_of_hooks_that_git_would_commit_is_named(project):
    said = casel(project, "install", "claude", "--local").stderr
    assert "keep .claude/settings.local.json out of your commits" in said
    (project / ".git/info/exclude").write_text(".codex/\n")
    assert "commits" not in casel(project, "install", "codex").stderr


def test_settings_that_defeat_the_hooks_are_named(project, home):
    saved(home, b'{"disableAllHooks": true, "sandbox": {"enabled": true}}')
    saved(project, b'{"sandbox": {"enabled": false}}')
    said = casel(project, "install", "claude").stderr
    assert "sets disableAllHooks" in said
    assert "sandbox.enabled" not in said


def test_a_casel_that_moved_is_replaced(project):
    old = {"type": "command", "command": "'/old place/casel' hook claude || exit 2"}
    path = saved(project, json.dumps({"hooks": {"PreToolUse": [{"hooks": [old]}]}}).encode())
    casel(project, "install", "claude")
    assert "old place" not in path.read_text()
    assert len(json.loads(path.read_text())["hooks"]["PreToolUse"]) == 1


def test_a_linked_file_stays_a_link(project, home):
    (home / "settings.json").write_text("{}")
    sh(project, f"mkdir .claude; ln -s {home}/settings.json .claude/")
    casel(project, "install", "claude")
    assert "hook claude" in (home / "settings.json").read_text()
    casel(project, "install", "claude", "--remove")
    assert (project / FILES["claude"]).is_symlink()
    assert (home / "settings.json").read_text() == "{}"


def test_a_dry_run_only_shows(project):
    assert "prefix_rule" in casel(project, "install", "codex", "--dry-run").stdout
    assert not (project / ".codex").exists()


def test_a_missing_casel_blocks_the_tool(project):
    casel(project, "install", "claude")
    [group] = json.loads((project / FILES["claude"]).read_text())["hooks"]["PreToolUse"]
    command = "/gone" + group["hooks"][0]["command"]
    assert subprocess.run(["sh", "-c", command], capture_output=True).returncode == 2


def test_an_agent_cannot_remove_it(project, monkeypatch):
    casel(project, "install", "claude")
    monkeypatch.setenv("CASEL_AGENT", "1")
    assert casel(project, "install", "claude", "--remove").returncode == 77
    assert (project / FILES["claude"]).exists()


def change(root, host, program):
    for edit in install.plan(str(root), host_named(host), program):
        install.apply(edit)


def by_hand(value, rng, comments):
    """JSON with spaces, line ends and escapes wherever they may be."""

    def gap():
        return rng.choice(["", " ", "\n", "\n\t", "\r\n    ", *comments])

    if isinstance(value, dict):
        parts = [f"{json.dumps(k)}{gap()}:{by_hand(v, rng, comments)}" for k, v in value.items()]
        return f"{gap()}{{{gap()}{f',{gap()}'.join(parts)}}}{gap()}"
    if isinstance(value, list):
        return f"{gap()}[{gap()}{','.join(by_hand(v, rng, comments) for v in value)}]{gap()}"
    return gap() + json.dumps(value, ensure_ascii=rng.random() < 0.5) + gap()


@pytest.mark.parametrize("host", ["claude", "gemini"])
def test_a_hand_formatted_file_is_left_as_it_was(tmp_path, host):
    rng, path = random.Random(1), saved(tmp_path, b"", host)
    (tmp_path / ".git").mkdir()
    comments = [' // a "note", }\n', " /* [ */ "] if host == "gemini" else []
    theirs = {"matcher": "é", "hooks": [{"command": 'curl http://x/* "]},', "timeout": 1e2}]}
    for _ in range(150):
        events = rng.sample([*host_named(host).events, "Other"], rng.randrange(4))
        hooks = {event: [theirs] * rng.randrange(3) for event in events}
        keys = rng.sample([("hooks", hooks), ("a", {"hooks": {}}), ("b", [])], rng.randrange(4))
        path.write_bytes(content := by_hand(dict(keys), rng, comments).encode())
        for program in ("/old/casel", "/new/casel"):
            change(tmp_path, host, [program])
        merged = json.loads(without_comments(path.read_text()))["hooks"]
        for event in host_named(host).events:
            assert merged[event][:-1] == dict(keys).get("hooks", {}).get(event, [])
            assert merged[event][-1]["hooks"][0]["command"].startswith("/new/casel hook")
        change(tmp_path, host, None)
        assert path.read_bytes() == content


@pytest.mark.parametrize("content", [b"", b"\r\n", b" \n\n", b"\xef\xbb\xbf"])
def test_a_blank_file_is_left_as_it_was(tmp_path, content):
    path = saved(tmp_path, content)
    (tmp_path / ".git").mkdir()
    change(tmp_path, "claude", ["/bin/casel"])
    assert json.loads(path.read_bytes())["hooks"]
    change(tmp_path, "claude", None)
    assert path.read_bytes() == content


def test_what_the_user_adds_later_stays_with_its_comments(tmp_path):
    (tmp_path / ".git").mkdir()
    change(tmp_path, "gemini", ["/bin/casel"])
    path = tmp_path / FILES["gemini"]
    later = ', // mine\n  "model": {"name": "x"}\n}\n'
    path.write_text(path.read_text().removesuffix("\n}\n") + later)
    change(tmp_path, "gemini", None)
    assert path.read_text() == '{\n  // mine\n  "model": {"name": "x"}\n}\n'


def test_geminis_local_hooks_are_the_users_and_act_only_in_this_project(project, home):
    other = repository(home / "other", {"a": ""})
    for root in (project, other):
        assert "subfolder" not in casel(root, "install", "gemini", "--local").stderr
    casel(other, "install", "gemini", "--remove")
    [group] = json.loads((home / FILES["gemini"]).read_text())["hooks"]["BeforeTool"]
    argv = ["sh", "-c", group["hooks"][0]["command"]]
    statuses = [
        subprocess.run(argv, cwd=folder, input=b"no event", capture_output=True).returncode
        for folder in (project / "sub", other)
    ]
    assert statuses == [2, 0]
    assert "subfolder" in casel(project, "install", "gemini").stderr
    assert not (home / ".gemini").exists()
