"""Where jobs run: two executors of `concurrent.futures` behind one interface."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, NamedTuple

from casel.agents.batch.worker import Reply, Task, perform
from casel.sandboxes.errors import FailedError, UsageError

_LOOK_FOR_BATCH = 2.0  # seconds


class Pool(NamedTuple):
    submit: Callable[[Task], "Future[Reply | None]"]  # None: its worker was lost
    slots: Callable[[], int]  # a cluster's may change at any time


@contextmanager
def local(workers: int) -> Iterator[Pool]:
    """Each job is a process of its own, and is ended when the context is left."""
    reader, writer = os.pipe()
    with open(reader, "rb"), ThreadPoolExecutor(workers) as waiters, open(writer, "wb"):
        yield Pool(lambda task: waiters.submit(perform, task, reader), lambda: workers)


@contextmanager
def cluster(address: str) -> Iterator[Pool]:
    try:
        client = _dask().Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"no Dask scheduler answers at {address}: {error}") from None
    # It would print a traceback for each try to reach a scheduler that is gone.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    executor = client.get_executor(pure=False)

    def submit(task: Task) -> "Future[Reply | None]":
        future: Future[Reply | None] = executor.submit(_Once(task))
        return future

    def slots() -> int:
        try:
            if client.status == "running":
                return sum(client.nthreads().values())
        except OSError:
            pass
        raise FailedError(f"the scheduler at {address} is gone; start the batch again to go on")

    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # a bundle is meant to be in it
        yield Pool(submit, slots)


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
        with local(1) as pool:
            job = pool.submit(self.task)
            while not wait([job], _LOOK_FOR_BATCH).done:
                if not _is_wanted():
                    return None
            return job.result()


def _is_wanted() -> bool:
    """Dask cannot stop a task that has begun, and nobody would see what it went on to spend."""
    worker = _dask().get_worker()
    given = _dask().get_client().processing([worker.address])
    return worker.get_current_task() in given[worker.address]


def _dask() -> Any:
    try:
        import distributed
    except ImportError:
        raise UsageError("--scheduler needs Dask: install casel with its extra `cluster`") from None
    return distributed
