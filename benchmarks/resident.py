"""What the resident processes cost while they wait, and whether they grow.

The repository has 10,000 tracked and 20,000 ignored files. Of the calls, one in ten is an edit by
`casel exec` and a question to the change feed; the others are the hook's decisions. Memory is the
sum over the resident process, its spare fork and the feed, with each shared page counted once.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
from timing import CASEL, medians, process, repository, scratch_folder, start_resident

from casel.harness.workspace import Workspace
from casel.sandboxes.views.feed import changed_since

IDLE_SECONDS = 10


def residents() -> list[psutil.Process]:
    files = Path(os.environ["CASEL_HOME"]).glob("resident/*/pid")
    found = [psutil.Process(int(file.read_text())) for file in sorted(files)]
    return [*found, *(spare for one in found for spare in one.children())]


def idle_row(calls: int) -> str:
    time.sleep(1)
    processes = residents()
    before = sum(sum(one.cpu_times()[:2]) for one in processes)
    time.sleep(IDLE_SECONDS)
    cpu = sum(sum(one.cpu_times()[:2]) for one in processes) - before
    memory = [one.memory_full_info() for one in processes]
    # Pages of libraries count in full, although other programs share them.
    megabytes = (memory[0].rss + memory[1].rss + sum(spare.uss for spare in memory[2:])) / 1e6
    descriptors = sum(one.num_fds() for one in processes)
    return f"| {calls:,} | {len(processes)} | {megabytes:.1f} | {descriptors} | {cpu * 1000:.0f} |"


def main(calls: str = "10000") -> None:
    with scratch_folder() as scratch:
        root = repository(scratch / "project", 10_000)
        pid = start_resident(root)
        folders, position = Workspace.open(root).folders, ""
        edit = process(root, CASEL, "exec", "-c", "sed -i y/ab/ba/ src/0/0.txt")
        event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(root)}
        event |= {"tool_name": "Bash", "tool_input": {"command": "git status"}}

        def ask_feed() -> None:
            nonlocal position
            paths, position, _ = changed_since(folders, position)
            if paths is None:
                raise SystemExit("the feed did not know what changed")

        position = changed_since(folders, "").position
        print(f"| After calls | Processes | MB | Descriptors | CPU ms in {IDLE_SECONDS} idle s |")
        print("|--:|--:|--:|--:|--:|")
        for number in range(1, int(calls) + 1):
            if number % 10:
                argv = [CASEL, "hook", "claude"]
                subprocess.check_output(argv, cwd=root, input=json.dumps(event).encode())
            else:
                edit()
                ask_feed()
            if number in (10, int(calls)):
                print(idle_row(number), flush=True)
        if residents()[0].pid != pid:
            raise SystemExit("the resident process was replaced on the way")

        def write_and_ask() -> None:
            (root / "src/0/1.txt").write_text("new\n")
            ask_feed()

        scan = process(root, "find", ".", "-newer", ".gitignore", "-size", "+1G")
        ms = medians({"feed": write_and_ask, "scan": scan}, 30)
        print("\n| The change feed, ms | A scan by `find`, ms | Ratio |\n|--:|--:|--:|")
        print(f"| {ms['feed']:.2f} | {ms['scan']:.0f} | {ms['feed'] / ms['scan']:.3f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
