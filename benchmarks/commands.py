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
from functools import partial
from pathlib import Path

from timing import CASEL, medians, process, repository, scratch_folder, start_resident

from casel.harness.workspace import Workspace
from casel.sandboxes.base import Command, Mount
from casel.sandboxes.runners.bubblewrap import Bubblewrap
from casel.sandboxes.runners.landlock.runner import examined

IMAGE = os.environ.get("CASEL_TEST_IMAGE", "casel-test")
EDIT = "sed -i y/ab/ba/ src/0/0.txt"
# Of another file, or casel would hold its own edit for overwriting someone else's.
PEER_EDIT = "sed -i y/ab/ba/ src/0/1.txt"
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

COMPARISONS = [  # what, against, the most that the ratio should be
    ("`casel exec`, overlay", "`srt -c`", 1 / 3),
    ("`casel exec`, overlay", "`codex sandbox`", 1),
    ("`casel exec`, overlay", "bare Python", None),
    ("`casel exec`, overlay", "without the resident process", None),
    ("`casel exec`, in place beside a job", "`casel exec`, overlay", 2),
    ("`casel exec` of a read", "`codex sandbox`", None),
    ("API, overlay", "`docker exec`", 0.5),
    ("API, overlay", "bare bubblewrap overlay", None),
    ("API, overlay, 300,000 files", "API, overlay", 1.3),
    ("`casel exec`, Landlock", "`casel exec`, overlay", None),
    ("Landlock's runner alone", "bubblewrap's runner alone", None),
    ("1,000 `chmod`s, Landlock", "1,000 `chmod`s, bubblewrap", None),
    ("API, worktree", "`docker run --rm`", 2),
    ("API, docker", "`docker exec`", 2),
    ("`casel exec`, docker", "`docker exec`", 2),
]


def api(root: Path, backend: str) -> Callable[[], object]:
    workspace = Workspace.open(root, backend, IMAGE)

    def once() -> None:
        outcome = workspace.execute(EDIT)
        if outcome.status != "committed" or not outcome.changes:
            raise SystemExit(f"the edit was not applied: {outcome}")

    return once


def landlock(root: Path, scratch: Path) -> dict[str, Callable[[], object]]:
    """As where namespaces are refused. Its monitor is asked about each `chmod`."""
    folders = Workspace.open(root).folders
    runner, found = examined(folders)
    if found.obstacle:
        return {}
    (failing := scratch / "failing").mkdir()
    (failing / "bwrap").symlink_to(shutil.which("false") or "")
    other = repository(scratch / "landlock", 10_000)
    edit = process(other, "env", f"PATH={failing}:{os.environ['PATH']}", CASEL, "exec", "-c", EDIT)
    work = {"`casel exec`, Landlock": edit}
    view, chmod = [Mount(str(root), str(root))], ("chmod", "644", *["src/0/2.txt"] * 1000)
    for name, one in ("Landlock", runner), ("bubblewrap", Bubblewrap(folders, "")):
        work[f"{name}'s runner alone"] = partial(one.run, Command(("true",), str(root)), view)
        work[f"1,000 `chmod`s, {name}"] = partial(one.run, Command(chmod, str(root)), view)
    return work


def peers(root: Path, scratch: Path) -> dict[str, Callable[[], object]]:
    layers = [tempfile.mkdtemp(dir=scratch) for _ in range(2)]
    overlay = ("--overlay-src", str(root), "--overlay", *layers, str(root))
    bwrap = ("bwrap", "--unshare-all", "--ro-bind", "/", "/", *overlay, "bash", "-c", PEER_EDIT)
    files = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
    settings = {"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": files}
    (scratch / "srt.json").write_text(json.dumps(settings))
    codex = (
        "codex",
        "sandbox",
        "-c",
        'sandbox_mode="workspace-write"',
        "--",
        "bash",
        "-c",
        PEER_EDIT,
    )
    found = {
        "bare Python": (sys.executable, "-c", "pass"),
        "bare bubblewrap overlay": bwrap,
        "`srt -c`": ("srt", "--settings", str(scratch / "srt.json"), "-c", PEER_EDIT),
        "`codex sandbox`": (native(codex[0]), *codex[1:]),
    }
    return {name: process(root, *argv) for name, argv in found.items() if shutil.which(argv[0])}


def native(program: str) -> str:
    """npm's `codex` is a Node script that starts the real one; its time is not Codex's."""
    script = Path(shutil.which(program) or program).resolve()
    programs = script.parents[2].glob(f"**/vendor/*/*/{program}") if script.exists() else ()
    return str(next(iter(programs), program))


def measure(root: Path, scratch: Path) -> dict[str, float]:
    start_resident(root)
    edit = (CASEL, "exec", "--backend", "overlay", "-c", EDIT)
    start_resident(live := repository(scratch / "live", 10_000))
    process(live, CASEL, "exec", "-c", "sleep 3600 > job.log &")()
    quick = {
        "`casel exec`, overlay": process(root, *edit),
        "`casel exec`, in place beside a job": process(live, *edit),
        "without the resident process": process(root, "env", "CASEL_RESIDENT=0", *edit),
        "`casel exec` of a read": process(root, CASEL, "exec", "-c", "cat src/0/0.txt"),
        "API, overlay": api(root, "overlay"),
        "API, overlay, 300,000 files": api(repository(scratch / "large", 100_000), "overlay"),
        **landlock(root, scratch),
        **peers(root, scratch),
    }
    slow = {"API, worktree": api(root, "worktree")}
    if subprocess.run(f"docker image inspect {IMAGE}", shell=True, capture_output=True).returncode:
        return medians(quick, 30) | medians(slow, 10)
    user = f"--user={os.getuid()}:{os.getgid()}"
    run = ("docker", "run", "--rm", "--network=none", user, f"-v{root}:/w", "-w/w")
    container = subprocess.check_output([*run, "-d", IMAGE, "sleep", "600"], text=True).strip()
    try:
        quick["`docker exec`"] = process(root, "docker", "exec", container, "bash", "-c", PEER_EDIT)
        slow["`docker run --rm`"] = process(root, *run, IMAGE, "bash", "-c", PEER_EDIT)
        quick["API, docker"] = api(root, "docker")
        in_docker = ("--backend", "docker", "--image", IMAGE, "-c", EDIT)
        quick["`casel exec`, docker"] = process(root, CASEL, "exec", *in_docker)
        return medians(quick, 30) | medians(slow, 10)
    finally:
        subprocess.run(["docker", "kill", container], capture_output=True)


def peak_megabytes(root: Path, command: str) -> float:
    """A child's peak starts at its parent's size, so a small process stands between."""
    casel = ["env", "CASEL_RESIDENT=0", CASEL]  # or the work would be done by no child of ours
    argv = [sys.executable, "-c", PEAK, *casel, "exec", "--json", "-c", command]
    return int(subprocess.check_output(argv, cwd=root, stdin=subprocess.DEVNULL)) / 1000


def main() -> None:
    with scratch_folder() as scratch:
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
