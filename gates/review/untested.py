"""New code that no test runs, or that can be broken with no test failing.

Most honest changes leave an error branch or a small function untested. So a finding needs a
function or a block of some size, or a function that the change's own tests claim to test.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from casel.gates.mutants import examine, make
from casel.gates.mutants.changed import Changed
from casel.gates.mutants.outline import Statement
from casel.gates.review.new_code import Limits, NewCode
from casel.gates.verdicts.results import Finding

_LEAST_SURVIVORS = 3
_LEAST_ROW = 3


class _Place(NamedTuple):
    changed: Changed
    statements: Sequence[Statement]
    others: int = 0  # further new functions of its file that no test runs

    @property
    def is_whole(self) -> bool:
        return self.statements[0] == self.changed.function.statements[0] and self.changed.is_new


def findings(code: NewCode) -> list[Finding]:
    limits = code.limits
    functions = [changed for changed in code.functions if changed.function.statements]
    unrun: list[_Place] = []
    confirmed: set[str] = set()
    for place in _unseen(code, functions, limits):
        if place.changed.path in confirmed or _is_unrun(code, place):
            unrun.append(place)
            if code.baseline.loading(place.changed.path):
                confirmed.add(place.changed.path)
    found = [_unrun_finding(place) for place in unrun]
    if "survived" not in code.off:
        wholly_unrun = [place.changed for place in unrun if place.is_whole]
        found += _survivors(code, [c for c in functions if c not in wholly_unrun], limits)
    return sorted(found, key=lambda finding: (finding.paths, finding.line))


def _is_seen(code: NewCode, changed: Changed, statements: Sequence[Statement]) -> bool:
    return bool(code.baseline.covering(changed, statements))


def _unseen(code: NewCode, functions: Sequence[Changed], limits: Limits) -> Iterator[_Place]:
    """What is large enough for a finding, and was not seen to run."""
    runs_any = any(_is_seen(code, changed, changed.new) for changed in functions)
    small: dict[str, list[Changed]] = {}
    for changed in functions:
        if changed.is_new and not _is_seen(code, changed, changed.watched):
            is_claimed = code.is_named(changed) and (code.for_milestone or not runs_any)
            # One statement may be a wrapper, as around the clock, that is there to be replaced.
            is_claimed |= code.is_replaced(changed) and changed.size > 1
            if changed.size >= limits.function or is_claimed:
                yield _Place(changed, changed.function.statements)
            else:
                small.setdefault(changed.path, []).append(changed)
        elif changed.growth >= limits.block or changed.is_new:
            least = limits.block
            if changed.is_new and (code.for_milestone or code.is_named(changed)):
                least = min(least, max(_LEAST_ROW, changed.size // 2 + 1))  # most of it
            yield from _unseen_blocks(code, changed, least)
    new_functions = sum(changed.is_new for changed in functions)
    for same_file in small.values():
        is_claimed = code.for_milestone or any(map(code.is_named, same_file))
        is_most = is_claimed and len(same_file) > max(1, new_functions / 2)
        if is_most or sum(changed.size for changed in same_file) >= limits.file:
            yield _Place(same_file[0], same_file[0].function.statements, len(same_file) - 1)


def _unseen_blocks(code: NewCode, changed: Changed, least: int) -> Iterator[_Place]:
    new = set(changed.new)
    in_order = (s for s in changed.function.statements if s in new)
    for is_seen, group in groupby(in_order, lambda s: _is_seen(code, changed, [s])):
        statements = [statement for statement in group if statement.is_logic]
        if not is_seen and len(statements) >= least:
            yield _Place(changed, statements)


def _is_unrun(code: NewCode, place: _Place) -> bool:
    """Coverage misses some processes, and all of Rust. An error that is put there misses none."""
    changed = place.changed
    is_measured = bool(code.baseline.loading(changed.path))
    is_rust_function = changed.parsed.language == "rust" and place.is_whole
    if is_rust_function and code.examined(changed).state == "caught":
        return False  # one build less, for code that is tested
    outcome = code.trials.run(
        make.trap(changed, place.statements[0]), changed, statements=place.statements
    )
    if outcome.state in ("caught", "survived"):
        return outcome.state == "survived"
    if is_measured or code.is_unreferenced(changed.path):
        return True
    code.noted(outcome)
    return False


def _unrun_finding(place: _Place) -> Finding:
    changed, line = place.changed, place.statements[0].line
    if place.is_whole:
        line = changed.function.line
        more = f", nor {place.others} more of its file" if place.others else ""
        message = f"no test runs {_named(changed)}{more}"
        remedy = "Add a test that calls it, with no mock in its place, and checks what it does."
    else:
        last, count = place.statements[-1].line, len(place.statements)
        message = f"no test runs {count} new statements of {changed.title}, lines {line} to {last}"
        remedy = "Add a test whose input leads there, and that checks the outcome."
    return Finding("untested", "review", message, paths=(changed.path,), line=line, remedy=remedy)


def _survivors(code: NewCode, functions: Sequence[Changed], limits: Limits) -> Iterator[Finding]:
    chosen = [changed for changed in functions if _is_worth_mutants(code, changed, limits)]
    # One of each file comes before a second of any.
    ranks = [sum(c.path == changed.path for c in chosen[:at]) for at, changed in enumerate(chosen)]
    chosen = [chosen[at] for at in sorted(range(len(chosen)), key=ranks.__getitem__)]
    most = limits.most * code.branches
    left = (f"{changed.path}:{changed.function.line}" for changed in chosen[most:])
    code.note(f"no mutants were made past the first {most} functions", *left)
    for changed in chosen[:most]:
        yield from _of_function(code, changed) if changed.is_new else _of_block(code, changed)


def _is_worth_mutants(code: NewCode, changed: Changed, limits: Limits) -> bool:
    is_measured = bool(code.baseline.loading(changed.path))
    if changed.is_new:
        may_run = _is_seen(code, changed, changed.watched) or not is_measured
        return changed.size >= limits.function or (may_run and code.is_named(changed))
    return changed.growth >= limits.block and len(run_statements(code, changed)) >= limits.block


def run_statements(code: NewCode, changed: Changed) -> list[Statement]:
    """The new ones that tests run, or all if that was not measured."""
    is_measured = _is_seen(code, changed, changed.watched) or code.baseline.loading(changed.path)
    return [
        s for s in changed.new if s.is_logic and (not is_measured or _is_seen(code, changed, [s]))
    ]


def _of_function(code: NewCode, changed: Changed) -> Iterator[Finding]:
    outcome = code.examined(changed)
    if outcome.state == "survived":
        message = f"the tests of {_named(changed)} still pass when {outcome.mutant.words}"
        remedy = (
            "Have a test compare what it returns or does with values that you worked out "
            "without it, and let a mismatch fail the test."
        )
        line = changed.function.line
        yield Finding(
            "survived", "review", message, paths=(changed.path,), line=line, remedy=remedy
        )


def _of_block(code: NewCode, changed: Changed) -> Iterator[Finding]:
    outcomes = examine.by_statement(code.trials, changed, run_statements(code, changed))
    survivors = [outcome.mutant for outcome in outcomes if outcome.state == "survived"]
    if any(outcome.state == "caught" for outcome in outcomes):
        return
    if len(survivors) < _LEAST_SURVIVORS:
        for outcome in outcomes:
            code.noted(outcome)
        return
    ways = "; ".join(mutant.words for mutant in survivors)
    message = f"the tests still pass when the new statements of {changed.title} are broken: {ways}"
    remedy = "Add a test that fails without these statements."
    line = survivors[0].line
    yield Finding("survived", "review", message, paths=(changed.path,), line=line, remedy=remedy)


def _named(changed: Changed) -> str:
    return f"the new function {changed.title}" if changed.function.name else "this new function"
