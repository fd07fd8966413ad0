"""Decide what becomes of a trial's edits."""

from collections.abc import Sequence
from typing import NamedTuple

from casel.harness.actions import Action, Status
from casel.harness.effects import Risk
from casel.harness.effects.measure import Effects
from casel.harness.journal.changes import file_edits, without_folders
from casel.harness.journal.conflicts import ConflictError
from casel.harness.journal.paths import in_git, is_git_object, is_incidental
from casel.harness.journal.store import Edit, File, Version
from casel.harness.pipeline import Attempt, Files, Options
from casel.harness.text import count

_MAX_AT_STAKE = 200  # lines


class Decision(NamedTuple):
    status: Status
    reason: str
    edits: Sequence[Edit] = ()  # those to apply or to hold
    risks: Sequence[Risk] = ()
    rejected: bool = False


def decide(action: Action, attempt: Attempt, effects: Effects, options: Options) -> Decision:
    result, edits = attempt.result, attempt.edits
    is_dropped = result.timed_out or (result.exit_code and not options.keep_on_failure)
    if is_dropped and (path := _possibly_anothers(action, attempt, effects, options)):
        how = "it timed out" if result.timed_out else f"it failed with status {result.exit_code}"
        doubt = f"someone else may have changed {path}"
        return Decision("committed", f"{how}; its changes were applied, since {doubt}", edits)
    if result.timed_out:
        return Decision("discarded", f"timed out after {options.timeout:g} s; nothing was applied")
    if options.dry_run:
        risks = _risks(attempt, effects)
        verdict = f"it would wait: {describe(risks)}" if risks else "nothing was applied"
        return Decision("discarded", f"a dry run; {verdict}", risks=risks)

    failed = f"it failed with status {result.exit_code}"
    only_caches = all(edit.new and edit.path in effects.caches for edit in edits)
    if result.exit_code and not options.keep_on_failure:
        # Build output without the source edits behind it would pass for up to date.
        if edits and only_caches and not attempt.conflicts:
            return Decision("discarded", f"{failed}; only caches were applied", edits)
        hint = "; `--keep-on-failure` keeps conflicts to resolve" if effects.pauses_git else ""
        return Decision("discarded", f"{failed}; nothing was applied{hint}")
    keeps_deletions = options.keep_on_failure == "always" or effects.pauses_git
    if result.exit_code and effects.destroys and not keeps_deletions:
        return Decision(
            "discarded", f"{failed} after deleting or emptying a file; nothing was applied"
        )

    # Before the risks, or someone's edit would look like work about to be lost.
    if attempt.conflicts:
        if not (only_caches and effects.are_caches(attempt.conflicts)) or attempt.temporary.risks:
            return conflict(ConflictError(attempt.conflicts))
        return Decision("committed", "another command wrote the same caches; theirs stay")
    if options.permit and (why := options.permit(action, measured_paths(effects))):
        return Decision("refused", why)
    if options.check and effects.work and (why := options.check(*_both_sides(effects))):
        return Decision("discarded", why, rejected=True)
    if risks := _risks(attempt, effects):
        return Decision("pending", describe(risks), edits, risks)
    has_touched = any(not in_git(time.path) for time in attempt.times)
    if result.exit_code and (edits or has_touched or attempt.temporary.has_changes):
        return Decision("committed", f"{failed}; its changes were applied", edits)
    if result.exit_code:
        return Decision("discarded", f"{failed} and changed nothing")
    return Decision("committed", "", edits)


def _possibly_anothers(
    action: Action, attempt: Attempt, effects: Effects, options: Options
) -> str | None:
    """Taking back a command in place would also take back what a person did meanwhile."""
    if not (attempt.in_place and attempt.result.confined and attempt.edits) or options.check:
        return None
    from casel.harness.effects.mentions import unexplained_path

    path = unexplained_path(effects, action.command, action.cwd)
    if not path or _risks(attempt, effects):
        return None
    return None if options.permit and options.permit(action, measured_paths(effects)) else path


def _risks(attempt: Attempt, effects: Effects) -> list[Risk]:
    return [*effects.risks, *attempt.temporary.risks]


def conflict(error: ConflictError) -> Decision:
    return Decision("conflict", f"{error}; that version stays, and nothing was applied")


def stale(action: Action) -> Decision:
    why = f"{action.path} changed since it was read; nothing was written, and here it is"
    return Decision("conflict", why)


def disagreement(first: Attempt, one: Effects, second: Attempt, other: Effects) -> Decision | None:
    """Two trials from the same state must agree on the status and on the changed paths."""
    codes = first.result.exit_code, second.result.exit_code
    if codes[0] != codes[1]:
        how = f"exited with {codes[0]}, then with {codes[1]}"
    elif differing := set(measured_paths(one)) ^ set(measured_paths(other)):
        how = f"changed {min(differing)} only once"
    else:
        return None
    return Decision("discarded", f"tried twice, it {how}; nothing was applied", rejected=True)


def measured_paths(effects: Effects) -> list[str]:
    """Files, git's refs and index among them, less caches and objects."""
    return sorted(
        path
        for path, old, new in map(without_folders, effects.edits)
        if (old or new)
        and path not in effects.caches
        and not (in_git(path) and (is_git_object(path) or is_incidental(path)))
    )


def describe(risks: Sequence[Risk]) -> str:
    first = risks[0]
    more = f", and {count(len(risks) - 1, 'more thing')} at stake" if len(risks) > 1 else ""
    where = f" ({first.path})" if first.path else ""
    return f"it {first.what}{where}{more}"


def at_stake(risks: Sequence[Risk]) -> tuple[str, ...]:
    lines = [
        line
        for risk in risks
        for line in (f"{risk.path}: {risk.what}", *(f"    {text}" for text in risk.lines))
    ]
    more = [f"... and {len(lines) - _MAX_AT_STAKE:,} more lines"] if lines[_MAX_AT_STAKE:] else []
    return (*lines[:_MAX_AT_STAKE], *more)


def _both_sides(effects: Effects) -> tuple[Files, Files]:
    """The workspace holds one of them: which one depends on the view."""

    def file(version: Version | None) -> File | None:
        if not version or not version.digest:
            return None
        return File(version.mode, effects.journal.store.path(version.digest))

    edits = file_edits(effects.edits)
    return {e.path: file(e.old) for e in edits}, {e.path: file(e.new) for e in edits}
