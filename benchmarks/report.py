"""The page of a day with 500 and with 5,000 actions: its size, and the time to write and use it.

The actions are made up and put straight into a journal. With a folder as the argument, the pages
are left in it.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from timing import CASEL, GIT, process, scratch_folder

from casel.harness.actions import Action, Outcome, Request
from casel.harness.journal import new_id, prompts
from casel.harness.journal.changes import file_changes
from casel.harness.journal.store import Edit, Version
from casel.harness.journal.timeline import Entry, Journal
from casel.harness.pipeline.conclude import write
from casel.harness.workspace import Workspace
from casel.sandboxes.hosts import Hosts

PROMPTS = (
    "The cart total is wrong when a coupon is applied. Find out why, and add a test.",
    "Rename Order.lines to Order.items everywhere",
    "Push it and open a pull request",
    "Make the checkout page load faster.\nDo not add a dependency.",
)
DRAWN = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
TYPE = "filters.elements.text.value = %s; filters.dispatchEvent(new Event('input')); " + DRAWN


def fill(root: Path, actions: int) -> None:
    """Eight hours that end now. A third of the actions edit a file."""
    journal, chance = Workspace.open(root).journal, random.Random(1)
    files: dict[str, tuple[list[str], Version]] = {}
    turn = ""
    with journal.database.transaction():
        for number in range(actions):
            if not turn or chance.random() < 0.04:
                turn = f"turn-{number}"
                prompts.record(journal, turn, "claude", "session", chance.choice(PROMPTS))
            action = Action(id=new_id(), role="claude", turn=turn)
            write(journal, *_made_up(journal, str(root), action, chance, files))
        start, moment = time.time() - 8 * 3600, 0.0
        steps = [chance.expovariate(1) ** 4 for _ in range(journal.last_number())]
        for number, step in enumerate(steps, 1):
            moment += (step / sum(steps) + 1 / len(steps)) * 4 * 3600
            query = "UPDATE events SET event = json_set(event, '$.time', ?) WHERE number = ?"
            journal.database.change(query, start + moment, number)


def _made_up(
    journal: Journal, root: str, action: Action, chance: random.Random, files: dict[str, Any]
) -> tuple[Entry, Request | None]:
    outcome = Outcome(action.id, "sandbox", "committed", "it stays in the workspace", 0)
    kind, path = chance.random(), f"shop/{chance.choice(['cart', 'pay'])}_{chance.randrange(40)}.py"
    if kind < 0.33:
        lines, old = files.get(path, ([f"    total_{n} = price * {n}" for n in range(80)], None))
        at = chance.randrange(len(lines))
        lines[at : at + 2] = [f"    total -= coupon({chance.randrange(999)})" for _ in range(3)]
        content = "\n".join(lines).encode()
        files[path] = lines, Version(0o100644, journal.store.put(content), len(content))
        edits = [Edit(path, old, files[path][1])]
        action = action._replace(kind="import", content=f"Edit {path}")
        return Entry(
            root, action, outcome._replace(changes=file_changes(edits)), "applied", edits
        ), None
    if kind < 0.335:
        action = action._replace(command="git push -u origin fix-coupons")
        held = outcome._replace(status="refused", reason="it changes a remote", exit_code=None)
        return Entry(root, action, held), None
    if kind < 0.35:
        hosts = Hosts(("packages.example.org",), ("telemetry.example.com",) * (kind < 0.34))
        action = action._replace(command="pip install -r requirements.txt")
        return Entry(root, action, outcome._replace(hosts=hosts, stdout="Installed 3")), None
    text = "".join(
        f"{path}:{n}: total = price * {n}\n" for n in range(int(chance.expovariate(0.03)))
    )
    command = "python -m pytest -q tests/test_cart.py" if kind < 0.55 else f"grep -n total {path}"
    outcome = outcome._replace(stdout=text, exit_code=int(kind < 0.4))
    return Entry(root, action._replace(command=command), outcome), None


@contextmanager
def browser(folder: Path) -> Iterator[Callable[..., Any]]:
    """Yields a function that calls Chromium's debugging protocol, in a tab with no network."""
    isolation = "bwrap --unshare-net --unshare-pid --die-with-parent --dev-bind / / --proc /proc"
    flags = "--headless --no-sandbox --disable-gpu --remote-debugging-pipe --window-size=1280,900"
    command = f"exec {isolation} chromium {flags} --user-data-dir=profile 3<&0 4>&1 <&- >&- 2>&-"
    pipe = subprocess.PIPE
    with subprocess.Popen(["sh", "-c", command], cwd=folder, stdin=pipe, stdout=pipe) as child:
        session: dict[str, str] = {}

        def call(method: str, **params: object) -> Any:
            stdout = child.stdout
            assert child.stdin and stdout
            message = {"id": 1, "method": method, "params": params, **session}
            child.stdin.write(json.dumps(message).encode() + b"\0")
            child.stdin.flush()
            while True:
                reply = json.loads(b"".join(iter(lambda: stdout.read(1) or b"\0", b"\0")))
                if "id" in reply:
                    return reply.get("result", {})

        try:
            target = call("Target.createTarget", url="about:blank")
            session |= call("Target.attachToTarget", flatten=True, **target)
            yield call
        finally:
            child.kill()


def in_browser(page: Path) -> dict[str, float]:
    """The CPU time of the page's main thread, until what it shows is drawn."""
    with browser(page.parent) as call:

        def evaluate(text: str) -> Any:
            answer = call("Runtime.evaluate", expression=text, awaitPromise=True)
            return answer.get("result", {}).get("value")

        def spent() -> float:
            metrics = call("Performance.getMetrics")["metrics"]
            return 1000 * next(float(m["value"]) for m in metrics if m["name"] == "ThreadTime")

        call("Performance.enable")
        call("Page.navigate", url=page.as_uri())
        while not evaluate("location.protocol == 'file:' && document.readyState == 'complete'"):
            time.sleep(0.1)
        evaluate(DRAWN)
        totals = [spent()]
        for end in (*range(1, 10), 0):
            evaluate(TYPE % json.dumps("coupon(12"[:end]))
            totals.append(spent())
    keys = [after - before for before, after in pairwise(totals)]
    return {"Load, CPU ms": totals[0], "Slowest key of a search, CPU ms": max(keys)}


def children_ms() -> float:
    return 1000 * (os.times().children_user + os.times().children_system)


def main() -> None:
    found = {}
    with scratch_folder() as folder:
        for actions in (500, 5000):
            (root := folder / str(actions) / "shop").mkdir(parents=True)
            process(root, "sh", "-c", f"git init -q && {GIT} commit -q --allow-empty -m start")()
            fill(root, actions)
            page = folder / f"{actions}.html"
            work = process(root, CASEL, "report", "--since=9h", f"--output={page}")
            work()
            before = children_ms()
            work()
            found[actions] = {"Write, CPU ms": children_ms() - before}
            found[actions]["Size, kB"] = page.stat().st_size / 1000
            if shutil.which("chromium"):
                found[actions] |= in_browser(page)
            for target in sys.argv[1:]:
                shutil.copy(page, target)
    print("| Measure | 500 actions | 5,000 actions | Ratio |\n|---|--:|--:|--:|")
    for name, few in found[500].items():
        print(f"| {name} | {few:,.0f} | {found[5000][name]:,.0f} | {found[5000][name] / few:.1f} |")


if __name__ == "__main__":
    main()
