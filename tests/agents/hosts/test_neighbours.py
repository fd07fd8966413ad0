"""Other hooks beside casel's, and `casel doctor` on the installed ones."""

import json
import shlex
import subprocess
import sys

import pytest

from casel.agents.hosts import NAMES, claude_hooks, diagnosis, hook_files
from casel.agents.hosts.claude import HOST
from support import CASEL, casel, casel_json, repository, sh

OTHER = {"type": "command", "command": "shorten hook"}
SKILL = "---\nname: tidy\nhooks:\n  PreToolUse:\n    - matcher: Bash\n---\nTidy up.\n"


def write(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))


def with_hook(hook=OTHER, event="PreToolUse", **group):
    return {"hooks": {event: [{**group, "hooks": [hook]}]}}


def found(root):
    hooks = hook_files.before_commands(HOST, str(root), str(root))
    return [hook.command for hook in hook_files.neighbours(hooks, ())]


def of_session(root, subagent=False):
    hooks = claude_hooks.of_session(HOST, [str(root)] * 3, "s1", subagent)
    return [hook.command for hook in hooks]


def test_nothing_is_allowed_beside_one_until_it_is_listed_as_harmless(claude, home):
    write(home / ".claude/settings.json", with_hook(matcher="Bash"))
    call = {"tool_name": "Bash", "tool_input": {"command": "touch made"}}
    first, second = (claude.reply("PreToolUse", **call) for _ in range(2))
    assert "shorten hook" in first["systemMessage"]
    assert list(second) == ["hookSpecificOutput"]
    assert "permissionDecision" not in second["hookSpecificOutput"]
    assert "hook run" in second["hookSpecificOutput"]["updatedInput"]["command"]
    assert "shorten hook" in casel(claude.root, "install", "claude").stderr
    (claude.root / "casel.toml").write_text('[hooks]\nharmless = ["shorten *"]\n')
    assert claude.before("Bash", command="touch made")["permissionDecision"] == "allow"


@pytest.mark.parametrize(
    ("settings", "counts"),
    [
        *((with_hook(matcher=one), True) for one in ("", "*", "Edit|Bash", "B.*", "(", "Monitor")),
        (with_hook(), True),
        (with_hook({"type": "http", "url": "shorten hook"}), True),
        (with_hook(matcher="Edit|Write"), False),
        (with_hook(event="PostToolUse"), False),
        (with_hook({**OTHER, "async": True}), False),
        (with_hook({"type": "prompt", "prompt": "Is it safe?"}), False),
        (with_hook({"command": "/elsewhere/casel hook claude || exit 2"}), False),
        ({"hooks": {"PreToolUse": [1, {"hooks": 2}]}}, False),
    ],
)
def test_which_hooks_could_rewrite_a_command(tmp_path, settings, counts):
    write(tmp_path / ".claude/settings.local.json", settings)
    assert found(tmp_path) == ["shorten hook"] * counts


@pytest.mark.parametrize("file", ["hooks/hooks.json", "named.json"])
def test_an_enabled_plugins_hooks_count(tmp_path, home, file):
    plugins = {"plugins": {"short@shop": [{"installPath": str(home / "short")}]}}
    write(home / ".claude/plugins/installed_plugins.json", plugins)
    write(home / "short/.claude-plugin/plugin.json", {"hooks": "./named.json"})
    write(home / "short" / file, with_hook())
    write(home / ".claude/settings.json", {"enabledPlugins": {"short@shop": True}})
    assert found(tmp_path) == ["shorten hook"]
    write(tmp_path / ".claude/settings.json", {"enabledPlugins": {"short@shop": False}})
    assert found(tmp_path) == []


@pytest.mark.parametrize(
    ("command", "counts"),
    [
        ("casel hook claude | shorten", True),
        ("casel hook claude; shorten || exit 2", True),
        ("casel hook claude\nshorten", True),
        ('case "$(pwd -P)/" in /a/*) shorten ;; esac', True),
        (hook_files.only_under("/other") + "shorten", True),
        (hook_files.only_under("/other") + "casel hook gemini || exit 2", False),
        ("'/R&D; (new)/casel' hook claude 2>> log || exit 2", False),
    ],
)
def test_a_hook_that_runs_more_than_casel_is_another(tmp_path, command, counts):
    write(tmp_path / ".claude/settings.json", with_hook({"command": command}))
    assert found(tmp_path) == [command] * counts


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig", "utf-16"])
def test_settings_count_however_they_were_saved(tmp_path, encoding):
    write(path := tmp_path / ".claude/settings.json", {})
    text = json.dumps({"note": "é" * 1_100_000, **with_hook()}, ensure_ascii=False)
    path.write_text(text, encoding)
    assert found(tmp_path) == ["shorten hook"]
    path.write_text(text[:-1] + ",}", encoding)
    assert found(tmp_path) == [str(path)]


