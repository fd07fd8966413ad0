"""casel's tools over MCP. No tool approves: a person does, through elicitation or a terminal."""

import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from typing import Annotated, Any

from mcp.server.mcpserver import (
    AcceptedElicitation,
    Context,
    Elicit,
    ElicitationResult,
    MCPServer,
    Resolve,
)
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

from casel.agents.hosts import finish
from casel.agents.hosts.held import describe
from casel.gates.verdicts.verdict import Verdict
from casel.gates.verification.edits import verified
from casel.harness.actions import Action, Outcome
from casel.harness.home import is_agent
from casel.harness.journal import new_id, space
from casel.harness.journal.changes import MAX_DIFF
from casel.harness.messages import messages_for
from casel.harness.pipeline.policy import policy_of
from casel.harness.rewind import Selection
from casel.harness.rewind.patch import patch
from casel.harness.rewind.status import status as status_of
from casel.harness.rewind.status import summary
from casel.harness.text import cut_middle, printable
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import CaselError, FailedError, UsageError
from casel.sandboxes.runners.policy_mounts import hidden_paths

ROLE = "mcp"
INSTRUCTIONS = (
    "Run commands and change files through these tools: each action is tried in a sandbox and can "
    "be undone. Paths are from the project's root. An action with the status `pending` waits for "
    "the user: tell them, go on with other work, and look it up later with `outcome`."
)
_SECONDS_TO_VERIFY = 50  # a client may give up on a call after a minute
_TIMEOUT = 600
_SECONDS = f"seconds; by default {_TIMEOUT}, and no limit for a job"
_READS = ToolAnnotations(read_only_hint=True)

Reply = dict[str, Any]


class Consent(BaseModel):
    approve: bool = Field(description="Let this one action go ahead")


class Session:
    """One client's actions in one workspace."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._trajectory = f"{ROLE}-{new_id()}"
        self._held: dict[Action, str] = {}
        self._may_have_jobs: list[str] = []
        self._undoable: list[str] = []

    @contextmanager
    def workspace(self) -> Iterator[Workspace]:
        """Opened for each call, as tools run in threads and casel.toml may change."""
        try:
            yield Workspace.open(self._root)
        except (CaselError, OSError) as error:
            raise ToolError(str(error)) from None

    def propose(
        self,
        action: Action,
        resumed: bool = False,
        timeout: float | None = None,
        background: bool = False,
    ) -> Outcome:
        """A call comes again with the person's answer, and must then run nothing anew."""
        with self.workspace() as ws:
            if resumed and action in self._held and (outcome := ws.outcome(self._held[action])):
                return outcome
            own = action._replace(
                role=ROLE,
                trajectory=self._trajectory,
                cwd=self._relative(action.cwd),
                path=self._relative(action.path),
            )
            outcome = ws.execute(
                own, keep_on_failure="always", timeout=timeout, background=background
            )
            outcome = verified(ws, outcome, seconds=_SECONDS_TO_VERIFY)
        if outcome.job or outcome.status == "pending":
            self._may_have_jobs.append(outcome.id)
        if outcome.status == "pending":
            self._held[action] = outcome.id
        if outcome.status == "pending" or outcome.changes or outcome.mode != "direct":
            self._undoable.append(outcome.id)
        return outcome

    def settle(self, outcome: Outcome, answer: object) -> Reply:
        """Only a clear yes or no settles a request. A dismissed prompt leaves it waiting."""
        if not isinstance(answer, AcceptedElicitation) or not isinstance(answer.data, Consent):
            return _outcome_reply(outcome)
        if outcome.status != "pending":
            return _outcome_reply(outcome)
        with self.workspace() as ws:
            if answer.data.approve:
                return _outcome_reply(ws.approve(outcome.id))
            return _outcome_reply(ws.deny(outcome.id))

    def undo(self, id: str) -> Reply:
        with self.workspace() as ws:
            id = id or self._latest(ws)
            if id not in self._undoable:
                raise UsageError(f"{id!r} is no change of this session; the user can undo others")
            reversal = ws.undo(id)
        self._undoable.remove(id)
        changes = [{"path": change.path, "kind": change.kind} for change in reversal.changes]
        return {"id": id, "summary": reversal.summary, "changes": changes, "notes": reversal.notes}

    def stop(self, id: str) -> Reply:
        with self.workspace() as ws:
            outcome = ws.outcome(id)
            if not outcome or outcome.job not in self._jobs(ws):
                raise UsageError(f"{id!r} is no job of this session; the user can stop others")
            ws.stop(id)
            return _outcome_reply(ws.outcome(outcome.job) or outcome)

    def close(self) -> None:
        if self._may_have_jobs:
            with self.workspace() as ws:
                for job in self._jobs(ws):
                    ws.stop(job)

    def _jobs(self, ws: Workspace) -> list[str]:
        outcomes = filter(None, map(ws.outcome, self._may_have_jobs))
        return [outcome.job for outcome in outcomes if outcome.job]

    def _latest(self, ws: Workspace) -> str:
        for id in reversed(self._undoable):
            if (outcome := ws.outcome(id)) and outcome.status == "committed" and outcome.changes:
                return id
        raise FailedError("this session has changed no file that is left to undo")

    def _relative(self, path: str) -> str:
        if os.path.isabs(path):
            return os.path.relpath(path, self._root)
        return path


def build(root: str) -> MCPServer:
    session = Session(root)

    @asynccontextmanager
    async def lifespan(_: MCPServer) -> AsyncIterator[None]:
        with closing(session):
            yield

    server = MCPServer("casel", instructions=INSTRUCTIONS, lifespan=lifespan)
    _add_actions(server, session)
    _add_reads_and_reversals(server, session)
    _add_changes(server, session)
    _add_gates(server, session)
    return server


