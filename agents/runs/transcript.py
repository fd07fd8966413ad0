"""The messages of a run's conversations, in one file that only grows.

The state says how much of the file counts, so what a kill left beyond that is written over.
"""

from collections.abc import Iterable

from casel.agents.models.api import Message
from casel.agents.runs import store
from casel.agents.runs.run import Run
from casel.sandboxes.system import system


class _Line(Message):
    role: str


def append(run: Run, role: str, messages: Iterable[Message]) -> None:
    state = run.state
    with open(run.folder / store.TRANSCRIPT, "ab") as file:
        file.truncate(state.transcript_bytes)
        for message in messages:
            message.text = message.text.encode(errors="replace").decode()
            line = _Line(role=role, **dict(message)).model_dump_json(exclude_defaults=True)
            state.transcript_bytes += file.write(f"{line}\n".encode())
        file.flush()
        system.sync(file.fileno())


def read(run: Run, role: str, start: int) -> list[Message] | None:
    """The role's messages from the byte `start` on. None if they are lost or damaged."""
    size = run.state.transcript_bytes - start
    try:
        with open(run.folder / store.TRANSCRIPT, "rb") as file:
            file.seek(start)
            content = file.read(size)
        lines = [_Line.model_validate_json(line) for line in content.splitlines()]
    except (FileNotFoundError, ValueError):
        return None
    return [line for line in lines if line.role == role] if len(content) == size else None
