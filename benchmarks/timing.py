"""What the benchmarks of whole processes share."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

CASEL = str(Path(sys.executable).with_name("casel"))
GIT = "git -c user.name=Dev -c user.email=dev@example.com -c gc.auto=0"


def medians(work: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Milliseconds. The contenders take turns, so that a slow moment hits them all."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for number in range(-2, rounds):
        if number == 0:
            os.sync()
        for name, once in work.items():
            start = time.perf_counter()
            once()
            if number >= 0:
                times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(values) for name, values in times.items()}


def process(folder: Path, *argv: str) -> Callable[[], object]:
    def once() -> None:
        done = subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            raise SystemExit(f"{' '.join(argv)} failed: {done.stderr.decode()}")

    return once


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """With a home and a state folder in it."""
    # Without bytecode files, every start of casel would compile it anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        Path(folder, "home").mkdir()
        os.environ.update(HOME=f"{folder}/home", CASEL_HOME=f"{folder}/state")
        try:
            yield Path(folder)
        finally:
            process(Path(folder), CASEL, "stop", "--all")()


def repository(root: Path, tracked: int) -> Path:
    """It has twice as many ignored files as tracked ones."""
    for top, count in (("src", tracked), ("node_modules", 2 * tracked)):
        for folder in range(count // 100):
            (path := root / top / str(folder)).mkdir(parents=True)
            for number in range(100):
                (path / f"{number}.txt").write_text(f"a {number}\n")
    (root / ".gitignore").write_text("node_modules/\n")
    process(root, "sh", "-c", f"git init -q && git add -A && {GIT} commit -qm start")()
    return root


def start_resident(root: Path) -> int:
    """As the first command of a day does. Returns its process id once it takes calls."""
    process(root, CASEL, "exec", "-c", "true")()
    for _ in range(600):
        for socket in Path(os.environ["CASEL_HOME"]).glob("resident/calls-*/socket"):
            return int(socket.with_name("pid").read_text())
        time.sleep(0.1)
    raise SystemExit("the resident process did not start")
