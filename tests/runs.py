"""What the tests of runs share: a project with a bug, replies, and a model server."""

import json
import os
import signal
import subprocess
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile

from support import CASEL, casel, casel_json, repository

CHECK = """
[[check]]
name = "tests"
run = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q --junitxml={junit}"
"""
MILESTONE = """
[[milestone]]
id = "mean"
goal = "Make mean() keep its fraction."
"""
CALC = "def add(a, b):\n    return a + b\n\n\ndef mean(xs):\n    return sum(xs) // len(xs)\n"
TESTS = """import calc


def test_add():
    assert calc.add(1, 2) == 3


def test_mean():
    assert calc.mean([1, 2]) == 1.5
"""
# Without pytest's start-up, for tests that are not about the gate.
QUICK = """
[[check]]
name = "sum"
run = "grep -q 'a + b' calc.py"

[[milestone]]
id = "mean"
goal = "Make mean() keep its fraction."
accept = ["! grep -q // calc.py"]
"""
# One model plays all roles, so a test leaves out those that it is not about.
ALONE = "role.release.enabled = false\nrole.reviewer.enabled = false\n" + QUICK
SECOND = '[[milestone]]\nid = "two"\ngoal = "Add two."\naccept = ["test -f two"]\n'
FIX = {"type": "edit", "path": "calc.py", "old": "//", "new": "/"}
BREAK = {"type": "edit", "path": "calc.py", "old": "a + b", "new": "a - b"}
COMPLETE = {"type": "complete"}
DONE = {"type": "done"}
SED = "sed 's|//|/|' calc.py > fixed && mv fixed calc.py"


def project(tmp_path, rules=QUICK, **files):
    own = {"calc.py": CALC, "test_calc.py": TESTS, ".gitignore": "__pycache__/\n*.local\n"}
    return repository(tmp_path / "my calc", {**own, "casel.toml": rules, **files})


def shell(command):
    return {"type": "run", "command": command}


def write(path, content="x = 1\n"):
    return {"type": "write", "path": path, "content": content}


def reply(*actions, **fields):
    return {"actions": list(actions), **fields}


def run_script(root, replies, *flags):
    script = root.parent / "script.jsonl"
    script.write_text("".join(json.dumps(each) + "\n" for each in replies))
    return casel_json(root, "run", "--script", script, *flags)


def started(root, *arguments):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([CASEL, *arguments], cwd=root, start_new_session=True, **quiet)


def kill_when(process, condition, how=signal.SIGKILL):
    while not condition():
        assert process.poll() is None
        time.sleep(0.01)
    os.killpg(process.pid, how)
    process.wait()


def events(root, kind=None):
    lines = casel(root, "log", "--json").stdout.splitlines()
    found = [{"role": "", "mode": "", "status": "", **json.loads(line)} for line in lines]
    return [event for event in found if kind in (None, event["kind"])]


def completion(content, finish="stop", usage=(900, 100), **message):
    content = json.dumps(content) if isinstance(content, dict) else content
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    bill = usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return 200, {"choices": [choice], "usage": bill}


def calls(*actions, note=None, **options):
    """The actions as native tool calls."""
    made = []
    for action in actions:
        arguments = json.dumps({key: value for key, value in action.items() if key != "type"})
        function = {"name": action["type"], "arguments": arguments}
        made.append({"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function})
    return completion(note, "tool_calls", tool_calls=made, **options)


@contextmanager
def server(*answers):
    """Gives the answers in order, and the last one for ever. Yields its URL and the requests.

    An answer is a reply, a status with a body and perhaps headers, or a function of the handler.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            answer = answers[min(len(requests), len(answers)) - 1]
            if callable(answer):
                return answer(self)
            status, body, *headers = completion(answer) if isinstance(answer, dict) else answer
            self.send_response(status)
            for header in [("Content-Type", "application/json"), *headers]:
                self.send_header(*header)
            self.end_headers()
            return self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listening.server_port}/v1", requests
        finally:
            listening.shutdown()


def told(request):
    """What casel has said since the model's last reply."""
    news = takewhile(lambda message: message["role"] != "assistant", request["messages"][::-1])
    return "\n".join(message["content"] for message in list(news)[::-1])
