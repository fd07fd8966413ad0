"""Show how a command would be routed, and why. Nothing is run.

With --batch, read JSON Lines from standard input and print one line of JSON for each. A line has
`command`; its optional `trajectory` and `exit_code` are history for that trajectory's later lines.

Examples:
  casel explain -c 'git push --force origin main'
  casel explain --edit 5c1e09ab
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from casel.cli.output import add_json_flag, emit, show
from casel.harness import home
from casel.harness.actions import Action, Route, Situation, Step
from casel.harness.jobs.registry import any_running
from casel.harness.router.choose import why_it_won
from casel.harness.router.failure import WINDOW
from casel.harness.router.route import Router
from casel.harness.settings import Settings
from casel.harness.settings.load import load
from casel.harness.shell.syntax import MAX_BYTES
from casel.sandboxes.errors import DONE, UsageError

_MAX_LINE = 8 * MAX_BYTES  # room for JSON's escapes
_NOT_RUN = ("clarify", "abstain")


class Line(NamedTuple):
    command: str
    trajectory: str | int | None
    exit_code: int | None


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("-c", dest="command", metavar="STRING", help="the command, as shell text")
    source.add_argument("--batch", action="store_true", help="read commands as JSON Lines")
    source.add_argument("--edit", metavar="ID", help="why an action's edit was verified, or not")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.edit is not None:
        return _explain_edit(args.edit, args.json)
    root = home.find_root()
    state = home.state_folder(root)
    settings = load(root, state)
    router = Router(settings, state)
    action = Action(cwd=os.path.relpath(os.getcwd(), root))
    situation = Situation(
        root, dict(os.environ), has_jobs=any_running(state, root), is_confined=cache(_is_confined)
    )
    if args.batch:
        for route, why in _batch(router, action, situation):
            emit(_as_json(route, settings, why))
            sys.stdout.flush()  # the caller may wait for this answer before it sends the next line
        return DONE
    route = router.route(action._replace(command=args.command), situation)
    why = why_it_won(route, router.policy, 0.0)
    if args.json:
        emit(_as_json(route, settings, why))
    else:
        show(_describe(route, settings, router.policy.threshold, why))
    return DONE


def _explain_edit(typed: str, as_json: bool) -> int:
    from casel.cli import worktrees
    from casel.gates.verdicts.plain_text import listing
    from casel.gates.verification.ledger import routed_edit

    worktree, id = worktrees.holder_of(typed)
    entry, edit = worktree.journal.entry(id), routed_edit(worktree.journal, id)
    if not entry:
        raise UsageError(f"no action has the id {typed!r}; see `casel log`")
    if not edit:
        raise UsageError(f"{id} applied no edit that a `turn` check could notice")
    if as_json:
        found = {"mode": edit.mode, "why": edit.reason, "p": edit.p, "J": edit.costs}
        found |= {"seconds": edit.seconds, "ledger": edit.spent, "signals": edit.features}
        emit({**found, "broke": None if edit.broke is None else entry.outcome.broke})
        return DONE
    result = {None: "not known", False: "no test", True: listing(entry.outcome.broke)}
    rows = [
        ("mode", f"{edit.mode}: {edit.reason}"),
        ("risk", f"p {edit.p:.3f} that it breaks a test; the ledger held {edit.spent:.3f}"),
        ("tests", "{:.1f} s of {:.1f} s".format(*edit.seconds) if edit.seconds else ""),
        ("signals", ", ".join(edit.features)),
        ("broke", result[edit.broke]),
    ]
    show(_table(rows))
    return DONE


def _is_confined() -> bool:
    from casel.harness.workspace import Workspace
    from casel.sandboxes.base import keeps_off_the_host

    return keeps_off_the_host(Workspace.open().sandbox.runner)


def _batch(router: Router, action: Action, fresh: Situation) -> Iterator[tuple[Route, str]]:
    situations: dict[str | int | None, Situation] = {}
    for line in _lines():
        situation = situations.get(line.trajectory, fresh)
        route = router.route(action._replace(command=line.command), situation)
        yield route, why_it_won(route, router.policy, situation.spent)
        if line.trajectory is not None:
            step = Step(line.command, None if line.exit_code is None else line.exit_code != 0)
            spent = route.assessment.risk if route.mode == "direct" else 0.0
            situations[line.trajectory] = situation._replace(
                history=(*situation.history, step)[-WINDOW:], spent=situation.spent + spent
            )


def _lines() -> Iterator[Line]:
    for number, raw in enumerate(iter(lambda: sys.stdin.buffer.readline(_MAX_LINE), b""), 1):
        try:
            if len(raw) == _MAX_LINE:
                raise ValueError(f"it is longer than {_MAX_LINE:,} bytes")
            if text := raw.decode("utf-8-sig").strip():
                yield _line(text)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"line {number} of the input: {error}") from None


def _line(text: str) -> Line:
    try:
        row = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error.msg} at column {error.colno})") from None
    if not isinstance(row, dict) or not isinstance(row.get("command"), str):
        raise ValueError('it must be an object with a string `command`, such as {"command": "ls"}')
    line = Line(row["command"], row.get("trajectory"), row.get("exit_code"))
    if not isinstance(line.trajectory, str | int | None):
        raise ValueError("`trajectory` must be a string or a whole number")
    if isinstance(line.exit_code, bool) or not isinstance(line.exit_code, int | None):
        raise ValueError("`exit_code` must be a whole number")
    return line


def _reach(route: Route, settings: Settings) -> list[str]:
    """What it would get beyond the workspace, from the router or from [sandbox]."""
    found, opened = route.assessment, settings.sandbox
    if route.mode in _NOT_RUN:
        return []
    if route.on_host or route.in_steps or route.mode == "approve" or opened.backend == "host":
        return ["host"]
    granted = {
        "network": found.network or opened.network is True,
        "hosts": opened.hosts,
        "services": found.services,
        "credentials": found.credential_env or found.credential_paths,
        **{key: getattr(opened, key) for key in ("ports", "env", "readable", "writable")},
    }
    return [name for name, given in granted.items() if given]


def _allow(route: Route) -> str:
    return "; ".join(rule.text for rule in route.allow)


def _as_json(route: Route, settings: Settings, why: str) -> dict[str, Any]:
    found = route.assessment
    return {
        "mode": route.mode,
        "reason": route.reason,
        "why": why or None,
        "reversibility": found.reversibility,
        "p": round(found.p, 6),
        "c": round(found.c, 6),
        "J": {mode: round(cost, 6) for mode, cost in route.costs.items()},
        "rule": route.rule or None,
        "signals": found.signals,
        "reach": _reach(route, settings),
        "dry_run": found.dry_run or None,
        "allow": _allow(route) or None,
    }


def _describe(route: Route, settings: Settings, threshold: float, why: str) -> str:
    found = route.assessment
    costs = sorted(route.costs.items(), key=lambda item: item[1])
    reach = ", ".join(_reach(route, settings)) or "the workspace only"
    rows = [
        ("mode", f"{route.mode}: {route.reason}"),
        ("rule", route.rule),
        ("allow", "" if route.in_steps else _allow(route)),
        ("effect", found.reversibility),
        ("risk", f"p {found.p:.3f} x c {found.c:.2f} = {found.risk:.3f} (threshold {threshold:g})"),
        ("J", ", ".join(f"{mode} {cost:.3f}" for mode, cost in costs)),
        ("why", why),
        ("then", _then(route, settings)),
        ("reach", "nothing runs" if route.mode in _NOT_RUN else reach),
        ("dry run", found.dry_run),
        *(("" if index else "signals", signal) for index, signal in enumerate(found.signals)),
    ]
    return _table(rows)


def _then(route: Route, settings: Settings) -> str:
    """What an edit does to the tests is known only once it has been measured."""
    is_checked = bool(settings.turn_checks)
    if not is_checked or route.assessment.reversibility != "reversible" or route.mode in _NOT_RUN:
        return ""
    return {
        "auto": "its edit is routed again, and may be verified: casel explain --edit ID",
        "always": "the tests that its edit can affect are run",
        "never": "",
    }[settings.router.verify]


def _table(rows: list[tuple[str, str]]) -> str:
    return "\n".join(f"{label:<9}{text}" for label, text in rows if text)
