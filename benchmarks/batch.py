"""How `casel batch` scales, on a real Dask scheduler with one-thread worker processes.

python benchmarks/batch.py [FEW MANY]

Each job gates a commit of its own. An empty check leaves only casel's time; a busy one computes for
about a second, like a small test suite. The workers compete with the scheduler and the batch for
this machine's cores. A batch is timed from its first line of progress to its last. It all runs
where only loopback exists.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from distributed import Client

FEW, MANY = map(int, sys.argv[1:] or (20, 200))
ADDRESS = "tcp://127.0.0.1:8786"
CHECKS = {"empty": "true", "busy": "python -c 'sum(range(60_000_000))'"}
PROJECT = f"""
git init -q -b main $1 && cd $1
git config user.name B && git config user.email b@example.com
printf '[[check]]\\nname = "check"\\nrun = "%s"\\n' "$2" > casel.toml
git add -A && git commit -qm start
for n in $(seq {MANY}); do
  git switch -qc job$n main && echo $n > number && git add -A && git commit -qm $n
done
git switch -q main
"""
JOB = '[[job]]\nname = "job{0}"\nrepository = "{1}"\nkind = "gate"\nref = "job{0}"\n'


@contextmanager
def dask(arguments: str) -> Iterator[None]:
    command = ["dask", *arguments.split(), "--no-dashboard"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def seconds_a_job(folder: Path, check: str, jobs: int, workers: int) -> float:
    with Client(ADDRESS, timeout=120) as client:
        client.wait_for_workers(workers, timeout=120)
        client.run(exec, "import casel.agents.batch.pools")
    file = folder / f"{check}-{jobs}-on-{workers}.toml"
    file.write_text("".join(JOB.format(number + 1, check) for number in range(jobs)))
    command = ["casel", "batch", str(file), "--scheduler", ADDRESS]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as batch:
        lines = [(time.perf_counter(), line) for line in batch.stderr or ()]
    if batch.returncode:
        sys.exit(f"the batch failed: {lines[-1][1].decode()}")
    return (lines[-1][0] - lines[0][0]) / jobs


def main() -> None:
    if "ISOLATED" not in os.environ:
        isolation = "bwrap --unshare-net --die-with-parent --dev-bind / / --setenv ISOLATED 1"
        os.execvp("bwrap", [*isolation.split(), sys.executable, *sys.argv])
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CASEL_HOME"] = f"{scratch}/state"
        os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        for name, check in CHECKS.items():
            subprocess.run(["bash", "-ec", PROJECT, "bash", name, check], cwd=scratch, check=True)
        worker = f"worker {ADDRESS} --nthreads 1 --no-nanny"
        with dask("scheduler --host 127.0.0.1"), dask(worker):
            one = {check: seconds_a_job(Path(scratch), check, FEW, 1) for check in CHECKS}
            with dask(worker):
                two = {check: seconds_a_job(Path(scratch), check, FEW, 2) for check in CHECKS}
                many = seconds_a_job(Path(scratch), "empty", MANY, 2)
    print(f"| Seconds a job, of {FEW} | One worker | Two workers | Times the work | Target |")
    print("|---|--:|--:|--:|--:|")
    for check in CHECKS:
        first, second = one[check], two[check]
        print(f"| {check} check | {first:.2f} | {second:.2f} | {first / second:.2f} | ≥ 1.7 |")
    print(f"\n| Seconds a job, two workers | {FEW} jobs | {MANY} jobs | Ratio | Target |")
    print("|---|--:|--:|--:|--:|")
    print(f"| empty check | {two['empty']:.2f} | {many:.2f} | {many / two['empty']:.2f} | 1 |")


if __name__ == "__main__":
    main()
