"""Choose the mutants of one function, each by what became of the one before.

A well-tested function costs one mutant. The outcome is that of the mutant which settled it.
"""

from collections.abc import Collection, Sequence

from casel.gates.mutants import make
from casel.gates.mutants.changed import Changed
from casel.gates.mutants.outline import Statement
from casel.gates.mutants.trials import Outcome, Trials

_OF_STATEMENTS = 4


def as_a_whole(
    trials: Trials, changed: Changed, *, directly: bool, wanted: Collection[str] = ()
) -> Outcome:
    """Whether tests notice a wrong result, or else the loss of all that the function does.

    A test that calls it `directly` and only asks that there is a result, or what type or length it
    has, does not count. A caller in the product may well need no more, as with a key to sort by.
    """
    wrong, dropped = make.wrong_result(changed), make.wrong_result(changed, "lost")
    first = trials.run(wrong, changed, wanted) if wrong else None
    if first and first.state in ("caught", "late"):
        return first
    if first and first.state == "survived" and dropped and directly:
        is_looked_at = trials.run(dropped, changed, wanted, quick=True).state == "caught"
        if is_looked_at or trials.never_ends(changed):
            return first
    second = trials.run(make.empty(changed), changed, wanted)
    if first and first.state == "survived" and second.state == "broken" and directly:
        return first
    return second


def beyond_empty(trials: Trials, changed: Changed, caught: Outcome) -> Outcome:
    """Tests that expect an empty list, or loop over one, catch a wrong result too."""
    emptied = make.wrong_result(changed, "empty")
    if not emptied or caught.mutant != make.wrong_result(changed):
        return caught
    outcome = trials.run(emptied, changed)
    return outcome if outcome.state == "survived" else caught


def both_answers(trials: Trials, changed: Changed, wanted: Collection[str] = ()) -> Outcome:
    """For a function that says yes or no, tests must expect each."""
    yes = trials.run(make.constant(changed, True), changed, wanted)
    if yes.state != "caught":
        return yes
    no = trials.run(make.constant(changed, False), changed, wanted)
    return no._replace(tests=yes.tests | no.tests)


def by_statement(
    trials: Trials, changed: Changed, statements: Sequence[Statement], wanted: Collection[str] = ()
) -> list[Outcome]:
    """Up to the first that is caught."""
    outcomes = []
    for mutant in make.of_statements(changed, statements, _OF_STATEMENTS):
        outcomes.append(trials.run(mutant, changed, wanted))
        if outcomes[-1].state in ("caught", "late"):
            break
    return outcomes