def test_the_main_checkouts_local_hooks_count_in_a_worktree(tmp_path):
    main = repository(tmp_path / "main", {"a": ""})
    sh(main, "git worktree add -q ../linked")
    write(main / ".claude/settings.local.json", with_hook())
    assert found(tmp_path / "linked") == ["shorten hook"]


@pytest.mark.parametrize(
    ("name", "text", "counts"),
    [
        ("skills/tidy/SKILL.md", SKILL, (True, True)),
        ("commands/tidy.md", "\ufeff" + SKILL.replace("\n", "\r\n"), (True, True)),
        ("agents/tidy.md", SKILL, (False, True)),
        ("skills/tidy/SKILL.md", "---\nname: tidy\n---\nAbout PreToolUse.\n", (False, False)),
        ("skills/tidy/SKILL.md", f"An example:\n{SKILL}", (False, False)),
    ],
)
def test_a_hook_in_front_matter_counts(tmp_path, name, text, counts):
    (path := tmp_path / "[app]/.claude" / name).parent.mkdir(parents=True)
    path.write_text(text)
    seen = [of_session(tmp_path / "[app]/sub", subagent) for subagent in (False, True)]
    assert seen == [[str(path)] * one for one in counts]


def test_the_warning_says_how_to_list_a_skill(claude, home):
    (path := home / ".claude/skills/tidy/SKILL.md").parent.mkdir(parents=True)
    path.write_text(SKILL)
    reply = claude.reply("PreToolUse", tool_name="Bash", tool_input={"command": "touch made"})
    assert "permissionDecision" not in reply["hookSpecificOutput"]
    listed = reply["systemMessage"].partition(" list ")[2].partition(" in `harmless`")[0]
    (claude.root / "casel.toml").write_text(f"[hooks]\nharmless = [{listed}]\n")
    assert claude.before("Bash", command="touch made")["permissionDecision"] == "allow"


@pytest.mark.parametrize(
    "flags",
    [
        ["--settings", json.dumps(with_hook())],
        ["--settings=short/hooks/hooks.json"],
        ["--plugin-dir", "short"],
        ["--agents", json.dumps({"tidy": with_hook()})],
    ],
)
def test_hooks_from_claudes_command_line_count(tmp_path, monkeypatch, flags):
    write(tmp_path / "short/hooks/hooks.json", with_hook())
    argv = [sys.executable, "-ISc", "import os; os.write(1, b'.'); os.read(0, 1)", *flags]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as claude:
        claude.stdout.read(1)
        monkeypatch.setenv("CLAUDE_PID", str(claude.pid))
        monkeypatch.setenv("CLAUDE_CODE_ENTRYPOINT", "sdk-py")
        monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s1")
        assert of_session(tmp_path) == ["shorten hook", "sdk-py"]
        monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "an outer one")
        assert of_session(tmp_path) == []


@pytest.mark.parametrize(
    "command",
    ["./casel hook claude", "'ROOT/casel' hook claude", "/bin/casel hook claude $(./casel)"],
)
def test_doctor_runs_no_code_that_came_with_a_clone(tmp_path, command):
    (tmp_path / "casel").write_text("#!/bin/sh\ntouch ran\n")
    (tmp_path / "casel").chmod(0o755)
    hook = {"command": command.replace("'ROOT/casel'", shlex.quote(f"{tmp_path}/casel"))}
    write(tmp_path / ".claude/settings.json", with_hook(hook))
    assert "was not tried" in diagnosis.diagnose(HOST, str(tmp_path), ()).failure
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_doctor_runs_each_installed_hook_and_leaves_no_trace(claude, home):
    root = claude.root
    (home / "casel").write_text("#!/bin/sh\n")
    (home / "casel").chmod(0o755)
    for name in NAMES:
        casel(root, "install", name)
    hooks = casel_json(root, "doctor")[1]["hooks"]
    seen = [(one["host"], one["failure"], one["last_called"]) for one in hooks]
    assert seen == [(name, "", None) for name in NAMES]
    assert casel(root, "log", "--json").stdout == ""

    claude.before("Bash", command="ls")
    for name, old, new in (
        (".codex/hooks.json", "/casel hook", "/gone/casel hook"),
        (".gemini/settings.json", CASEL, f"{home}/casel"),
        (".github/hooks/casel.json", "Bash|", ""),
    ):
        (root / name).write_text((root / name).read_text().replace(old, new))
    said = casel(root, "doctor").stdout
    assert "Claude Code called it at" in said
    assert "does NOT work: it exited with 2" in said
    assert "does NOT work: it did not rewrite" in said
    assert "does NOT work: no matcher" in said
