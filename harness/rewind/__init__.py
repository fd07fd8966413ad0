"""Show what went through casel, take it back, and bring it back again.

Invariant: nobody else's edit is shown as casel's or lost, and one redo returns from any undo.
"""

from typing import NamedTuple

from casel.harness.actions import FileChange


class Selection(NamedTuple):
    """Which changes are meant. At most one of the first four is set."""

    id: str = ""  # an action, a prompt, RUN or RUN/MILESTONE
    since: str = ""  # all after this id; with a final `^`, that action too
    last_prompt: bool = False
    whole_journal: bool = False
    paths: tuple[str, ...] = ()  # files and folders, from the root; "" is the root itself
    except_paths: tuple[str, ...] = ()


class Reversal(NamedTuple):
    """What an undo or a redo did, or in a dry run would do."""

    summary: str
    changes: tuple[FileChange, ...]
    notes: tuple[str, ...]
    ids: tuple[str, ...]
