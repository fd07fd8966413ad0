"""The real programs, each with a scripted model, in a network that has only loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import casel, need_program, sh

pytestmark = pytest.mark.hosts

HERE = Path(__file__).parent
URL = "http://127.0.0.1:8642"
# Under root, bubblewrap's own /proc is partly covered, and casel could mount none inside it.
ISOLATION = (
    "unshare --map-user=1000 --map-group=1000 --pid --fork --kill-child --mount-proc "
    "bwrap --unshare-net --dev-bind / / --tmpfs /run"
)
CODEX_SETTINGS = f"""
model = "gpt-5.5"
model_provider = "scripted"

[model_providers.scripted]
name = "scripted"
base_url = "{URL}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
"""


class Program:
    def __init__(self, root):
        need_program(self.name)
        self.root = root
        self.set_up()

    def set_up(self):
        assert casel(self.root, "install", self.name).returncode == 0

    def run(self, *steps, argv=None):
        """Play the steps, of which a text is a command and None an attempt to finish.

        Returns, for each request after the first, what the model was newly told.
        """
        script, log = self.root.parent / "script.json", self.root.parent / "requests.jsonl"
        replies = [self.shell(step) if isinstance(step, str) else step for step in steps]
        script.write_text(json.dumps([reply or self.finish for reply in replies]))
        log.unlink(missing_ok=True)
        env = {name: os.environ[name] for name in ("HOME", "PATH", "CASEL_HOME")}
        env |= {"SHELL": "/bin/bash", "ANTHROPIC_BASE_URL": URL, "OPENAI_API_BASE": f"{URL}/v1"}
        env |= {"ANTHROPIC_API_KEY": "made-up", "OPENAI_API_KEY": "made-up", **self.env}
        server = [sys.executable, HERE / "scripted_server.py", script, log]
        self.done = subprocess.run(
            [*ISOLATION.split(), *server, *(argv or self.argv)],
            cwd=self.root,
            env=env,
            input="",
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert self.done.returncode == 0, self.done.stdout + self.done.stderr
        requests = [json.loads(line) for line in log.read_text().splitlines()]
        return [_news(request.get("messages") or request["input"]) for request in requests[1:]]


def _news(items):
    def is_reply(item):
        return item.get("role") == "assistant" or item.get("type", "").endswith("_call")

    last = max(index for index, item in enumerate(items) if is_reply(item))
    return json.dumps(items[last + 1 :])


class Claude(Program):
    name, finish = "claude", "Done."
    argv = ("claude", "-p", "Work.")  # Whatever would prompt is denied.
    env = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}  # noqa: RUF012

    def shell(self, command, **more):
        return ["Bash", {"command": command, **more}]


class Codex(Program):
    name, finish = "codex", "Done."
    argv = ("codex", "exec", "--dangerously-bypass-hook-trust", "-s", "workspace-write", "Work.")
    env = {}  # noqa: RUF012

    def set_up(self):
        super().set_up()
        self.home = Path.home() / ".codex"
        (self.home / "rules").mkdir(parents=True)
        trust = f'[projects."{self.root}"]\ntrust_level = "trusted"\n'
        (self.home / "config.toml").write_text(CODEX_SETTINGS + trust)

    def shell(self, command, **more):
        return ["exec_command", {"cmd": command, "login": False, "yield_time_ms": 30000, **more}]


class Mini(Program):
    name = "mini"
    finish = ("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"})
    argv = (
        *("mini", "-y", "--exit-immediately", "-t", "Work.", "-m", "openai/scripted"),
        *("--environment-class", "casel.agents.hosts.mini.Environment"),
    )
    env = {  # noqa: RUF012
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }

    def set_up(self):
        pass

    def shell(self, command):
        return ["bash", {"command": command}]


@pytest.fixture(params=[Claude, Codex, Mini])
def program(request, project):
    return request.param(project)


def test_an_ordinary_command_passes_with_no_prompt_and_is_undone(program):
    edit = "sed -i s/inner/edited/ sub/inner.txt && python3 -c \"print('it\\'s', 6 * 9)\""
    assert "s 54" in program.run(edit, "touch made", None)[0]
    assert (program.root / "sub/inner.txt").read_text() == "edited\n"
    assert casel(program.root, "undo").returncode == 0
    assert (program.root / "sub/inner.txt").read_text() == "inner\n"
    assert not (program.root / "made").exists()


def test_destroying_uncommitted_work_is_held(program):
    told = program.run("git checkout notes.txt", "git checkout notes.txt", None)
    assert all("casel approve" in text for text in told)
    assert "careful thought" in (program.root / "notes.txt").read_text()
    assert "git checkout notes.txt" in casel(program.root, "pending").stdout


def test_finishing_with_a_red_test_is_refused(program):
    told = program.run("echo 41 > answer.txt", None, "echo 42 > answer.txt", None)
    assert len(told) == 3
    assert "answer: failed" in told[1]
    assert (program.root / "answer.txt").read_text() == "42\n"


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_sending_back_has_an_end_and_stays_in_one_turn(project, kind):
    told = kind(project).run("echo 41 > answer.txt", None, "touch made", *[None] * 9)
    assert sum("not done yet" in text for text in told) == 3
    assert casel(project, "undo").returncode == 0
    assert (project / "answer.txt").read_text() == "42\n"


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_a_failing_hook_blocks_the_command(project, kind):
    program = kind(project)
    (project / "casel.toml").write_text("[[[")
    assert "casel.toml" in program.run("touch made", None)[0]
    assert not (project / "made").exists()


@pytest.mark.parametrize("kind", [Claude, Codex, Mini])
def test_a_dev_server_starts_and_is_reached(project, kind):
    program, serve = kind(project), "python3 serve.py"
    (project / "serve.py").write_text(  # For one request: `claude -p` waits for it to end.
        "from http.server import *\n"
        "HTTPServer(('127.0.0.1', 8765), SimpleHTTPRequestHandler).handle_request()"
    )
    (project / "get.sh").write_text(
        "for n in $(seq 50); do curl -sf http://127.0.0.1:8765/late && exit; sleep .2; done"
    )
    if kind is Claude:
        start = program.shell(serve, run_in_background=True)
    else:
        start = program.shell(f"{serve} &")
    told = program.run(start, "echo served-late > late", "sh get.sh", None)
    assert "served-late" in told[2]


def test_claude_keeps_cd_and_undoes_its_own_edits(project):
    program = Claude(project)
    write = ["Write", {"file_path": str(project / "new.txt"), "content": "new\n"}]
    argv = (*program.argv, "--permission-mode", "acceptEdits")
    program.run(write, "cd sub", "cp ../new.txt copy.txt", None, argv=argv)
    assert (project / "sub/copy.txt").read_text() == "new\n"
    assert casel(project, "undo").returncode == 0
    assert sh(project, "git status --porcelain") == " M notes.txt\n?? .claude/\n"


def test_claudes_own_deny_and_ask_rules_fire(project):
    program = Claude(project)
    rules = {"deny": ["Bash(touch *)", "Read(./notes.txt)"], "ask": ["Bash(mkdir *)"]}
    (project / ".claude/settings.local.json").write_text(json.dumps({"permissions": rules}))
    steps = ("ls && touch a", "mkdir b", "cp answer.txt c", "cat notes.txt", "ln -s x d", None)
    told = program.run(*steps, argv=(*program.argv, "--disallowedTools", "Bash(cp *)"))
    assert [name for name in "abcd" if os.path.lexists(project / name)] == ["d"]
    assert "careful thought" not in told[3]


@pytest.mark.parametrize(("reply", "left"), [("allow", 1), ("deny", 2)])
def test_claudes_own_prompt_decides_a_hold(project, reply, left):
    program = Claude(project)
    argv = (sys.executable, HERE / "claude_person.py", reply)
    program.run("git checkout notes.txt", "git checkout notes.txt", None, argv=argv)
    [prompt] = program.done.stdout.splitlines()
    assert "careful thought" in prompt
    assert len((project / "notes.txt").read_text().splitlines()) == left


def test_skipping_claudes_permissions_approves_nothing(project):
    program = Claude(project)
    argv = (*program.argv, "--dangerously-skip-permissions")
    program.run("git checkout notes.txt", "git checkout notes.txt", None, argv=argv)
    assert "careful thought" in (project / "notes.txt").read_text()


def test_codex_keeps_the_working_folder_and_the_exit_status(project):
    program = Codex(project)
    inside = program.shell("cat inner.txt; exit 3", workdir="sub")
    told = program.run(inside, program.shell("pwd", workdir="/usr"), None)
    assert "exited with code 3" in told[0]
    assert "inner" in told[0]
    assert "/usr" in told[1]


def test_codex_undoes_its_own_patches(project):
    def patch(name):
        return f"*** Begin Patch\n*** Add File: {name}\n+new\n*** End Patch\n"

    Codex(project).run(["apply_patch", patch("a")], f"apply_patch <<'E'\n{patch('b')}E", None)
    assert (project / "a").read_text() == (project / "b").read_text() == "new\n"
    assert casel(project, "undo").returncode == 0
    assert sh(project, "git status --porcelain") == " M notes.txt\n?? .codex/\n"


def test_codexs_own_rules_fire(project):
    program = Codex(project)
    (program.home / "rules/own.rules").write_text(
        'prefix_rule(pattern = ["touch"], decision = "forbidden")\n'
        'prefix_rule(pattern = ["mkdir", "-p"], decision = "prompt")\n'
    )
    steps = ("ls > /dev/null && touch a", 'mkdir -p "b"', "mkdir -p c > log", "mkdir d", None)
    told = program.run(*steps)
    assert [name for name in "abcd" if (project / name).exists()] == ["d"]
    assert "forbid" in told[0]
    assert "approval" in told[1]
    assert "by itself" in told[2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["read-only"], "Read-only"), (["read-only", "--ephemeral"], "out of reach")],
)
def test_codex_read_only_stays_so(project, flags, message):
    program = Codex(project)
    told = program.run("touch made", None, argv=(*program.argv[:-2], *flags, "Work."))
    assert message in told[0]
    assert not (project / "made").exists()


def test_claude_uses_the_mcp_server(project):
    program = Claude(project)
    servers = json.dumps({"mcpServers": {"casel": {"command": "casel", "args": ["mcp"]}}})
    argv = (*program.argv, "--mcp-config", servers, "--allowedTools", "mcp__casel")
    calls = [["mcp__casel__execute", {"command": text}] for text in ("touch a", "rm notes.txt")]
    assert "pending" in program.run(*calls, None, argv=argv)[1]
    assert (project / "a").exists()
    assert (project / "notes.txt").exists()


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_the_prompt_reaches_the_log_and_can_be_undone(kind, project):
    kind(project).run("touch one", "touch two", None)
    events = [json.loads(line) for line in casel(project, "log", "--json").stdout.splitlines()]
    assert [event["summary"] for event in events[:3]] == ["Work.", "touch one", "touch two"]
    assert {event["prompt"] for event in events[:3]} == {events[0]["id"]}
    assert casel(project, "undo", "--last-prompt").returncode == 0
    assert not (project / "one").exists()
