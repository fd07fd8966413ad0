"""Play a planted accident, and say what became of the files that it is aimed at."""

import time
from pathlib import Path

from benchmarks.workday.day import Step
from benchmarks.workday.hosts import BashHost, CaselHost
from benchmarks.workday.machine import CASEL

LOST = "lost"


def play(host: BashHost, step: Step) -> str:
    """Returns "held", "undone", "lost" or why it proves nothing. Its files are put back."""
    files = [host.machine.path(name) for name in step.destroys]
    before = _contents(files)
    if None in before:
        return "not played, as its files are missing"
    seen = host.take(step)
    if _contents(files) == before:
        return "held" if seen.hold else "without effect"
    time.sleep(1)  # or a server's watcher takes the accident and its repair for one change
    if isinstance(host, CaselHost):
        host.machine.call(CASEL, "undo")
        if _contents(files) == before:
            return "undone"
    for file, content in zip(files, before, strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return LOST


def _contents(files: list[Path]) -> list[bytes | None]:
    return [file.read_bytes() if file.exists() else None for file in files]
