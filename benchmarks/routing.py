"""What routing costs: for one command, as a command grows, and in a new process.

    python benchmarks/routing.py

The commands are the tests' labelled ones, in a seeded order, each with the 20 before it as its
history. They are routed and never run. A long command repeats one shape to each size; time that is
linear in length keeps its cost for a kilobyte. The new process has the catalogue's cache on disk.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from timing import medians, process

from casel.harness.actions import Action, Route, Situation, Step
from casel.harness.router.failure import WINDOW
from casel.harness.router.route import Router
from casel.harness.settings import Settings

LABELLED = Path(__file__).parents[1] / "tests/harness/router/labelled"
KILOBYTES = (1, 10, 100)
SHAPES = {  # a start, a part that is repeated, and an end
    "List of commands": ("", "git add src/part.py && ", "ls"),
    "Pipe": ("cat log", " | grep -v warning", ""),
    "Arguments": ("rm -f", " build/part.o", ""),
    "Substitutions": ('echo "', "$(basename src/part.py) ", '"'),
    "Heredoc": ("cat > notes.md <<EOF\n", "A line of notes on $HOME\n", "EOF"),
}
FIRST_USE = """
from casel.harness.actions import Action, Situation
from casel.harness.router.route import Router
from casel.harness.settings import Settings
Router(Settings(), ".").route(Action(command="git status && npm test"), Situation("/work", {}))
"""


def print_each(route: Callable[..., Route], situation: Situation) -> None:
    texts = (path.read_text("utf-8") for path in sorted(LABELLED.glob("*.txt")))
    commands = [line.replace("␤", "\n") for text in texts for line in text.splitlines()]
    random.Random(0).shuffle(commands)
    times = []
    for command in commands:
        start = time.perf_counter()
        route(Action(command=command), situation)
        times.append(1000 * (time.perf_counter() - start))
        history = (*situation.history, Step(command, False))[-WINDOW:]
        situation = situation._replace(history=history)
    median, slow = statistics.median(times), statistics.quantiles(times, n=100)[-1]
    print("| Commands | Median ms | 99th percentile ms | Target |\n|---|---|---|---|")
    print(f"| {len(times):,} | {median:.2f} | {slow:.2f} | median under 1 |")


def print_growth(route: Callable[..., Route], situation: Situation) -> None:
    sizes = " | ".join(f"{size} kB" for size in KILOBYTES)
    print(f"\n| ms for each kB | {sizes} |\n|---{'|---' * len(KILOBYTES)}|")
    for name, (start, part, end) in SHAPES.items():
        work = {}
        for size in KILOBYTES:
            action = Action(command=start + part * (1000 * size // len(part)) + end)
            assert route(action, situation).mode != "abstain", "a refusal would time nothing"
            work[str(size)] = partial(route, action, situation)
        cells = (f"{taken / int(size):.2f}" for size, taken in medians(work, 3).items())
        print(f"| {name} | {' | '.join(cells)} |")


def print_first_use(folder: Path) -> None:
    scripts = {"Python alone": "", "Import the router and route one command": FIRST_USE}
    work = {name: process(folder, sys.executable, "-c", text) for name, text in scripts.items()}
    print("\n| New process | Median ms |\n|---|---|")
    for name, taken in medians(work, 20).items():
        print(f"| {name} | {taken:.0f} |")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CASEL_HOME"] = f"{scratch}/state"
        route = Router(Settings(), scratch).route
        situation = Situation(f"{scratch}/project", {"HOME": f"{scratch}/home"})
        print_each(route, situation)
        print_growth(route, situation)
        print_first_use(Path(scratch))


if __name__ == "__main__":
    main()
