"""How `casel batch` scales, on a real Dask scheduler with one-thread worker processes.

python benchmarks/batch.py [FEW MANY]

Each job gates a commit of its own with a check that does nothing, so all of its time is casel's,
and the workers compete with the scheduler and the batch for this machine's cores. A batch is timed
from its first line of progress to its last. It all runs where only loopback exists.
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
PROJECT = f"""
git init -q -b main project && cd project
git config user.name B && git config user.email b@example.com
printf '[[check]]\\nname = "nothing"\\nrun = "true"\\n' > casel.toml
git add -A && git commit -qm start
for n in $(seq {MANY}); do
  git switch -qc job$n main && echo $n > number && git add -A && git commit -qm $n
done
git switch -q main
"""
JOB = '[[job]]\nname = "job{0}"\nrepository = "project"\nkind = "gate"\nref = "job{0}"\n'


@contextmanager
def dask(arguments: str) -> Iterator[None]:
    command = ["dask", *arguments.split(), "--no-dashboard"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def seconds_a_job(folder: Path, jobs: int, workers: int) -> float:
    with Client(ADDRESS, timeout=120) as client:
        client.wait_for_workers(workers, timeout=120)
        client.run(exec, "import casel.agents.batch.pools")
    file = folder / f"{jobs}-on-{workers}.toml"
    file.write_text("".join(JOB.format(number + 1) for number in range(jobs)))
    command = ["casel", "batch", str(file), "--scheduler", ADDRESS]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as batch:
        lines = [(time.perf_counter(), line) for line in batch.stderr or ()]
    if batch.returncode:
        sys.exit(f"the batch failed: {lines[-1][1].decode()}")
    return (lines[-1][0] - lines[0][0]) / jobs


def main() -> None:
    if "ISOLATED" not in os.environ:
        walls = "bwrap --unshare-net --die-with-parent --dev-bind / / --setenv ISOLATED 1"
        os.execvp("bwrap", [*walls.split(), sys.executable, *sys.argv])
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CASEL_HOME"] = f"{scratch}/state"
        os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        subprocess.run(["bash", "-ec", PROJECT], cwd=scratch, check=True)
        worker = f"worker {ADDRESS} --nthreads 1 --no-nanny"
        with dask("scheduler --host 127.0.0.1"), dask(worker):
            one = seconds_a_job(Path(scratch), FEW, 1)
            with dask(worker):
                two, many = (seconds_a_job(Path(scratch), jobs, 2) for jobs in (FEW, MANY))
    print("| Case | Seconds a job | Ratio | Target |\n|---|---|---|---|")
    print(f"| {FEW} jobs, one worker | {one:.2f} | | |")
    print(
        f"| {FEW} jobs, two workers | {two:.2f} | {one / two:.2f} times the work | at least 1.7 |"
    )
    print(f"| {MANY} jobs, two workers | {many:.2f} | {many / two:.2f} times the cost | about 1 |")


if __name__ == "__main__":
    main()
