"""Does a long run get slower or larger? Runs of 100 and 1,000 turns against a local server.

A turn's time is the CPU time of casel and of the children that it has waited for. Of each ten
turns, one writes a file (and so runs the gate), one runs a command, one records a decision, and
the rest read. Each figure is the mean of a run's last 50 turns. The two runs take those in
alternation, so that both meet the same load on the machine. A prompt grows until it is compacted,
so the context is small enough for that to happen within any 50 turns.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from statistics import mean
from typing import Any

import psutil

Json = dict[str, Any]
CASEL = str(Path(sys.executable).with_name("casel"))
LENGTHS, WINDOW, FILES, TARGET = (100, 1000), 50, 200, 1.5
TOGETHER, ALONE = threading.Barrier(len(LENGTHS), timeout=500), threading.Lock()
RULES = """
run.max_tokens = 100_000_000
run.context_tokens = 16_000
role.reviewer.enabled = false
check = [{ name = "build", run = "test -f src/0.txt" }]
milestone = [{ id = "long", goal = "Keep going." }]
"""


@contextmanager
def serve(
    answer: Callable[[Json], Json], sent: Callable[[Json], None] = lambda _: None
) -> Iterator[str]:
    """A Chat Completions server. `sent` is given the request once the reply has left."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps(answer(request)).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            sent(request)

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # type: ignore[method-assign]  # a killed client
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def calls(note: str, actions: list[Json]) -> Json:
    """A reply that makes a tool call for each action."""
    made = []
    for each in actions:
        arguments = json.dumps({key: value for key, value in each.items() if key != "type"})
        function = {"name": each["type"], "arguments": arguments}
        made.append({"id": uuid.uuid4().hex[:9], "type": "function", "function": function})
    message = {"role": "assistant", "content": note, "tool_calls": made}
    return {"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}]}


def commit_all(root: Path) -> None:
    for step in ("init -q", "add -A", "commit -qm start"):
        identity = ("-c", "user.name=casel", "-c", "user.email=casel@localhost")
        subprocess.run(["git", *identity, *step.split()], cwd=root, check=True, capture_output=True)


def action(turn: int) -> dict[str, str]:
    path = f"src/{turn * 7 % FILES}.txt"
    if turn % 10 == 0:
        return {"type": "write", "path": f"notes/{turn}.txt", "content": f"turn {turn}\n"}
    if turn % 10 == 3:
        return {"type": "run", "command": f"wc -l {path}"}
    if turn % 10 == 6:
        return {"type": "decide", "decision": f"Keep {path} as it is."}
    return {"type": "read", "path": path}


def measure(root: Path, turns: int) -> list[tuple[float, float, int]]:
    """Milliseconds, megabytes and characters, for each turn."""
    (root / "src").mkdir(parents=True)
    for number in range(FILES):
        (root / f"src/{number}.txt").write_text(f"a line of the file {number:03}\n" * 50)
    (root / "casel.toml").write_text(RULES)
    commit_all(root)
    samples: list[tuple[float, float, int]] = []
    spent = [0.0]

    def answer(request: Json) -> Json:
        process = psutil.Process(run.pid)
        spent.append(sum(process.cpu_times()[:4]) * 1000)
        memory = process.memory_info().rss / 2**20
        samples.append((spent[-1] - spent[-2], memory, len(json.dumps(request["messages"]))))
        if len(samples) > turns - WINDOW:
            ALONE.release()
        if turns - WINDOW <= len(samples) < turns:
            TOGETHER.wait()
            ALONE.acquire()
        return calls("Going on.", [action(len(samples))])

    with serve(answer) as url:
        command = [CASEL, "run", "--model", "m", "--base-url", url, f"--max-turns={turns}"]
        env = {**os.environ, "CASEL_HOME": str(root.parent / "state")}
        with open(log := root.parent / "log", "w") as file:
            run = subprocess.Popen(command, cwd=root, env=env, stdout=file, stderr=file)
            run.wait()
    if len(samples) != turns:
        TOGETHER.abort()
        sys.exit(f"the run ended after {len(samples)} turns:\n{log.read_text()[-1000:]}")
    return samples


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda n: measure(Path(folder, str(n), "project"), n), LENGTHS))
    print("| Measure | Turn 100 | Turn 1,000 | Ratio | Target |\n|---|---|---|---|---|")
    for column, name in enumerate(("CPU time a turn, ms", "Memory, MB", "Prompt, characters")):
        early, late = (mean(sample[column] for sample in run[-WINDOW:]) for run in runs)
        print(f"| {name} | {early:,.0f} | {late:,.0f} | {late / early:.2f} | at most {TARGET} |")


if __name__ == "__main__":
    main()
