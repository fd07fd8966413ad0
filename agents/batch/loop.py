"""Hand out the jobs as workers come free, and record what comes back."""

import fcntl
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager
from pathlib import Path

from casel.agents.batch import attempts, budget, records
from casel.agents.batch.attempts import Attempt
from casel.agents.batch.plan import Job, Plan
from casel.agents.batch.pools import Pool
from casel.agents.batch.records import Record
from casel.agents.batch.sources import Sources
from casel.agents.batch.worker import Reply, Task
from casel.gates import trees
from casel.harness.settings import load
from casel.harness.text import one_line
from casel.sandboxes import errors
from casel.sandboxes.git.repository import Repository

_LOSSES = 3  # of one job's workers in one start of the batch
_LOOK_FOR_WORKERS = 5.0  # seconds


class Batch:
    def __init__(self, plan: Plan, start: Path, folder: Path, scratch: Path) -> None:
        self.plan, self.start, self.folder = plan, start, folder
        self.records = {job.name: records.load(folder, job) for job in plan.job}
        self._sources = Sources(start, scratch)
        self._queue: deque[Job] = deque()
        self._losses = dict.fromkeys(self.records, 0)

    @property
    def exit_status(self) -> int:
        statuses = {record.status for record in self.records.values()} - {"done"}
        if statuses - {"waiting", "review"}:
            return errors.FAILED
        return errors.WAITING if statuses else errors.DONE

    def work(self, pool: Pool, on_change: Callable[[Record], None]) -> None:
        for job in self.plan.job:
            record = self.records[job.name]
            if record.status == "running":
                self._lose(job, record, "the batch was stopped while it ran")
            elif record.status not in records.FINISHED or job.kind == "gate":
                self._queue.append(job)
            if record.status in records.FINISHED and job.kind == "run":
                on_change(record)
        # What some runs leave of their shares goes to those that ran out.
        while self._queue:
            before = self._progress()
            self._drain(pool, on_change)
            if self._progress() != before:
                self._queue += [j for j in self.plan.job if self.records[j.name].status == "budget"]

    def _progress(self) -> list[int]:
        return [record.turns for record in self.records.values()]

    def _drain(self, pool: Pool, on_change: Callable[[Record], None]) -> None:
        running: dict[Future[Reply | None], Attempt] = {}
        while self._queue or running:
            # One task waits at a cluster that has no worker yet, so an adaptive one grows.
            slots = max(pool.slots(), 1)
            while self._queue and len(running) < slots:
                record = self.records[(job := self._queue.popleft()).name]
                with self._recorded(record, on_change):
                    if prepared := self._prepare(job, record):
                        running[pool.submit(prepared[1])] = prepared[0]
            for future in wait(running, _LOOK_FOR_WORKERS, FIRST_COMPLETED).done:
                attempt = running.pop(future)
                with self._recorded(attempt.record, on_change):
                    self._conclude(attempt, future)

    @contextmanager
    def _recorded(self, record: Record, on_change: Callable[[Record], None]) -> Iterator[None]:
        """One job's error stops no other job."""
        try:
            yield
        except (errors.CaselError, OSError) as error:
            record.status, record.detail = "error", one_line(str(error), 400)
        if record.status != "running":
            records.save(self.folder, record)
        on_change(record)

    def _prepare(self, job: Job, record: Record) -> tuple[Attempt, Task] | None:
        """Put an attempt on record. None if the job has nothing to do now."""
        folder, mirror = self.folder / job.name, self._sources.mirror(job.repository)
        limits: dict[str, float] = {}
        capped: tuple[str, ...] = ()
        if job.kind == "gate":
            commit = self._sources.commit(job.repository, job.ref)
            if job.base:
                self._sources.commit(job.repository, job.base)
            wanted = commit, trees.resolve_base(mirror, job.base or None, commit)
            # A verdict is about one commit and one base, whatever the refs are called.
            if record.status in records.FINISHED and wanted == (record.commit, record.base):
                return None
            record.commit, record.base = wanted
            attempts.drop_results(folder)
        elif record.status == "waiting" and not attempts.take_answers(record, folder):
            return None
        else:
            if not record.branch:
                record.commit = self._sources.commit(job.repository, job.ref)
            content = Repository(mirror).objects.file_at(record.commit, load.FILE)
            settings = load.parse(content or b"")
            record.repeatable = all(rule.then != "allow" for rule in settings.rule)
            own = budget.own_limits(settings.run)
            sharers = 1 + sum(other.kind == "run" for other in self._queue)
            limits = budget.limits(self.plan, self.records.values(), record, own, sharers)
            capped = tuple(unit for unit, limit in limits.items() if limit < own[unit])
        bundle = self._sources.bundle(job.repository, record.commit)
        task = Task(bundle, *attempts.command(job, record, limits, self.start, folder))
        allowance = {unit: max(n - record.spent.get(unit, 0), 0) for unit, n in limits.items()}
        for unit, amount in allowance.items():
            record.held[unit] = record.held.get(unit, 0) + amount
        record.status, record.detail, record.attempts = "running", "", record.attempts + 1
        records.save(self.folder, record)
        return Attempt(job, record, allowance, capped), task

    def _conclude(self, attempt: Attempt, future: "Future[Reply | None]") -> None:
        job, record = attempt.job, attempt.record
        try:
            reply, cause = future.result(), "its worker was lost"
        except (Exception, CancelledError) as error:
            reply, cause = None, f"its worker failed ({type(error).__name__}: {error})"
        if reply is None:
            self._lose(job, record, one_line(cause, 400))
            return
        attempts.conclude(attempt, reply, self.folder / job.name)
        if record.status == "waiting":
            bundle = self._sources.bundle(job.repository, record.commit)
            attempts.check_out_waiting_run(bundle, self.folder / job.name)

    def _lose(self, job: Job, record: Record, cause: str) -> None:
        self._losses[job.name] += 1
        if not record.repeatable:
            record.status = "lost"
            record.detail = f"{cause}, and a standing rule may have let it push or deploy already"
        elif self._losses[job.name] == _LOSSES:
            record.status, record.detail = "error", f"{cause}, {_LOSSES} times"
        else:
            record.status, record.detail = "new", f"{cause}; it starts again"
            self._queue.append(job)
        records.save(self.folder, record)


@contextmanager
def open_batch(plan: Plan, file: Path, folder: Path) -> Iterator[Batch]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise errors.UsageError(f"{folder} cannot be made: {error.strerror}") from None
    with open(folder / ".lock", "w") as lock, tempfile.TemporaryDirectory() as scratch:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise errors.FailedError(f"another batch is writing to {folder}") from None
        yield Batch(plan, file.parent, folder, Path(scratch))
