"""The timeline, what waits for a person, and every version that an action replaced.

Invariant: a version is safe in the journal before it leaves the workspace, and a set of edits
is applied whole or not at all.
"""

import os
from typing import NamedTuple


class Record(NamedTuple):
    """What calibration learns from."""

    command: str
    failed: bool  # also by a later denial, undo or red gate
    c: float
    reversibility: str
    mode: str
    kind: str = "command"
    failed_at_once: bool = False  # by its exit status: all that the next action could know


def new_id() -> str:
    return os.urandom(4).hex()
