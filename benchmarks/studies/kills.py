"""Kill the demo's run at 30 seeded moments, resume it each time, and compare the result.

The demo's replies come from a local server here, so that repeated requests can be counted. A kill
is a SIGKILL to casel's process group, a seeded time after the timeline reaches a seeded length.

    python -m benchmarks.studies.kills [SEED]
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.turns import CASEL, Json, calls, serve
from casel.agents.demo import play
from casel.agents.runs import store
from casel.agents.state import RunState
from casel.harness.workspace import Workspace
from casel.sandboxes.git.repository import Repository

KILLS = 30


def replies() -> list[Json]:
    """As a model sends them. A model does not run out, so the tester has a last pass too."""
    lines = [json.loads(line) for line in play.replies().splitlines()]
    last_docs = max(index for index, line in enumerate(lines) if line.get("role") == "docs")
    lines.insert(last_docs, {"note": "Nothing to add.", "actions": [{"type": "done"}]})
    return [calls(line["note"], line["actions"]) for line in lines]


def run_demo(root: Path, url: str, moments: list[tuple[int, float]]) -> tuple[Workspace, RunState]:
    """Go on until the run is done. The kills that were made are taken from `moments`."""
    play.create(str(root))
    ws, words = Workspace.open(root), play.story()["person"]
    while True:
        how = ["resume"] if store.names(ws.state) else ["run", "--model", "m", "--base-url", url]
        with open(log := root.parent / "log", "w") as file:
            run = subprocess.Popen(
                [CASEL, *how], cwd=root, stdout=file, stderr=file, start_new_session=True
            )
        while moments and run.poll() is None:
            if ws.journal.last_number() >= moments[0][0]:
                time.sleep(moments[0][1])
                if run.poll() is None:
                    os.killpg(run.pid, signal.SIGKILL)
                    del moments[0]
                break
            time.sleep(0.002)
        if run.wait() == 0:
            return ws, store.load(ws.state)
        if run.returncode not in (75, -signal.SIGKILL):
            sys.exit(f"the run failed:\n{log.read_text()[-2000:]}")
        for request in ws.journal.waiting():
            if request.kind == "question":
                ws.answer(request.id, words["answer"])
            elif request.summary == words["approve"]:
                ws.approve(request.id)
            else:
                sys.exit(f"the run waits for {request.summary}")


def main(seed: int = 1) -> None:
    chance, lines, answered = random.Random(seed), replies(), Counter[int]()

    def answer(request: Json) -> Json:
        """The run's stored state says which turn it asks for."""
        request["turn"] = store.load(Workspace.open(playing).state).usage.turns
        return lines[request["turn"]]

    with (
        tempfile.TemporaryDirectory() as folder,
        serve(answer, lambda request: answered.update([request["turn"]])) as url,
    ):
        os.environ["CASEL_HOME"] = os.path.join(folder, "state")
        calm, expected = run_demo(playing := Path(folder, "calm"), url, [])
        lengths = chance.sample(range(1, calm.journal.last_number() - 10), KILLS)
        moments = [(length, chance.random() ** 2 / 10) for length in sorted(lengths)]
        answered.clear()
        killed, found = run_demo(playing := Path(folder, "killed"), url, moments)
        tree = Repository(calm.root).objects.tree_of(expected.ref)
        same = tree == Repository(killed.root).objects.tree_of(found.ref)
    repeated = sum(answered.values()) - len(answered)
    print("| Measure | Result | Target |\n|---|---|---|")
    print(f"| Kills | {KILLS - len(moments)} | {KILLS} |")
    print(f"| The same tree as without kills | {'yes' if same else 'no'} | yes |")
    print(f"| Turns | {found.usage.turns} | {expected.usage.turns} |")
    print(f"| Requests repeated after their reply was sent | {repeated} | 0 |")
    side = expected.usage.side_tokens / expected.usage.tokens
    print(f"| The side roles' share of the tokens, by casel's estimate | {side:.0%} | |")
    sys.exit(bool(moments or not same or repeated))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
