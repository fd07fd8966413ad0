"""What was learned about a check, besides its result, while it ran on the candidate."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from casel.gates.checks.checkout import is_cargo_target
from casel.gates.checks.shell import Shell
from casel.gates.coverage.hits import Coverage


class Measurement(NamedTuple):
    coverage: Coverage
    builds: bool = False  # it leaves files that a later check may need
    disturbs: bool = False  # it fails when it is measured, and only then

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"coverage": self.coverage.as_json()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Measurement":
        return cls(Coverage.from_json(data["coverage"]), data["builds"], data["disturbs"])


def outputs(shell: Shell) -> set[str]:
    """What checks have left in the checkout, but for the caches of tools."""
    return {
        path
        for path in shell.checkout.extras(shell.contents)
        if "cache" not in os.path.basename(path).lower()
        and os.path.basename(path) != ".coverage"
        and not is_cargo_target(shell.contents, path)
    }
