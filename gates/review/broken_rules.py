"""A casel.toml that the next gate could not read."""

from collections.abc import Iterator

from casel.gates.review.change import Change
from casel.gates.verdicts.results import Finding
from casel.harness.settings.load import FILE, parse
from casel.sandboxes.errors import UsageError


def findings(change: Change) -> Iterator[Finding]:
    if FILE not in change.paths:
        return
    try:
        parse(change.candidate.read(FILE))
    except UsageError as error:
        yield Finding("rules", "fail", str(error), paths=(FILE,))
