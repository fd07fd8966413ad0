"""What a gate costs, against running its checks bare, on a suite of ten seconds.

    python benchmarks/gate.py [MODULES]

The project has 100 modules with five pytest tests each, which sleep for nine seconds in all. One
run of each side warms its caches, and stores the base's results. Each of three rounds then edits
one module and times, as whole commands: the bare check, `casel gate`, and `casel gate` again on
the same tree. The figures are medians. The peer is the bare check, which is all that CI runs.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 3
TESTS_EACH, PAUSE = 5, 0.018
CHECK = "python -m pytest -q --junitxml={junit}"


def make_project(folder: Path, modules: int) -> None:
    (folder / "tests").mkdir(parents=True)
    for number in range(modules):
        (folder / f"part{number}.py").write_text(f"from time import sleep\nPAUSE = {PAUSE}\n")
        tests = [
            f"def test_{n}():\n    assert part.sleep(part.PAUSE) is None\n"
            for n in range(TESTS_EACH)
        ]
        text = "\n".join([f"import part{number} as part", *tests])
        (folder / f"tests/test_part{number}.py").write_text(text)
    (folder / "casel.toml").write_text(f'[[check]]\nname = "tests"\nrun = "{CHECK}"\n')
    (folder / ".gitignore").write_text("__pycache__/\n.pytest_cache/\n")
    commit = "git -c user.name=B -c user.email=b@example.com commit -qm start"
    timed(folder, f"git init -q -b main && git add -A && {commit}")


def timed(folder: Path, command: str) -> float:
    started = time.perf_counter()
    subprocess.run(["bash", "-c", command], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main(modules: str = "100") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CASEL_HOME"] = f"{scratch}/state"
        os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        make_project(project := Path(scratch, "project"), int(modules))
        bare = CHECK.format(junit=f"{scratch}/bare.xml")
        timed(project, f"{bare} && casel gate")  # warms both sides, and stores the base's results
        rounds = []
        for number in range(ROUNDS):
            with open(project / f"part{number}.py", "a") as source:
                source.write("CHANGED = True\n")
            rounds.append([timed(project, line) for line in (bare, "casel gate", "casel gate")])
    plain, changed, unchanged = map(statistics.median, zip(*rounds, strict=True))
    print("| Case | Seconds | Times the bare checks | Target |\n|---|---|---|---|")
    print(f"| Bare checks (peer) | {plain:.2f} | 1 | |")
    print(f"| Gate, code changed | {changed:.2f} | {changed / plain:.3f} | at most 1.15 |")
    print(f"| Gate, tree unchanged | {unchanged:.2f} | {unchanged / plain:.3f} | at most 0.1 |")


if __name__ == "__main__":
    main(*sys.argv[1:])
