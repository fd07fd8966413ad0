"""What the adapters need to know of a command's text. The router does the reading."""

from casel.harness.actions import Route
from casel.harness.router.survey import Survey


def is_plain(found: Survey) -> bool:
    """Only lists and pipes of commands, with nothing left to expand."""
    return found.shell.parsed and found.shell.simple and found.shell.expander.literal


def only_reads(route: Route) -> bool:
    return route.assessment.reversibility == "read-only" and route.mode in ("direct", "sandbox")
