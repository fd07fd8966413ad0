"""What one step leaves for the next, in files that the action passes on as artifacts."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from casel.agents.github.api import GitHub, variable
from casel.sandboxes.errors import UsageError

_TRUSTED_EVENTS = ("issues", "issue_comment")  # these run the default branch's workflow


class Result(BaseModel):
    """The job that publishes takes it as data: an unconfined agent could have written it."""

    comment: str
    run: Annotated[str, Field(pattern=r"^\w{0,40}$")] = ""
    title: str = ""
    report: str = ""
    closes: bool = False


class Files:
    def __init__(self) -> None:
        folder = Path(variable("RUNNER_TEMP"), "casel-issue")
        self.order = folder / "order.json"
        self.carry = folder / "run/run.casel"
        self.page = folder / "run/report.html"
        self.result = folder / "result/result.json"
        self.bundle = folder / "result/branch.bundle"
        for file in (self.carry, self.result):
            file.parent.mkdir(parents=True, exist_ok=True)

    def leave(self, result: Result) -> None:
        self.result.write_text(result.model_dump_json(), encoding="utf-8")


def artifact_of(issue: int) -> str:
    return f"casel-issue-{issue}"


def latest_saved(github: GitHub, issue: int) -> int:
    """The workflow run that last saved the issue's run.

    A saved run names the agent's command, and a fork's pull request can upload an artifact of
    any name. So only this workflow's own count.
    """
    workflow = github.workflow_run(int(variable("GITHUB_RUN_ID")))["workflow_id"]
    artifacts = github.artifacts(artifact_of(issue))
    for artifact in sorted(artifacts, key=lambda a: (a["created_at"], a["id"]), reverse=True):
        maker = github.workflow_run(artifact["workflow_run"]["id"])
        if maker["workflow_id"] == workflow and maker["event"] in _TRUSTED_EVENTS:
            if artifact["expired"]:
                break
            return int(maker["id"])
    raise UsageError("this issue has no saved run, or it has expired: add the label to start one")