def _add_actions(server: MCPServer, session: Session) -> None:
    # The SDK fills `Resolve` parameters by itself; the model can neither see nor set them.
    def tried(
        ctx: Context, command: str, cwd: str, timeout: float | None, background: bool
    ) -> Outcome:
        resumed = ctx.input_responses is not None
        if timeout is None and not background:
            timeout = _TIMEOUT
        return session.propose(Action(command=command, cwd=cwd), resumed, timeout, background)

    def written(ctx: Context, path: str, content: str) -> Outcome:
        action = Action("write", path=path, content=content)
        return session.propose(action, ctx.input_responses is not None)

    def ask_to_run(
        ctx: Context, command: str, outcome: Annotated[Outcome, Resolve(tried)]
    ) -> Elicit[Consent] | None:
        return _question(ctx, command, outcome)

    def ask_to_write(
        ctx: Context, path: str, outcome: Annotated[Outcome, Resolve(written)]
    ) -> Elicit[Consent] | None:
        with session.workspace() as ws:
            return _question(ctx, f"write {path}\n{ws.diff(outcome.id)}", outcome)

    @server.tool()
    def execute(
        command: str,
        outcome: Annotated[Outcome, Resolve(tried)],
        answer: Annotated[ElicitationResult[Consent], Resolve(ask_to_run)],
        cwd: str = "",
        timeout: Annotated[float | None, Field(gt=0, le=86400, description=_SECONDS)] = None,
        background: Annotated[
            bool, Field(description="start it as a job, as for a server")
        ] = False,
    ) -> Reply:
        """Run a bash command in a sandbox, and apply what it did unless that loses work."""
        return session.settle(outcome, answer)

    @server.tool()
    def write(
        path: str,
        content: str,
        outcome: Annotated[Outcome, Resolve(written)],
        answer: Annotated[ElicitationResult[Consent], Resolve(ask_to_write)],
    ) -> Reply:
        """Create or replace a text file. One that changed since you read it is returned instead."""
        return session.settle(outcome, answer)


def _add_reads_and_reversals(server: MCPServer, session: Session) -> None:
    @server.tool(annotations=_READS)
    def read(path: str) -> Reply:
        """Read a text file; its text is in `stdout`."""
        return _outcome_reply(session.propose(Action("read", path=path)))

    @server.tool(annotations=_READS)
    def outcome(id: str) -> Reply:
        """Look up an action, such as one that waited for the user, or a job's output so far."""
        with session.workspace() as ws:
            if (found := ws.outcome(id)) is None:
                raise UsageError(f"there is no action {id!r}")
        return _outcome_reply(found)

    @server.tool()
    def stop(id: str) -> Reply:
        """End one of your jobs, and get its output."""
        return session.stop(id)

    @server.tool()
    def undo(id: str = "") -> Reply:
        """Take back one of your actions; by default the latest that changed a file."""
        return session.undo(id)


def _add_changes(server: MCPServer, session: Session) -> None:
    @server.tool(annotations=_READS)
    def status() -> Reply:
        """List the net changes made through casel, what waits for the user, and the jobs."""
        with session.workspace() as ws:
            return status_of(ws.journal, ws.root, _visible(ws, ())).as_json()

    @server.tool(annotations=_READS)
    def diff(paths: tuple[str, ...] = ()) -> str:
        """The net changes made through casel, without the user's own edits, as a patch."""
        with session.workspace() as ws, space.in_use(ws.journal):
            found = summary(ws.journal, ws.root, _visible(ws, paths))
            text = patch(ws.journal.store, ws.root, found.edits, binary=False)
        return cut_middle(text.decode(errors="replace"), MAX_DIFF)


def _visible(ws: Workspace, paths: Iterable[str]) -> Selection:
    """Without what `hide` under [sandbox] keeps from the agent."""

    def relative(names: Iterable[str]) -> tuple[str, ...]:
        found = (os.path.relpath(os.path.join(ws.root, name), ws.root) for name in names)
        return tuple("" if path == "." else path for path in found)

    hidden = hidden_paths(policy_of(ws.settings), ws.root)
    return Selection(paths=relative(paths), except_paths=relative(hidden))


def _add_gates(server: MCPServer, session: Session) -> None:
    @server.tool(annotations=_READS)
    def gate() -> Reply:
        """Run the project's checks on the working tree, and say what to mend."""
        with session.workspace() as ws:
            return _verdict_reply(finish.judge(ws, "milestone"))

    @server.tool()
    def complete_milestone(id: str) -> Reply:
        """Close a milestone of casel.toml. The gate must pass, with a new or mended test."""
        with session.workspace() as ws:
            verdict = finish.close_milestone(ws, id, ROLE)
        return {"closed": verdict.verdict == "pass", **_verdict_reply(verdict)}


def _question(ctx: Context, what: str, outcome: Outcome) -> Elicit[Consent] | None:
    declared = ctx.client_capabilities.elicitation if ctx.client_capabilities else None
    has_forms = declared is not None and (declared.form is not None or declared.url is None)
    if (outcome.status, outcome.mode) != ("pending", "approve") or not has_forms or is_agent():
        return None
    return Elicit(f"casel holds this action:\n{printable(what)}\n\n{describe(outcome)}", Consent)


def _outcome_reply(outcome: Outcome) -> Reply:
    return {**outcome.as_json(), "remarks": messages_for(outcome)}


def _verdict_reply(verdict: Verdict) -> Reply:
    return {"id": verdict.id, "verdict": verdict.verdict, "report": verdict.report()}
