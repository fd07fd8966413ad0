"""What the benchmarks of whole processes share."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path


def medians(work: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Milliseconds. The contenders take turns, so that a slow moment hits them all."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for number in range(-2, rounds):
        os.sync() if number == 0 else None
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
