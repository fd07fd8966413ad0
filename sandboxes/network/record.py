"""What a command tried to reach, and what the user is told about it."""

from casel.sandboxes.base import Result
from casel.sandboxes.hosts import Hosts

_MAX_HOSTS = 200  # of each kind; a crawler must not fill the journal
_MAX_NAMED = 8


class Record:
    """Each change is one operation on a dict, so the connections' threads need no lock."""

    def __init__(self) -> None:
        self.had_effects = False  # something other than a download was let through
        self._reached: dict[str, None] = {}
        self._blocked: dict[str, str] = {}
        self._notes: dict[str, None] = {}

    def reached(self, host: str) -> None:
        if len(self._reached) < _MAX_HOSTS:
            self._reached[host] = None

    def blocked(self, host: str, why: str) -> None:
        if len(self._blocked) < _MAX_HOSTS:
            self._blocked.setdefault(host, why)

    def note(self, text: str) -> None:
        if len(self._notes) < _MAX_NAMED:
            self._notes[text] = None

    def added_to(self, result: Result, listed: tuple[str, ...]) -> Result:
        """`listed` are the hosts that the settings open already."""
        blocked = dict(self._blocked)
        notes = list(self._notes)
        for why in dict.fromkeys(blocked.values()):
            hosts = sorted(host for host in blocked if blocked[host] == why)
            notes.append(_blocked_note(hosts, why, listed))
        return result._replace(
            hosts=Hosts(tuple(sorted(self._reached)), tuple(sorted(blocked))),
            notes=(*notes, *result.notes),
            reached_out=result.reached_out or self.had_effects,
        )


def _blocked_note(hosts: list[str], why: str, listed: tuple[str, ...]) -> str:
    named = hosts[:_MAX_NAMED]
    more = f" and {len(hosts) - len(named)} more" if hosts != named else ""
    setting = ", ".join(f'"{host}"' for host in (*listed, *named))
    return (
        f"the sandbox blocked {', '.join(named)}{more} ({why}); "
        f"`network = [{setting}]` under [sandbox] opens {'it' if len(hosts) == 1 else 'them'}"
    )
