"""One action, beside its peers and its floors.

The repository has 10,000 tracked and 20,000 ignored files, and the action is a one-file edit by
`sed -i`. Each figure is the median of 30 turns (10 for the slow ones), after two to warm up.
A peer that is not installed is left out. Memory is the peak resident size of casel's process.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from timing import medians, process

from casel.harness.workspace import Workspace

CASEL = str(Path(sys.executable).with_name("casel"))
IMAGE = os.environ.get("CASEL_TEST_IMAGE", "casel-test")
EDIT = "sed -i y/ab/ba/ src/0/0.txt"
GIT = "git -c user.name=Dev -c user.email=dev@example.com -c gc.auto=0"
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

COMPARISONS = [  # what, against, the most that the ratio should be
    ("`casel exec`, overlay", "`srt -c`", 1 / 3),
    ("`casel exec`, overlay", "`codex sandbox`", 1),
    ("`casel exec`, overlay", "bare Python", None),
    ("`casel exec` of a read", "`codex sandbox`", None),
    ("API, overlay", "`docker exec`", 0.5),
    ("API, overlay", "bare bubblewrap overlay", None),
    ("API, overlay, 300,000 files", "API, overlay", 1.3),
    ("API, worktree", "`docker run --rm`", 2),
    ("API, docker", "`docker run --rm`", 2),
]


def repository(root: Path, tracked: int) -> Path:
    for top, count in (("src", tracked), ("node_modules", 2 * tracked)):
        for folder in range(count // 100):
            (place := root / top / str(folder)).mkdir(parents=True)
            for number in range(100):
                (place / f"{number}.txt").write_text(f"a {number}\n")
    (root / ".gitignore").write_text("node_modules/\n")
    process(root, "sh", "-c", f"git init -q && git add -A && {GIT} commit -qm start")()
    return root


def api(root: Path, backend: str) -> Callable[[], object]:
    workspace = Workspace.open(root, backend, IMAGE)

    def once() -> None:
        outcome = workspace.execute(EDIT)
        if outcome.status != "committed" or not outcome.changes:
            raise SystemExit(f"the edit was not kept: {outcome}")

    return once


def peers(root: Path, scratch: Path) -> dict[str, Callable[[], object]]:
    layers = [tempfile.mkdtemp(dir=scratch) for _ in range(2)]
    overlay = ("--overlay-src", str(root), "--overlay", *layers, str(root))
    bwrap = ("bwrap", "--unshare-all", "--ro-bind", "/", "/", *overlay, "bash", "-c", EDIT)
    files = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
    settings = {"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": files}
    (scratch / "srt.json").write_text(json.dumps(settings))
    codex = ("codex", "sandbox", "-c", 'sandbox_mode="workspace-write"', "--", "bash", "-c", EDIT)
    found = {
        "bare Python": (sys.executable, "-c", "pass"),
        "bare bubblewrap overlay": bwrap,
        "`srt -c`": ("srt", "--settings", str(scratch / "srt.json"), "-c", EDIT),
        "`codex sandbox`": (native(codex[0]), *codex[1:]),
    }
    return {name: process(root, *argv) for name, argv in found.items() if shutil.which(argv[0])}


def native(program: str) -> str:
    """npm's `codex` is a Node script that starts the real one; its time is not Codex's."""
    script = Path(shutil.which(program) or program).resolve()
    programs = script.parents[2].glob(f"**/vendor/*/*/{program}") if script.exists() else ()
    return str(next(iter(programs), program))


def measure(root: Path, scratch: Path) -> dict[str, float]:
    quick = {
        "`casel exec`, overlay": process(root, CASEL, "exec", "--backend", "overlay", "-c", EDIT),
        "`casel exec` of a read": process(root, CASEL, "exec", "-c", "cat src/0/0.txt"),
        "API, overlay": api(root, "overlay"),
        "API, overlay, 300,000 files": api(repository(scratch / "large", 100_000), "overlay"),
        **peers(root, scratch),
    }
    slow = {"API, worktree": api(root, "worktree")}
    if subprocess.run(f"docker image inspect {IMAGE}", shell=True, capture_output=True).returncode:
        return medians(quick, 30) | medians(slow, 10)
    user = f"--user={os.getuid()}:{os.getgid()}"
    run = ("docker", "run", "--rm", "--network=none", user, f"-v{root}:/w", "-w/w")
    container = subprocess.check_output([*run, "-d", IMAGE, "sleep", "600"], text=True).strip()
    try:
        quick["`docker exec`"] = process(root, "docker", "exec", container, "bash", "-c", EDIT)
        slow["`docker run --rm`"] = process(root, *run, IMAGE, "bash", "-c", EDIT)
        slow["API, docker"] = api(root, "docker")
        return medians(quick, 30) | medians(slow, 10)
    finally:
        subprocess.run(["docker", "kill", container], capture_output=True)


def peak_megabytes(root: Path, command: str) -> float:
    """A child's peak starts at its parent's size, so a small process stands between."""
    argv = [sys.executable, "-c", PEAK, CASEL, "exec", "--json", "-c", command]
    return int(subprocess.check_output(argv, cwd=root, stdin=subprocess.DEVNULL)) / 1000


def main() -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        scratch = Path(folder)
        (scratch / "home").mkdir()
        os.environ.update(HOME=f"{folder}/home", CASEL_HOME=f"{folder}/state")
        root = repository(scratch / "project", 10_000)
        ms = measure(root, scratch)
        print("| What | ms | Against | ms | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
        for what, other, target in COMPARISONS:
            if what in ms and other in ms:
                ratio, aim = ms[what] / ms[other], f"≤ {target:.2f}" if target else ""
                print(
                    f"| {what} | {ms[what]:.0f} | {other} | {ms[other]:.0f} | {ratio:.2f} | {aim} |"
                )
        print("\n| Peak memory | MB | Target |\n|---|--:|--:|")
        for what, end in (("1 GB of output", ""), ("a new 1 GB file", " > large.bin")):
            peak = peak_megabytes(root, f"yes | head -c 1000000000{end}")
            print(f"| {what} | {peak:.0f} | < 150 |")


if __name__ == "__main__":
    main()
