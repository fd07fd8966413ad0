"""Do many runs and gates under one budget, in local processes or on a Dask cluster.

Started again, it skips the jobs that are finished and goes on with the others.

Example:
  casel batch jobs.toml --scheduler tcp://scheduler:8786
"""

import argparse
import os
from collections import Counter
from pathlib import Path

from casel.agents.batch import budget, plan, pools
from casel.agents.batch.loop import Batch, open_batch
from casel.agents.batch.records import FINISHED, Record
from casel.cli.output import add_json_flag, emit, say, show
from casel.harness.text import one_line
from casel.sandboxes.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a TOML file of [[job]] tables")
    parser.add_argument("--output", metavar="DIR", help="for results (default: FILE as .results)")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, metavar="N", help="jobs at a time (default: CPUs)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="use this Dask cluster")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.workers is not None and args.workers < 1:
        raise UsageError("--workers must be at least 1")
    jobs, file = plan.read(args.file), Path(args.file).absolute()
    folder = Path(args.output or file.with_suffix(".results")).absolute()
    workers = args.workers or os.cpu_count() or 1
    begun: set[str] = set()
    ended: set[str] = set()

    def on_change(record: Record) -> None:
        if record.status == "running":
            begun.add(record.name)
        if record.status in ("new", "running"):
            ended.discard(record.name)
        else:
            ended.add(record.name)
        line = f"[{len(ended)}/{len(jobs.job)}] {record.name}: {record.status}"
        if record.status in FINISHED and record.name not in begun:
            line += " (not started again)"
        if record.detail:
            line += f": {one_line(record.detail, 400)}"
        say(line)

    with (
        open_batch(jobs, file, folder) as batch,
        pools.cluster(args.scheduler) if args.scheduler else pools.local(workers) as pool,
    ):
        if not pool.slots():
            say("the cluster has no worker yet; waiting for one")
        batch.work(pool, on_change)
    _conclude(batch, args.json)
    return batch.exit_status


def _conclude(batch: Batch, as_json: bool) -> None:
    records = batch.records.values()
    tokens, cost = int(budget.total(records, "tokens")), budget.total(records, "cost")
    if as_json:
        jobs = [record.model_dump() for record in records]
        emit({"folder": str(batch.folder), "tokens": tokens, "cost": cost, "jobs": jobs})
        return
    tally = Counter(record.status for record in records)
    parts = [f"{number} {status}" for status, number in tally.items()]
    if tokens:
        parts.append(f"{tokens:,} tokens")
    if cost:
        parts.append(f"cost {cost:.2f}")
    show(", ".join(parts))
    show(f"results are in {batch.folder}")
