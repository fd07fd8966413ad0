"""An environment for mini-swe-agent: `--environment-class casel.agents.hosts.mini.Environment`."""

import os
import platform
from typing import Any

from minisweagent.exceptions import Submitted
from pydantic import BaseModel

from casel.agents.hosts.finish import judge
from casel.gates import trees
from casel.gates.verification.edits import verified
from casel.harness.actions import Action
from casel.harness.journal import new_id
from casel.harness.messages import messages_for
from casel.harness.workspace import Workspace
from casel.sandboxes import errors

SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


class Config(BaseModel):
    cwd: str = ""
    env: dict[str, str] = {}
    timeout: int = 30


class Environment:
    """Runs each command through casel, and takes a submission only when the gate passes."""

    def __init__(self, **settings: Any) -> None:
        self.config = Config(**settings)
        self._cwd = os.path.realpath(self.config.cwd or ".")
        self._ws = Workspace.open(self._cwd)
        # Said now, and not when the model's work has been paid for.
        if not any("milestone" in check.when for check in self._ws.settings.check):
            raise errors.UsageError("no check would judge the submission: run `casel init` first")
        if not self._ws.sandbox.runner.confined and self._ws.settings.sandbox.backend == "auto":
            raise errors.UsageError(
                "commands would not be confined here: see `casel doctor`, "
                'or accept that with `backend = "worktree"` under [sandbox]'
            )
        self._base = trees.commit_of(self._ws.root, "HEAD")
        self._trajectory = f"mini-{new_id()}"

    def execute(
        self, action: dict[str, Any], cwd: str = "", *, timeout: int | None = None
    ) -> dict[str, Any]:
        try:
            return self._execute(action.get("command", ""), cwd, timeout or self.config.timeout)
        except errors.CaselError as error:
            return _observation("", error.status, f"casel: {error}")

    def _execute(self, command: str, cwd: str, timeout: int) -> dict[str, Any]:
        folder = os.path.realpath(os.path.join(self._cwd, cwd))
        action = Action(
            command=command,
            cwd=os.path.relpath(folder, self._ws.root),
            role="mini",
            trajectory=self._trajectory,
            turn=self._trajectory,
        )
        outcome = self._ws.execute(
            action, keep_on_failure="always", timeout=timeout, env=self.config.env
        )
        outcome = verified(self._ws, outcome)
        first, _, submission = outcome.stdout.lstrip().partition("\n")
        if first.strip() == SUBMIT and outcome.exit_status == errors.DONE:
            return self._submit(submission)
        parts = (
            outcome.stdout,
            outcome.stderr,
            *(f"casel: {line}" for line in messages_for(outcome)),
        )
        output = "".join(part if part.endswith("\n") else f"{part}\n" for part in parts if part)
        late = f"The command timed out after {timeout} s." if outcome.timed_out else ""
        return _observation(output, outcome.exit_status, late)

    def _submit(self, submission: str) -> dict[str, Any]:
        verdict = judge(self._ws, "milestone", self._base)
        if verdict.verdict != "pass":
            refusal = f"casel: the submission is refused.\n{verdict.report()}"
            return _observation(refusal, verdict.exit_status)
        extra = {"exit_status": "Submitted", "submission": submission}
        raise Submitted({"role": "exit", "content": submission, "extra": extra})

    def get_template_vars(self, **extra: Any) -> dict[str, Any]:
        return {**self.config.model_dump(), **platform.uname()._asdict(), **os.environ, **extra}

    def serialize(self) -> dict[str, Any]:
        kind = f"{type(self).__module__}.{type(self).__name__}"
        config = {"environment": self.config.model_dump(mode="json"), "environment_type": kind}
        return {"info": {"config": config}}


def _observation(output: str, status: int, problem: str = "") -> dict[str, Any]:
    return {"output": output, "returncode": status, "exception_info": problem}
