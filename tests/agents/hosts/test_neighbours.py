"""Other hooks beside casel's, and `casel doctor` on the installed ones."""

import json

import pytest

from casel.agents.hosts import NAMES, hook_files
from casel.agents.hosts.claude import HOST
from support import casel, casel_json

OTHER = {"type": "command", "command": "shorten hook"}


def write(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))


def with_hook(hook=OTHER, event="PreToolUse", **group):
    return {"hooks": {event: [{**group, "hooks": [hook]}]}}


def found(root):
    return [hook.command for hook in hook_files.neighbours(HOST, str(root), str(root), ())]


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


@pytest.mark.slow
def test_doctor_runs_each_installed_hook_and_leaves_no_trace(claude):
    root = claude.root
    for name in NAMES:
        casel(root, "install", name)
    hooks = casel_json(root, "doctor")[1]["hooks"]
    seen = [(one["host"], one["failure"], one["last_called"]) for one in hooks]
    assert seen == [(name, "", None) for name in NAMES]
    assert casel(root, "log", "--json").stdout == ""

    claude.before("Bash", command="ls")
    for name, old, new in (
        (".codex/hooks.json", "/casel hook", "/gone/casel hook"),
        (".gemini/settings.json", " || exit 2", " > /dev/null"),
        (".github/hooks/casel.json", "Bash|", ""),
    ):
        (root / name).write_text((root / name).read_text().replace(old, new))
    said = casel(root, "doctor").stdout
    assert "Claude Code called it at" in said
    assert "does NOT work: it exited with 2" in said
    assert "does NOT work: it did not rewrite" in said
    assert "does NOT work: no matcher" in said
