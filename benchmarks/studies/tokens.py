"""How many tokens does a run send, and how many could a server cache? Against mini-swe-agent.

A local server plays the model, and gives both programs the same steps in their own tools: for
each module, find a place, read the file, edit it, write a test and run the tests. The modules are
copies from Python's library. Both programs have their default settings and prompts.

Tokens are those of `o200k_base`, over the tools and the messages. A request's cacheable part is
the longest start that it shares with an earlier one. Needs the `hosts` extra.

    python -m benchmarks.studies.tokens
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, repeat, takewhile
from operator import eq
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.turns import CASEL, Json, calls, commit_all, serve

MODULES = "bisect colorsys fnmatch genericpath graphlib getopt linecache netrc reprlib sched"
SIZES = (1, 3, 10)  # in modules
TASK = "Give each module in lib/ a REVISION, with a test."
TESTS = "python3 -m unittest discover -q -s tests -t ."
RULES = f"""
check = [{{ name = "tests", run = "{TESTS}" }}]
milestone = [{{ id = "all", goal = "{TASK}", accept = ["grep -q REVISION lib/bisect.py"] }}]
"""
TEST = """import unittest

from lib import {0}


class Revision(unittest.TestCase):
    def test_it_is_set(self):
        self.assertEqual({0}.REVISION, 1)
"""
CACHED_PRICE = 0.1  # of the price of input


class Sent(NamedTuple):
    role: str
    input: list[int]
    output: int


def founder(root: Path, modules: list[str]) -> Iterator[Json]:
    for name in modules:
        path = f"lib/{name}.py"
        old = re.findall(r"(?m)^(?:def|class) .*", (root / path).read_text())[0]
        yield {"type": "run", "command": f"grep -n -E '^(def|class) ' {path}"}
        yield {"type": "read", "path": path, "line": None}
        yield {"type": "edit", "path": path, "old": old, "new": f"REVISION = 1\n{old}"}
        yield {"type": "write", "path": f"tests/test_{name}.py", "content": TEST.format(name)}
        yield {"type": "run", "command": TESTS}
    yield {"type": "complete", "summary": "Give each module a revision"}


def side_roles() -> dict[str, list[Json]]:
    """Each looks at a file, does its part, and ends its pass."""
    look = {"type": "read", "path": "lib/bisect.py", "line": None}
    test = {"type": "write", "path": "tests/test_more.py", "content": TEST.format("bisect")}
    notes = {"type": "write", "path": "CHANGELOG.md", "content": "- Modules have a REVISION.\n"}
    return {
        "tester": [look, test, {"type": "done", "summary": ""}],
        "release": [notes, {"type": "complete", "summary": "Give each module a revision"}],
        "reviewer": [look, {"type": "review", "accept": True, "comments": ""}],
    }


def in_bash(action: Json) -> Json:
    """The action as mini-swe-agent's prompt says to do it."""
    match action["type"]:
        case "read":
            command = f"cat {action['path']}"
        case "edit":
            script = f"/^{re.split('[(:]', action['old'])[0]}[(:]/i REVISION = 1"
            command = f"sed -i {shlex.quote(script)} {action['path']}"
        case "write":
            command = f"cat <<'EOF' > {action['path']}\n{action['content']}EOF"
        case "complete":
            command = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
        case _:
            command = action["command"]
    return {"type": "bash", "command": command}


@cache
def encoding() -> Any:
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    import litellm.litellm_core_utils.default_encoding  # noqa: F401  # it ships tiktoken's tables
    import tiktoken

    return tiktoken.get_encoding("o200k_base")


def tokens(text: str) -> list[int]:
    return list(encoding().encode(text, disallowed_special=()))


def as_text(message: Json) -> str:
    made = [call["function"] for call in message.get("tool_calls") or ()]
    words = [message.get("content") or "", *(f"{c['name']} {c['arguments']}" for c in made)]
    return f"<{message['role']}>\n" + "\n".join(words) + "\n"


