"""Going back over many actions, against undoing one action with the same net change."""

import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

from timing import CASEL, GIT, process, repository, scratch_folder

from casel.harness.actions import Action
from casel.harness.workspace import Workspace

ACTIONS = int(sys.argv[1]) if sys.argv[1:] else 1000
FILES = 20
ROUNDS = 3


def edit(ws: Workspace, *, at_once: bool, commits: bool) -> None:
    """Both ways leave the same files."""
    lines = [(f"src/0/{n % FILES}.txt", f"line {n}\n") for n in range(ACTIONS)]
    commit = f"{GIT} commit -qam work" if commits else "true"
    actions = []
    if at_once:
        appends = "".join(f"printf '{line}' >> {path}\n" for path, line in lines)
        actions.append(Action(command=appends + commit))
    else:
        texts = {path: Path(ws.root, path).read_text() for path, _ in lines}
        for number, (path, line) in enumerate(lines, 1):
            texts[path] += line
            actions.append(Action("write", path=path, content=texts[path]))
            if commits and number % 10 == 0:
                actions.append(Action(command=commit))
    for action in actions:
        outcome = ws.execute(action)
        assert outcome.status == "committed", outcome


def cpu_milliseconds(work: Callable[[], object]) -> float:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) + time.process_time()

    start = spent()
    work()
    return 1000 * (spent() - start)


def measure(root: Path, *, at_once: bool, commits: bool) -> list[float]:
    ws = Workspace.open(repository(root, 100))
    start = ws.execute("touch start").id
    edit(ws, at_once=at_once, commits=commits)
    commands = [("status",), ("diff",), ("undo", "--to", start), ("redo",)]
    rounds = [
        [cpu_milliseconds(process(root, CASEL, *words)) for words in commands]
        for _ in range(ROUNDS)
    ]
    return [sorted(times)[ROUNDS // 2] for times in zip(*rounds, strict=True)]


def main() -> None:
    print(f"CPU milliseconds of the whole command. The net change is of {FILES} files.\n")
    print("| History | `status` | `diff` | `undo --to` | `redo` |\n|---|---|---|---|---|")
    with scratch_folder() as folder:
        for commits in (False, True):
            one = measure(folder / f"one-{commits}", at_once=True, commits=commits)
            many = measure(folder / f"many-{commits}", at_once=False, commits=commits)
            cells = (f"{m:.0f} ({m / o:.1f}×)" for o, m in zip(one, many, strict=True))
            print(f"| 1 action{', 1 commit' * commits} | {' | '.join(f'{o:.0f}' for o in one)} |")
            label = f"{ACTIONS:,} edits" + f", {ACTIONS // 10} commits" * commits
            print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
