"""External changes that need no person, because the sandbox keeps them to the workspace."""

from casel.harness.actions import Situation
from casel.harness.analysis.result import Analysis, Part
from casel.harness.catalogue.usage import EXTERNAL
from casel.harness.settings import SandboxSettings

_WHY = {
    "processes": "signals processes, and the sandbox shows only the workspace's own jobs",
    "database": "migrates a database, and the sandbox reaches none outside the workspace",
    "loopback": "sends a request to a job of the workspace, or to a port that [sandbox] opens",
}


def confined_parts(
    analysis: Analysis, sandbox: SandboxSettings, situation: Situation
) -> list[Part]:
    """All parts, with the external ones as plain `run` if the sandbox confines each of them."""
    external = [part for part in analysis.parts if part.effect in EXTERNAL]
    has_jobs = situation.has_jobs or analysis.shell.background
    if not external or not all(_stays_inside(part, sandbox, has_jobs) for part in external):
        return analysis.parts
    if not situation.is_confined():
        return analysis.parts
    return [
        part._replace(effect="run", why=_WHY[part.target]) if part.target else part
        for part in analysis.parts
    ]


def _stays_inside(part: Part, sandbox: SandboxSettings, has_jobs: bool) -> bool:
    if part.target == "database":
        return not (sandbox.network or sandbox.ports or sandbox.sockets)
    if part.target == "loopback":
        # With neither, only a server of the host's can be meant.
        return part.port in sandbox.ports or (has_jobs and sandbox.network is not True)
    return part.target == "processes"
