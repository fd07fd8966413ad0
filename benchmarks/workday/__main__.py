"""Play a working day under bash and under casel, and print each difference and each hold.

Exits 0 if there is none, and each planted accident was held or undone.

  python -m benchmarks.workday
  python -m benchmarks.workday django --steps 14-50 --keep
  python -m benchmarks.workday --against bash
  python -m benchmarks.workday vite --claude
"""

import argparse
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.workday import accidents, claude, compare, day
from benchmarks.workday.day import Day, Observation, Step
from benchmarks.workday.hosts import BashHost, CaselHost
from benchmarks.workday.machine import Machine, temporary_machine
from casel.harness.text import printable

APPS = ("vite", "django")


class Played(NamedTuple):
    steps: dict[int, Observation]
    accidents: dict[int, str]
    seconds: float


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.workday",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("apps", nargs="*", default=APPS, metavar="APP", help="vite, django, or a day's TOML file")
    add("--steps", type=_span, default="1-", metavar="A-B", help="plain bash takes those before A")
    add("--against", choices=("casel", "bash"), default="casel", help="bash tests the day itself")
    add("--claude", action="store_true", help="through Claude Code, from after the last download")
    add("--list", action="store_true", help="print the numbered steps, and play nothing")
    add("--keep", action="store_true", help="leave both sides' files, outputs and journals")
    args = parser.parse_args()
    files = [
        Path(__file__).with_name(f"{app}.toml") if app in APPS else Path(app) for app in args.apps
    ]
    for file in files:
        if not file.is_file():
            parser.error(f"{file} is neither {', '.join(APPS)} nor a file")
    failed = False
    for file in files:
        with temporary_machine(args.keep) as machine:
            today = day.load(file, machine.placeholders)
            if not (steps := _chosen(today, args)):
                parser.error(f"{today.name} has no step to play in that range")
            if args.list:
                print(*(f"{today.name} {step.number}: {step}" for step in steps), sep="\n")
            else:
                failed |= not _compare(machine, today, steps, args)
    return int(failed)


def _span(text: str) -> range:
    first, dash, last = text.partition("-")
    return range(int(first or 1), int((last if dash else first) or sys.maxsize - 1) + 1)


def _chosen(today: Day, args: argparse.Namespace) -> list[Step]:
    steps = [step for step in today.steps if step.number in args.steps]
    if not args.claude:
        return steps
    last_download = max((step.number for step in today.steps if step.downloads), default=0)
    return [step for step in steps if step.number > last_download and not step.destroys]


def _play(
    machine: Machine, today: Day, steps: list[Step], with_casel: bool, in_claude: bool
) -> Played:
    before = BashHost(machine)
    for step in today.steps[: steps[0].number - 1]:
        if not step.destroys:
            before.take(step)
    started = time.monotonic()
    if in_claude:
        return Played(claude.play(machine, steps, with_casel), {}, time.monotonic() - started)
    host = CaselHost(machine) if with_casel else BashHost(machine)
    host.cwd = before.cwd
    seen, results = {}, {}
    for step in steps:
        if step.destroys:
            results[step.number] = accidents.play(host, step)
        else:
            seen[step.number] = host.take(step)
    return Played(seen, results, time.monotonic() - started)


def _compare(machine: Machine, today: Day, steps: list[Step], args: argparse.Namespace) -> bool:
    """Play both sides and print the result. Returns whether the day passed."""
    with_casel = args.against == "casel"
    print(f"\n## {today.name}: bash (-), then {args.against} (+)\n", flush=True)
    with machine.playing(today, "first"):
        first = _play(machine, today, steps, False, args.claude)
    with machine.playing(today, "second"):
        second = _play(machine, today, steps, with_casel, args.claude)
    sides = compare.Side(machine.folder / "first"), compare.Side(machine.folder / "second")
    different = holds = wrong = caught = 0
    for step in steps:
        if step.destroys:
            results = first.accidents[step.number], second.accidents[step.number]
            is_safe = results[1] in ("held", "undone")
            caught += is_safe
            # An accident that bash survives proves nothing.
            wrong += results[0] != accidents.LOST or is_safe != with_casel
            _show(f"{step.number}: {step}", ["accident: {}, then {}".format(*results)])
            continue
        seen = first.steps[step.number], second.steps[step.number]
        lines = compare.in_step(sides, seen)
        different += bool(lines)
        # Claude Code does not count each status other than 0 as an error.
        is_checked = not step.stop and not (args.claude and step.status)
        if is_checked and seen[0].status != step.status:
            wrong += 1
            lines.append(f"the day is broken: bash gave status {seen[0].status}")
            lines.append((seen[0].stdout + seen[0].stderr)[-1000:])
        if seen[1].hold:
            holds += 1
            lines.append(seen[1].hold)
        if lines:
            _show(f"{step.number}: {step}", [*lines, *seen[1].messages])
    trees = list(compare.in_trees(*sides))
    for lines in trees:
        _show("at the end", lines)
    print(
        "\n| App | Commands | File tools | Steps that differ | Final differences | Holds "
        "| Accidents held or undone | Time against bash |\n|---|--:|--:|--:|--:|--:|--:|--:|\n"
        f"| {today.name} | {sum(bool(step.run) for step in steps)} "
        f"| {sum(not step.run and not step.stop for step in steps)} | {different} | {len(trees)} "
        f"| {holds} | {caught} of {len(second.accidents)} "
        f"| {second.seconds / first.seconds:.2f} |"
    )
    if args.keep:
        print(f"\nBoth sides are in {machine.folder}")
    return not (different or trees or holds or wrong)


def _show(title: str, lines: list[str]) -> None:
    print(printable("\n".join([title, *lines]).replace("\n", "\n    ")))


if __name__ == "__main__":
    sys.exit(main())
