"""Where jobs run: two executors of `concurrent.futures` behind one interface."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

from casel.agents.batch.worker import Reply, Task, lifeline, perform
from casel.sandboxes.errors import UsageError


class Pool(NamedTuple):
    submit: Callable[[Task], "Future[Reply | None]"]  # None: its worker was lost
    slots: Callable[[], int]  # a cluster's may change at any time


@contextmanager
def local(workers: int) -> Iterator[Pool]:
    """Each job is a process of its own; the threads only wait."""
    with ThreadPoolExecutor(workers) as executor, lifeline() as line:
        yield Pool(lambda task: executor.submit(perform, task, line), lambda: workers)


@contextmanager
def cluster(address: str) -> Iterator[Pool]:
    try:
        client = _dask().Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        executor = client.get_executor(pure=False)

        def submit(task: Task) -> "Future[Reply | None]":
            future: Future[Reply | None] = executor.submit(_Once(task))
            return future

        yield Pool(submit, lambda: sum(client.nthreads().values()))


class _Once:
    """Dask runs a lost worker's task again. Whether that is safe is for the batch to decide."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.name = f"casel-{os.urandom(16).hex()}"

    def __call__(self) -> Reply | None:
        started = _dask().Event(self.name)
        if started.is_set():
            return None
        started.set()
        with lifeline() as line:
            return perform(self.task, line)


def _dask() -> Any:
    try:
        import distributed
    except ImportError:
        raise UsageError("--scheduler needs Dask: install casel with its extra `cluster`") from None
    return distributed
