"""The values that all parts share.

They are named tuples because `dataclasses` costs more to import than a trial takes to run.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from casel.sandboxes import errors
from casel.sandboxes.hosts import Hosts

Mode = Literal["direct", "verify", "sandbox", "clarify", "approve", "abstain"]
Reversibility = Literal["read-only", "reversible", "compensable", "irreversible"]
Status = Literal["committed", "discarded", "pending", "refused", "conflict", "unknown", "running"]


class Action(NamedTuple):
    """One thing that a person or an agent proposes.

    | kind    | uses                                                                    |
    | command | `command`, shell text, run in `cwd`                                     |
    | read    | `path`, from `line` on                                                  |
    | write   | `path`, `content`                                                       |
    | edit    | `path`; the one occurrence of `old` becomes `content`                   |
    | import  | `paths` become what they are in the folder `source`; missing is deleted |
    | ask     | `content`, a question for the person                                    |
    """

    kind: Literal["command", "read", "write", "edit", "import", "ask"] = "command"
    command: str = ""
    cwd: str = ""  # from the workspace's root, as are `path` and `paths`
    path: str = ""
    content: str = ""
    old: str = ""
    source: str = ""
    paths: tuple[str, ...] = ()
    on_host: bool = False  # asks for approval to run outside the sandbox
    id: str = ""  # an id that is already in the journal returns its outcome and runs nothing
    role: str = ""  # who proposed it; empty for a person
    trajectory: str = ""  # the actions that share history, a ledger and what was read
    run: str = ""
    milestone: str = ""
    turn: str = ""  # a bare `undo` takes back all actions of the latest turn
    line: int = 1

    @property
    def summary(self) -> str:
        if self.kind == "command":
            return self.command
        if self.kind == "import":
            return self.content or f"import {len(self.paths)} files"
        return f"{self.kind} {self.path or self.content}"


class Step(NamedTuple):
    """An earlier action of the same trajectory."""

    command: str  # the action's summary
    failed: bool | None  # None where the outcome is not known


class Situation(NamedTuple):
    """All that the router may know besides the action."""

    root: str
    env: Mapping[str, str]
    history: tuple[Step, ...] = ()  # the latest steps, oldest first
    spent: float = 0.0  # the ledger: the sum of r over the trajectory's direct actions
    stale: bool = False  # the file changed since the agent read it
    has_jobs: bool = False  # a job of this workspace is running
    # Whether the host's processes and servers are out of the sandbox's reach. Asked if needed.
    is_confined: Callable[[], bool] = lambda: False


class Assessment(NamedTuple):
    """What the text of an action says about it."""

    p: float
    c: float
    reversibility: Reversibility
    ambiguity: float = 0.0
    stale: bool = False
    reason: str = ""
    signals: tuple[str, ...] = ()
    network: bool = False  # all of its parts are known installers or readers
    loopback_ports: tuple[int, ...] = ()  # if these are all that it needs the network for
    services: bool = False  # a known reader of the host's daemons or processes
    credential_env: tuple[str, ...] = ()  # patterns of a reader's own variables
    credential_paths: tuple[str, ...] = ()  # and its own files, as `~/...`
    renames_folders: bool = False
    dry_run: str = ""  # the same command with the tool's own dry run, if it has one
    starts_job: bool = False  # it leaves a process running, as with `&` and no `wait`
    takes_pids: bool = False  # it acts on processes that it names by their ids, as `kill` does
    runs_code: bool = False  # that casel does not know, such as a script
    only_lists: bool = False  # it prints names and attributes of files, as `ls -l` does
    polls: bool = False  # it sleeps in a loop, as while it waits for a server or a file
    removes: bool = False  # it removes files or throws work away, as `git reset --hard` does
    paths: tuple[str, ...] = ()  # those it names that exist or that it writes, from the root
    runs_unknown_code: bool = False
    installs: bool = False  # one of its parts is a known installer
    package_urls: tuple[str, ...] = ()  # that it gives to an installer

    @property
    def risk(self) -> float:
        return self.p * self.c


class RememberedRule(NamedTuple):
    """A person's standing approval of one kind of call to one destination."""

    kind: str  # its name in the catalogue
    destination: str

    @property
    def id(self) -> str:
        from hashlib import sha256

        return sha256(ascii(tuple(self)).encode()).hexdigest()[:8]

    @property
    def text(self) -> str:
        return f"`{self.kind}` to {self.destination or 'no remote'}"


class Route(NamedTuple):
    mode: Mode
    reason: str
    assessment: Assessment
    costs: Mapping[Mode, float] = {}  # J of each feasible mode
    rule: str = ""  # the user's rule that matched
    on_host: bool = False  # a standing rule lets it run outside the sandbox
    allow: tuple[RememberedRule, ...] = ()  # the rules under which it needs no approval
    obstacle: str = ""  # why there are none, though a part is of a kind that can be remembered
    in_steps: bool = False  # they are all stored, so it runs under them, one step at a time


class FileChange(NamedTuple):
    path: str
    kind: Literal["created", "modified", "deleted"]


class Outcome(NamedTuple):
    id: str
    mode: Mode
    status: Status  # "unknown": an approved command was cut off, and is not run again
    reason: str
    exit_code: int | None = None  # None where nothing ran
    timed_out: bool = False
    confined: bool = True
    stdout: str = ""  # also a file's text for a read, and the person's answer for a question
    stderr: str = ""
    changes: tuple[FileChange, ...] = ()  # without folders and git's own files
    backend: str = ""
    undoable: bool = True  # False once it may have had effects beyond the workspace
    notes: tuple[str, ...] = ()
    rejected: bool = False  # a check or a rerun turned its changes down
    at_stake: tuple[str, ...] = ()  # for a held action: what would be lost, line by line
    hosts: Hosts = Hosts()  # that it tried through the proxy
    job: str = ""  # the id of the job that it is, or that it left running
    rules: tuple[str, ...] = ()  # the ids of the remembered rules that let it reach outside
    broke: tuple[str, ...] = ()  # the tests that passed before it and fail after, once known

    @property
    def exit_status(self) -> int:
        """What `casel exec` exits with."""
        if self.timed_out:
            return errors.TIMED_OUT
        if self.status == "pending":
            return errors.WAITING
        if self.status == "refused":
            return errors.REFUSED
        if self.rejected or self.status in ("conflict", "unknown"):
            return errors.FAILED
        return self.exit_code or errors.DONE

    @property
    def ran_in_place(self) -> bool:
        return self.backend in ("host", "in-place")

    def with_notes(self, *notes: str) -> "Outcome":
        return self._replace(notes=(*self.notes, *notes))

    def as_json(self) -> dict[str, Any]:
        changes = [change._asdict() for change in self.changes]
        return {**self._asdict(), "changes": changes, "hosts": self.hosts._asdict()}


class Event(NamedTuple):
    """One line of the timeline."""

    kind: str  # "action", "undo", "gate", "milestone", ...
    summary: str
    id: str = ""  # what `casel show` takes; an action's events share its id
    role: str = ""
    mode: str = ""
    status: str = ""
    reason: str = ""
    run: str = ""
    data: Mapping[str, Any] = {}  # JSON; an action's holds p, c, reversibility and exit_code
    time: float = 0.0  # set by the journal, as is `number`
    number: int = 0


class Request(NamedTuple):
    """Something that waits for a person."""

    id: str
    kind: str  # "action" and "question" belong to the pipeline; "review" and "merge" to the gate
    summary: str
    reason: str
    data: Mapping[str, Any] = {}
    state: Literal["waiting", "approved", "denied", "answered"] = "waiting"
    answer: str = ""
