"""What the adapters need to know of a command's text. The router does the reading."""

from casel.agents.hosts.call import Call
from casel.harness.actions import Action, Route
from casel.harness.analysis.result import Analysis


def is_plain(found: Analysis) -> bool:
    """Only lists and pipes of commands, with nothing left to expand."""
    return found.shell.parsed and found.shell.simple and found.shell.expander.literal


def only_reads(route: Route) -> bool:
    return route.assessment.reversibility == "read-only" and route.mode in ("direct", "sandbox")


def note_for(call: Call, action: Action) -> str:
    """The hints that casel prints name its own commands, which an agent cannot use."""
    if "casel" not in action.command:
        return ""
    if any(part.words[0] == "casel" for part, _ in call.analyse(action).calls):
        return "only the user can read casel's log, or undo; to end a job, use `kill` or `pkill`"
    return ""