def record(root: Path, command: Callable[[str], list[str]], steps: dict[str, Any]) -> list[Sent]:
    sent: list[Sent] = []

    def answer(request: Json) -> Json:
        text = json.dumps(request["tools"]) + "".join(map(as_text, request["messages"]))
        role = [*re.findall(r"(?m)^# You are the (\w+)", text), "founder"][0]
        body = calls("On to the next step.", [next(steps[role])])
        read, written = tokens(text), len(tokens(as_text(body["choices"][0]["message"])))
        sent.append(Sent(role, read, written))
        return {**body, "usage": {"prompt_tokens": len(read), "completion_tokens": written}}

    env = {
        **os.environ,
        "CASEL_HOME": str(root.parent / "state"),
        "OPENAI_API_KEY": "unused",
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "MSWEA_GLOBAL_CONFIG_DIR": str(root.parent / "mini"),
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    with serve(answer) as url:
        done = subprocess.run(command(url), cwd=root, env=env, capture_output=True, text=True)
    if done.returncode or next(steps["founder"], None):
        sys.exit(f"the task was not finished:\n{(done.stdout + done.stderr)[-2000:]}")
    return sent


def create(root: Path, modules: list[str]) -> Path:
    for package in ("lib", "tests"):
        (root / package).mkdir(parents=True)
        (root / package / "__init__.py").touch()
    for name in modules:
        shutil.copy(Path(sysconfig.get_path("stdlib"), f"{name}.py"), root / "lib")
    (root / ".gitignore").write_text("__pycache__/\n")
    (root / "casel.toml").write_text(RULES)
    commit_all(root)
    return root


def of_casel(root: Path, modules: list[str]) -> list[Sent]:
    steps = {role: chain(own, repeat(own[-1])) for role, own in side_roles().items()}
    return record(
        create(root, modules),
        lambda url: [CASEL, "run", "--model", "m", "--base-url", url],
        {**steps, "founder": founder(root, modules)},
    )


def of_mini(root: Path, modules: list[str]) -> list[Sent]:
    mini = [sys.executable, "-m", "minisweagent", "-m", "openai/m", "-t", TASK, "-c", "mini.yaml"]
    sent = record(
        create(root, modules),
        lambda url: [*mini, "-y", "--exit-immediately", "-c", f"model.model_kwargs.api_base={url}"],
        {"founder": map(in_bash, founder(root, modules))},
    )
    subprocess.run(TESTS.split(), cwd=root, check=True, capture_output=True)
    return sent


def row(name: str, sent: list[Sent]) -> str:
    def shared(a: Sent, b: Sent) -> int:
        return sum(takewhile(bool, map(eq, a.input, b.input)))

    cached = sum(max(shared(each, b) for b in sent[:n]) for n, each in enumerate(sent) if n)
    read, written = sum(len(each.input) for each in sent), sum(each.output for each in sent)
    side = sum(len(each.input) + each.output for each in sent if each.role != "founder")
    paid = read - cached + cached * CACHED_PRICE
    return (
        f"| {name} | {len(sent)} | {read:,} | {cached / read:.1%} | {paid:,.0f} | {written:,} "
        f"| {side / (read + written):.0%} |"
    )


def main() -> None:
    print("| Run | Requests | Input | Cacheable | Input as billed | Output | Side roles |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    encoding()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        jobs = []
        for size in SIZES:
            root, modules = Path(folder, str(size)), MODULES.split()[:size]
            casel = pool.submit(of_casel, root / "casel" / "project", modules)
            jobs.append((casel, pool.submit(of_mini, root / "mini" / "project", modules)))
        for pair in jobs:
            own, other = (job.result() for job in pair)
            steps = f"{len(other)} steps"
            print(row(f"{steps}, casel", own))
            print(row(f"{steps}, its founder alone", [s for s in own if s.role == "founder"]))
            print(row(f"{steps}, mini-swe-agent", other), flush=True)


if __name__ == "__main__":
    main()
