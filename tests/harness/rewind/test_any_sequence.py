"""Random actions, edits by the person, and undos: every point is reached again exactly."""

import os
import random

import pytest

from checkouts import files, state
from support import sh

SEEDS = range(int(os.environ.get("CASEL_TEST_SEEDS", "2")))
ACTIONS = (
    "echo {n} >> {file}",
    "printf '{n}\\r\\nno end' > {file}",
    "printf '\\0{n}' > {file}",
    "mkdir {file}; echo {n} > {file}/in",
    "ln -s target-{n} {file}",
    "echo {n} >> {file}; chmod +x {file}",
    "touch {file}; rm -r {file}",
    "echo {n} > {file}; mv {file} {other}",
)
GIT_ACTIONS = (
    "git add -A -- . ':!poem' ':!mine'",
    "echo {n} >> a; git commit -qm {n} a",
    "git switch -qc branch-{n}",
    "echo {n} >> a; git stash -q -- a",
    "git tag tag-{n}",
)


def without_the_persons(found):
    """The person writes to `mine`, and appends to the poem at whose start the agent inserts."""
    mode, poem = found["poem"]
    agents = [line for line in poem.splitlines() if not line.startswith(b"person")]
    return {**found, "mine": None, "poem": (mode, agents)}


def persons(root):
    return sh(root, "cat mine; grep person poem || true")


def an_action(choice, n):
    if choice.random() < 0.25:
        return choice.choice(GIT_ACTIONS).format(n=n)
    if choice.random() < 0.25:
        return f"sed -i '1i agent {n}' poem"
    file, other = choice.sample(["b", "'c d'", "docs/e", "docs/guide"], 2)
    action = choice.choice(ACTIONS)
    # Appending needs a file or nothing; the rest need nothing.
    keeps = "[ -f {file} -a ! -L {file} ] || " if ">>" in action else ""
    clear = f"{keeps}rm -rf {{file}}; " + ("rm -rf {other}; " if "mv" in action else "")
    return (clear + action).format(n=n, file=file, other=other)


@pytest.mark.parametrize(
    "seed", [pytest.param(s, marks=[pytest.mark.slow] * (s > 0)) for s in SEEDS]
)
def test_rewinding_gives_the_recorded_states(project, seed):
    choice, root, ws = random.Random(seed), project.root, project.ws
    sh(root, "touch mine; echo kept > docs/kept")
    start, points = files(root), {}
    for n in range(24):
        kind = choice.choices(["act", "person", "rewind", "undo"], [6, 2, 3, 1])[0]
        if kind == "act" or len(points) < 2:
            id = project.run(an_action(choice, n))
            points[id] = state(root)
        elif kind == "person":
            sh(root, f"echo person {n} >> {choice.choice(['mine', 'poem'])}")
        else:
            now, theirs = state(root), persons(root)
            id = choice.choice(list(points))
            if kind == "rewind":
                done = project.undo(since=id, merge=True)
                assert without_the_persons(state(root)) == without_the_persons(points[id])
            elif changed := project.changes():
                path = choice.choice([path for path in changed if "/in" not in path] or ["a"])
                done = project.undo(since=f"{next(iter(points))}^", paths=(path,), merge=True)
                assert path not in project.changes()
            else:
                continue
            assert persons(root) == theirs
            if done.ids and choice.random() < 0.6:
                ws.redo()
                assert state(root) == now

    now, theirs = files(root), persons(root)
    if diff := project.diff():
        project.apply(diff, "-R")
    assert without_the_persons(files(root)) == without_the_persons(start)
    assert persons(root) == theirs
    if diff:
        project.apply(diff)
    assert files(root) == now
