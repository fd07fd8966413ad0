"""What callers pass an action's outcome through, so that its edit is verified if that mode wins.

Every action comes by here, so each later step is imported only when it is reached.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from casel.sandboxes.errors import CaselError

if TYPE_CHECKING:
    from casel.harness.actions import Outcome
    from casel.harness.workspace import Workspace


def verified(
    ws: Workspace, outcome: Outcome, *, check_follows: bool = False, seconds: float = math.inf
) -> Outcome:
    """The outcome, with what the edit broke if it was verified.

    With `check_follows`, the turn's checks run before the agent hears anything, so only
    `verify = "always"` runs tests now. It gives up after `seconds`.
    """
    if outcome.status != "committed" or not outcome.changes or outcome.job:
        return outcome
    try:
        if not ws.settings.turn_checks:
            return outcome
        from casel.gates.verification.routing import RUNS, enter_in_ledger

        settings = ws.settings.router
        if enter_in_ledger(ws, outcome.id, check_follows, seconds) != "verify":
            return outcome
        from casel.gates.verification.check import verify

        if settings.verify == "auto":
            seconds = min(seconds, RUNS * settings.verify_seconds)
        return verify(ws, outcome, seconds)
    except (CaselError, OSError) as error:  # the edit stands, and its outcome must be told
        return outcome._replace(notes=(*outcome.notes, f"not verified: {error}"))
