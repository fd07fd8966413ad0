"""Run seeded sequences of the state machine, in batches over the cores. See docs/benchmarks.md."""

import argparse
import importlib
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import closing, contextmanager
from multiprocessing import get_context
from pathlib import Path

from hypothesis import HealthCheck, Phase, Verbosity, seed, settings
from hypothesis.stateful import run_state_machine_as_test

import casel.harness
import casel.sandboxes
from casel.sandboxes.files import remove_tree
from soak.faults import KINDS, Fault
from soak.machine import VIEWS, Machine, Setup
from soak.operations import EVERY_KIND_OF_EDIT, SHARED, TEMPLATE, Operation
from soak.second_process import SecondProcess

STEPS = 6
PARENT = os.environ.get("CASEL_SOAK_FOLDER", "/var/tmp")
OVERRIDES_MODES = "-dac_override,-dac_read_search,-fowner"


@contextmanager
def prepared(view):
    """A home, a state folder and a template repository of the batch's own."""
    folder = Path(tempfile.mkdtemp(prefix="casel-soak-", dir=PARENT))
    for name in list(os.environ):
        if name.startswith(("XDG_", "GIT_")) or name in ("CASEL_AGENT", "PYTHONDONTWRITEBYTECODE"):
            del os.environ[name]
    date = "2020-01-01T00:00:00Z"
    os.environ.update(HOME=f"{folder}/home", CASEL_HOME=f"{folder}/state", CASEL_RESIDENT="0")
    os.environ.update(GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
    try:
        for name in ("home", "template"):
            (folder / name).mkdir()
        (folder / "home/.gitconfig").write_text("[user]\nname = Dev\nemail = dev@example.com\n")
        subprocess.run(["bash", "-ec", TEMPLATE], cwd=folder / "template", check=True)
        with closing(SecondProcess()) as server:
            yield Setup(folder, view, server, Counter(), [])
    finally:
        remove_tree(str(folder))


def run_batch(number, view, size, shrink):
    """Returns its counts, and the report of a failure if there was one."""
    chosen = settings(
        max_examples=size,
        stateful_step_count=STEPS,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    started, failure = sum(os.times()[:4]), ""
    with prepared(view) as setup:
        try:
            run_state_machine_as_test(seed(number)(lambda: Machine(setup)), settings=chosen)
        except Exception:
            again = f"--seed {number} --views {view} --batch {size} --sequences {size} --shrink"
            failure = "\n".join([*setup.transcript, traceback.format_exc(-1), f"Again: {again}"])
    return {**setup.counts, "CPU seconds": sum(os.times()[:4]) - started}, failure


def fail_each_write(view, kind, stride):
    """One fixed sequence. Each step is tried with the fault one write later, until it is done."""
    faults = [Fault(kind, write) for write in range(0, 1000, stride)]
    with prepared(view) as setup:
        machine = Machine(setup)
        try:
            machine.command_beside_a_server(Operation(SHARED[0]), [], [], [])
            machine.command(
                [Operation(EVERY_KIND_OF_EDIT)], True, faults if view == "overlay" else []
            )
            for step in (machine.approve, machine.undo, machine.redo):
                step(0, faults)
                machine.second_process_lost_nothing()
        except Exception:
            print("\n".join(setup.transcript[-6:]))
            raise
        finally:
            machine.teardown()
    return setup.counts


def load_casel():
    """Once, and not in each fork."""
    for package in (casel.harness, casel.sandboxes):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if ".lab" not in module.name:
                importlib.import_module(module.name)


def parse():
    parser = argparse.ArgumentParser(prog="python -m soak", description=__doc__)
    parser.add_argument("--sequences", type=int, default=10_000)
    parser.add_argument("--batch", type=int, default=50, help="sequences from one seed")
    parser.add_argument("--seed", type=int, default=0, help="of the first batch")
    parser.add_argument("--views", nargs="+", choices=VIEWS, default=[*VIEWS][:-1])
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--shrink", action="store_true", help="shorten a failing sequence")
    parser.add_argument("--progress", type=Path, help="lists passed batches, to go on from there")
    parser.add_argument("--each-write", choices=KINDS, help="one sequence, with this at each write")
    parser.add_argument("--stride", type=int, default=1, help="or only at each write of so many")
    return parser.parse_args()


def run_batches(options):
    passed, totals = {}, Counter({"failed batches": 0})
    if options.progress and options.progress.exists():
        passed = dict(map(json.loads, options.progress.read_text().splitlines()))
    with ProcessPoolExecutor(options.jobs, get_context("fork")) as pool:
        running = {}
        for index, first in enumerate(range(0, options.sequences, options.batch)):
            view = options.views[index % len(options.views)]
            batch = (options.seed + index, view, min(options.batch, options.sequences - first))
            if (name := "seed {}, {}, {} sequences".format(*batch)) in passed:
                totals.update(passed[name])
            else:
                running[pool.submit(run_batch, *batch, options.shrink)] = name
        try:
            for future in as_completed(running):
                (counts, failure), name = future.result(), running[future]
                if failure:
                    totals["failed batches"] += 1
                    print(f"FAILED: {name}\n{failure}\n", flush=True)
                    continue
                totals.update(counts)
                print(f"{totals['sequences']:,} of {options.sequences:,} ({name})", flush=True)
                if options.progress:
                    with options.progress.open("a") as file:
                        print(json.dumps([name, counts]), file=file)
        finally:
            pool.shutdown(cancel_futures=True)
    return totals


def main():
    options = parse()
    load_casel()
    if options.each_write:
        totals = sum(
            (fail_each_write(view, options.each_write, options.stride) for view in options.views),
            Counter(),
        )
    else:
        totals = run_batches(options)
    for name, count in sorted(totals.items()):
        print(f"{name}: {count:,.0f}")
    return bool(totals["failed batches"])


if __name__ == "__main__":
    if os.geteuid() == 0 and "CASEL_SOAK_MODES_BIND" not in os.environ:
        # Modes must bind bash and casel, as they do for a user, and for root in a sandbox.
        os.environ["CASEL_SOAK_MODES_BIND"] = "1"
        drop = [f"--{which}={OVERRIDES_MODES}" for which in ("bounding-set", "inh-caps")]
        os.execvp("setpriv", ["setpriv", *drop, *sys.orig_argv])
    sys.exit(main())
