"""Run a clone's whole suite, and tell which tests passed and what each test file cost."""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import pytest

_SECONDS = 20  # of CPU; half of a change can loop for ever
_OPTIONS = "-q -o addopts= -p no:cacheprovider --continue-on-collection-errors --tb=no"


class Run(NamedTuple):
    passed: set[str]
    failed: set[str]
    seconds: dict[str, float]  # of CPU, for each test file; under "", what any run costs


class _Recorder:
    def __init__(self) -> None:
        self.passed: set[str] = set()
        self.failed: set[str] = set()
        self.seconds: Counter[str] = Counter()

    def _timed(self, node: Any) -> Any:
        started = time.process_time()
        yield
        if (file := node.nodeid.partition("::")[0]).endswith(".py"):
            self.seconds[file] += time.process_time() - started

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Any:
        yield from self._timed(collector)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Any:
        yield from self._timed(item)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.failed.add(report.nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        name = report.nodeid.partition("[")[0]  # a parameter's id may hold an address
        if report.failed:
            self.failed.add(name)
        elif report.when == "call":
            self.passed.add(name)


def run(clone: Path) -> Run:
    return _go(clone) if (clone / "go.mod").exists() else _pytest(clone)


def _pytest(clone: Path) -> Run:
    """In a fork of this process, which has imported pytest already."""
    with tempfile.TemporaryFile("w+") as answer:
        if not (child := os.fork()):
            try:
                resource.setrlimit(resource.RLIMIT_CPU, (_SECONDS, _SECONDS))
                signal.alarm(30 * _SECONDS)
                os.chdir(clone)
                os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
                sys.dont_write_bytecode = False
                sys.path[:0] = [str(clone), str(clone / "src")]
                for stream in (1, 2):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
                pytest.main([*_OPTIONS.split(), "--assert=plain"], [seen := _Recorder()])
                seen.seconds[""] = time.process_time() - sum(seen.seconds.values())
                json.dump([[*seen.passed - seen.failed], [*seen.failed], seen.seconds], answer)
                answer.flush()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        answer.seek(0)
        passed, failed, seconds = json.loads(answer.read() or '[[], ["(crash)"], {}]')
    return Run(set(passed), set(failed) if passed or failed else {"(no test ran)"}, seconds)


def _go(clone: Path) -> Run:
    before = sum(os.times()[2:4])
    command = ["go", "test", "-json", "-vet=off", "-count=1", "-timeout=120s", "."]
    done = subprocess.run(command, cwd=clone, capture_output=True, text=True, errors="replace")
    events = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    passed = {e["Test"] for e in events if e["Action"] == "pass" and "Test" in e}
    failed = {e.get("Test", ".") for e in events if e["Action"] == "fail"}
    if done.returncode and not failed:
        failed = {"."}
    return Run(passed, failed, {"": sum(os.times()[2:4]) - before})
