"""Judge one tree against its base."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from casel.gates.verdict import Verdict
from casel.harness.settings import Settings
from casel.harness.settings.gate import Moment
from casel.harness.settings.run import Milestone

if TYPE_CHECKING:
    from casel.harness.journal.store import File
    from casel.harness.workspace import Workspace


class Gate:
    def __init__(self, ws: Workspace) -> None:
        self.ws = ws

    def judge(
        self,
        tree: str,
        base: str,
        *,
        when: Moment = "merge",
        rules: Settings | None = None,
        milestone: Milestone | None = None,
        approved: bool = False,
        fresh: bool = False,
        run: str = "",
    ) -> Verdict:
        """Judge `tree` against the commit `base`, by the base's rules unless `rules` are given.

        With a `milestone`, its `accept` commands must pass, something must have changed, and
        there must be evidence. `approved` settles a review, and `fresh` uses no stored result.
        """
        raise NotImplementedError


def no_worse(ws: Workspace) -> Callable[[Mapping[str, File | None]], str | None]:
    """The pipeline's `check`: a reason to discard changes that break what works now."""
    raise NotImplementedError
