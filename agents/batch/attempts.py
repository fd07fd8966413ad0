"""One attempt at a job: the task that goes out, and what its reply means."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from casel.agents.batch import worker
from casel.agents.batch.plan import Job
from casel.agents.batch.records import Record, Status
from casel.agents.batch.worker import ARCHIVE, SCRIPT, Reply
from casel.agents.runs import archive, store
from casel.gates.verdicts.ci import describe
from casel.gates.verdicts.verdict import Verdict
from casel.harness.notify.start import announce
from casel.harness.text import count
from casel.harness.workspace import Workspace
from casel.sandboxes import errors

CHECKOUT = "checkout"  # of a waiting run, for the person who answers it


class Attempt(NamedTuple):
    job: Job
    record: Record
    allowance: Mapping[str, float]
    capped: tuple[str, ...]  # the limits that the batch has set lower than the run's own


def command(
    job: Job, record: Record, limits: Mapping[str, float], start: Path, folder: Path
) -> tuple[tuple[str, ...], dict[str, bytes]]:
    """casel's arguments on the worker, and the files that they name."""
    if job.kind == "gate":
        return ("gate", "--json", f"--base={record.base}"), {}
    flags = ["--json", f"--carry=../{ARCHIVE}"]
    if "tokens" in limits:
        flags.append(f"--max-tokens={int(limits['tokens'])}")
    if "cost" in limits:
        flags.append(f"--max-cost={limits['cost']}")
    if (folder / ARCHIVE).exists():
        return ("resume", *flags), {ARCHIVE: (folder / ARCHIVE).read_bytes()}
    given = {"model": job.model, "base-url": job.base_url, "api": job.api or "", "agent": job.agent}
    given |= {"backend": job.backend or "", "script": job.script and f"../{SCRIPT}"}
    flags += [f"--{flag}={value}" for flag, value in given.items() if value]
    if job.task:
        flags += ["--", job.task]
    if not job.script:
        return ("run", *flags), {}
    try:
        return ("run", *flags), {SCRIPT: (start / job.script).read_bytes()}
    except OSError as error:
        raise errors.UsageError(
            f"its script {job.script} cannot be read: {error.strerror}"
        ) from None


def drop_results(folder: Path) -> None:
    for name in (worker.RESULT, worker.TIMELINE, worker.BUNDLE):
        (folder / name).unlink(missing_ok=True)


def conclude(attempt: Attempt, reply: Reply, folder: Path) -> None:
    """Store the reply's files, and bring the record up to date."""
    record, result = attempt.record, reply.result
    # Bad usage is found before any call. After another error, what was spent is not known.
    if result or reply.exit_status == errors.USAGE:
        for unit, amount in attempt.allowance.items():
            record.held[unit] = max(record.held[unit] - amount, 0)
    for name, content in reply.files.items():
        store.write_durably(folder / Path(name).name, content)
    if not result:
        record.status, record.detail = "error", reply.error
    elif attempt.job.kind == "gate":
        verdict = Verdict.from_json(result)
        statuses: dict[str, Status] = {"pass": "done", "fail": "failed", "review": "review"}
        record.status = statuses[verdict.verdict]
        why = describe(verdict.findings[0]) if verdict.findings else "passed the gate"
        record.detail = f"{record.commit[:10]}: {why}"
        if not verdict.confined:
            record.detail += ", unconfined"
    else:
        record.branch, record.turns = result["branch"], result["usage"]["turns"]
        record.spent = {unit: result["usage"][unit] for unit in ("tokens", "cost")}
        record.status = _status_of_run(result["stopped"], attempt.capped)
        closed = f"{count(len(result['closed']), 'milestone')} closed on {record.branch}"
        advice = {
            "done": "",
            "budget": "; its share of the batch's budget is spent",
            "waiting": f"; see `casel pending` in {folder / CHECKOUT}",
        }
        record.detail = closed + advice.get(record.status, f"; {result['detail']}")


def _status_of_run(stopped: str, capped: tuple[str, ...]) -> Status:
    if stopped.removeprefix("max_") in capped:
        return "budget"
    statuses: dict[str, Status] = {"done": "done", "waiting": "waiting", "model_error": "error"}
    return statuses.get(stopped, "failed")


def check_out_waiting_run(bundle: bytes, folder: Path) -> None:
    """Adopt a waiting run. What a person then approves runs on this machine, and so only once."""
    if not (folder / CHECKOUT).exists():
        worker.check_out(bundle, folder / CHECKOUT)
    archive.unpack(ws := Workspace.open(str(folder / CHECKOUT)), str(folder / ARCHIVE))
    for request in ws.journal.waiting():
        announce(ws.journal, ws.root, request.id)


def take_answers(record: Record, folder: Path) -> bool:
    """Pack a waiting run with what the person decided. False while a request still waits."""
    ws = Workspace.open(str(folder / CHECKOUT))
    if ws.journal.waiting():
        return False
    archive.pack(ws, store.load(ws.state, record.branch), str(folder / ARCHIVE))
    return True
