"""Whether cost grows with the change only: many files, one large file, and a day's state."""

import argparse
import ctypes
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from casel.sandboxes.files import tree_size

CASEL = str(Path(sys.executable).with_name("casel"))
MB = 1_000_000
SET_CHILD_SUBREAPER = 36
CREATE = "mkdir many; for n in $(seq {}); do echo $n > many/$n; done"
ONE_BYTE = "printf {} | dd of=large.bin bs=1 seek=1000 conv=notrunc status=none"
INSTALL = (
    "mkdir -p node_modules/{0}; "
    "head -c 50000000 /dev/urandom | split -b 20000 -a 3 - node_modules/{0}/"
)
COMMIT = "git -c user.name=Dev -c user.email=dev@example.com commit -qam edit"


class Cost(NamedTuple):
    seconds: float  # of CPU, with that of all its processes
    megabytes: float  # of its largest process


def measured(root: Path, *argv: str) -> Cost:
    # A resident process would do the work where the kernel does not count it for this one.
    env = {**os.environ, "CASEL_HOME": str(root.with_name("state")), "CASEL_RESIDENT": "0"}
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(argv, cwd=root, env=env, stdin=quiet, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(argv)} failed")
    seconds, deadline = usage.ru_utime + usage.ru_stime, time.monotonic() + 2
    # bubblewrap does not wait for the sandbox's first process, which has the command's own time.
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            pid, _, orphan = os.wait4(-1, os.WNOHANG)
            if pid:
                seconds += orphan.ru_utime + orphan.ru_stime
            else:
                time.sleep(0.01)
    return Cost(seconds, usage.ru_maxrss * 1024 / MB)


def through_casel(root: Path, command: str) -> Cost:
    return measured(root, CASEL, "exec", "-c", command)


def project(parent: Path, name: str, script: str = "") -> Path:
    root = parent / name / "project"
    root.mkdir(parents=True)
    start = "git init -q; printf 'node_modules/\\nlarge.bin\\n' > .gitignore; git add -A"
    subprocess.run(["bash", "-ec", f"{script}\n{start}; {COMMIT}"], cwd=root, check=True)
    return root


def state_size(root: Path) -> float:
    return tree_size(str(root.with_name("state"))) / MB


def many_files(parent: Path, files: int) -> None:
    print(
        "| Files created | bash, CPU s | casel, CPU s | Ratio | casel, MB |\n|---|---|---|---|---|"
    )
    costs = []
    for count in (files // 10, files):
        plain = measured(project(parent, f"bash-{count}"), "bash", "-c", CREATE.format(count))
        through_casel(root := project(parent, f"casel-{count}"), "touch warm")
        costs.append(cost := through_casel(root, CREATE.format(count)))
        if len(os.listdir(root / "many")) != count:
            raise SystemExit("not all files were applied")
        seconds = f"{plain.seconds:.2f} | {cost.seconds:.2f} | {cost.seconds / plain.seconds:.1f}"
        print(f"| {count:,} | {seconds} | {cost.megabytes:.0f} |", flush=True)
    print(f"\nTen times the files cost {costs[1].seconds / costs[0].seconds:.1f} times as much.\n")


def large_file(parent: Path, megabytes: int) -> None:
    root = project(parent, "large", f"head -c {megabytes * MB} /dev/urandom > large.bin")
    print(f"| A file of {megabytes:,} MB | State, MB |\n|---|---|")
    for step, letter in (("One byte changed", "a"), ("Changed again", "b")):
        through_casel(root, ONE_BYTE.format(letter * 2))
        print(f"| {step} | {state_size(root):,.0f} |", flush=True)
    measured(root, CASEL, "undo")
    print(f"| Undone | {state_size(root):,.0f} |\n")


def working_day(parent: Path, edits: int) -> None:
    root = project(parent, "day", "mkdir src; for n in $(seq 200); do seq $n 4000 > src/$n; done")
    for number in range(4):
        through_casel(root, INSTALL.format(number))
    for number in range(1, edits + 1):
        commit = f"; {COMMIT}" if number % 5 == 0 else ""
        through_casel(root, f"echo edit >> src/{number}{commit}")
    size, state = tree_size(str(root)) / MB, state_size(root)
    print(
        f"After 4 installs, {edits} edits and {edits // 5} commits, a project of {size:.0f} MB "
        f"has {state:.0f} MB of state: {state / size:.2f} times its size."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--megabytes", type=int, default=2000)
    parser.add_argument("--edits", type=int, default=50)
    args = parser.parse_args()
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1)  # orphans become this process's children
    parts = ((many_files, args.files), (large_file, args.megabytes), (working_day, args.edits))
    for measure, size in parts:
        if size:
            with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
                measure(Path(folder), size)


if __name__ == "__main__":
    main()
