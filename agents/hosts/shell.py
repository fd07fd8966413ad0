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
    """Where a trial's output would mislead an agent that expects a plain shell."""
    if "&" not in action.command and "casel" not in action.command:
        return ""
    found = call.analyse(action)
    programs = {part.words[0] for part, _ in found.calls}
    if "casel" in programs:
        return "the journal is hidden from commands: only the user can read the log, or undo"
    if found.shell.background and not programs & {"wait", "kill"}:
        return "background jobs ended with this command; to keep one, start it alone with `&`"
    return ""
