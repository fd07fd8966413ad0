"""What the person asked an agent host for. A prompt's actions are those of its turn."""

from casel.harness.actions import Event
from casel.harness.journal.store import digest_of
from casel.harness.journal.timeline import Journal

KIND = "prompt"


def id_for(turn: str) -> str:
    return digest_of(turn.encode(errors="replace"))[:8]


def record(journal: Journal, turn: str, role: str, trajectory: str, text: str) -> None:
    """`text` is empty where the host's hooks do not pass it on."""
    data = {"turn": turn, "trajectory": trajectory}
    journal.log(Event(KIND, text, id_for(turn), role, data=data))


def id_of(event: Event) -> str:
    """The id of the prompt that the event is or belongs to; empty if there is none."""
    turn = event.data.get("turn")
    return id_for(turn) if turn and not event.run else ""


def find(journal: Journal, id: str) -> Event | None:
    """None too for a turn from before prompts were recorded."""
    events = journal.events(id=id) if id else ()
    return next((event for event in events if event.kind == KIND), None)


def turn_of(journal: Journal, id: str) -> str:
    """Empty unless the id is a prompt's."""
    event = find(journal, id)
    return str(event.data["turn"]) if event else ""
