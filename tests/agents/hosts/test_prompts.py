"""The log by prompts, and undoing one."""

import copy
import json

import pytest

from checkouts import state
from support import casel, casel_json


def ask(host, turn, text):
    host.start_turn(turn)
    done = host.send("UserPromptSubmit", prompt=text)
    assert (done.returncode, done.stdout) == (0, "")  # any output would reach the model


def write(host, name):
    def change():
        (host.root / name).parent.mkdir(exist_ok=True)
        (host.root / name).write_text("by a file tool\n")

    if host.name == "claude":
        host.edit("Write", change, file_path=str(host.root / name))
    else:
        host.edit("apply_patch", change, command=f"*** Add File: {name}\n")


def test_two_sessions_at_once(claude, codex):
    root, before = claude.root, state(claude.root)
    ask(claude, "t1", "Add a \x1b[2Jparser")
    ask(codex, "t1", "Write the docs")
    write(claude, "parser/a.py"), write(codex, "docs.md")
    claude.shell("touch lexer.py")
    ask(codex, "t2", "What does it do?")

    shown = [line.split(None, 2)[2] for line in casel(root, "log").stdout.splitlines()]
    parser, docs = shown[0].split()[0], shown[1].split()[0]
    assert "Add a \\x1b[2Jparser" in shown[0]
    headings = [line.split()[0] for line in shown if " prompt " in line]
    assert headings[:5] == [parser, docs, parser, docs, parser]
    events = map(json.loads, casel(root, "log", "--json").stdout.splitlines())
    assert [e["prompt"] for e in events if e["kind"] == "action"] == [parser, docs, parser]
    changes = casel_json(root, "status", "--last-prompt")[1]["changes"]
    assert [change["path"] for change in changes] == ["lexer.py", "parser/a.py"]

    assert "Add a" in casel(root, "undo", "--last-prompt").stdout
    assert state(root).keys() - before.keys() == {"docs.md"}
    assert casel(root, "redo", parser[:6]).returncode == 0
    assert casel(root, "undo", "--to", parser[:6]).returncode == 0
    assert state(root) == before


def test_hooks_without_the_event_and_hosts_without_ids(claude):
    write(claude, "old-hooks")
    plain = copy.copy(claude)
    plain.fields = {**claude.fields, "session_id": "s2", "prompt_id": None}
    for text in ("first", "second"):  # with no stop between them
        assert plain.reply("UserPromptSubmit", prompt=text) == {}
        write(plain, text)
    log = casel(claude.root, "log").stdout.splitlines()
    assert "casel install claude" in log[0]
    assert [line.split()[-1] for line in log[2::2]] == ["first", "second"]
    assert casel_json(claude.root, "undo")[1]["changes"] == [{"path": "second", "kind": "deleted"}]


def test_a_failure_never_blocks_a_prompt(claude):
    done = claude.send("UserPromptSubmit", prompt=["no", "text"])
    assert (done.returncode, done.stdout) == (1, "")


@pytest.mark.slow
def test_an_mcp_client_sees_the_diff_but_nothing_hidden(claude):
    import anyio
    from mcp import Client

    from casel.agents.hosts.mcp_server import build

    (claude.root / "casel.toml").write_text('[sandbox]\nhide = ["private"]\n')
    write(claude, "private/key"), write(claude, "public")

    async def ask_server():
        async with Client(build(str(claude.root))) as client:
            return [await client.call_tool(tool, {}) for tool in ("status", "diff")]

    status, diff = anyio.run(ask_server)
    assert status.structured_content["changes"] == [{"path": "public", "kind": "created"}]
    assert "+++ b/public" in diff.content[0].text and "private" not in diff.content[0].text
