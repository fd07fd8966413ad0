"""The state of a run. Nothing in it grows with the number of turns.

These models are the schema of `state.json`, which `runs/store.py` reads and writes. Their field
names are the file's keys, so a renamed field needs an alias and a new one a default.
"""

import uuid
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, field_serializer, field_validator

from casel.harness.settings.run import Milestone
from casel.harness.text import count
from casel.sandboxes import errors

VERSION = 1

Stop = Literal[
    "done",
    "waiting",
    "denied",
    "max_turns",
    "max_tokens",
    "max_cost",
    "max_minutes",
    "max_attempts",
    "bad_replies",
    "model_error",
    "agent_error",
    "repeating",
    "gave_up",
    "script_ended",
]


class Stopped(Exception):
    """The run cannot go on for now. `casel resume` takes it up again."""

    def __init__(self, why: Stop, detail: str) -> None:
        super().__init__(detail)
        self.why = why


class Usage(BaseModel):
    turns: int = 0
    tokens: int = 0  # input and output
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0  # part of the input
    cache_write_tokens: int = 0  # another part of it
    reasoning_tokens: int = 0  # part of the output
    side_tokens: int = 0  # the part of `tokens` that roles other than the founder used
    cost: float = 0.0  # of the models that have a price
    seconds: float = 0.0


class Source(BaseModel):
    """Who plays the roles. Keys are never stored."""

    model: str = ""
    base_url: str = ""
    api: str = ""  # empty: it follows from the model and the server
    agent: str = ""
    confine: bool = False  # the agent runs as under `casel wrap`
    script: bool = False  # a copy of it is in the run's folder
    demo: bool = False


class Work(BaseModel):
    """The passes over the present milestone."""

    begun: bool = False
    changed: list[str] = []  # the first few paths that differ from the last milestone
    passed: list[str] = []  # roles whose pass is over
    turns: dict[str, int] = {}  # of each role, in its present pass
    asked_by: str = ""  # the role that asked to close it
    sent_back: int = 0
    attempts: int = 0
    feedback: str = ""  # why it last went back to the founder
    conflicts: list[str] = []  # the paths that git could not merge when it was brought back


class Aside(BaseModel):
    """The unfinished work on a milestone that waits while others go on."""

    commit: str
    work: Work
    withdrawn: list[str] = []  # its held actions, which the agent has to propose again
    news: list[str] = []  # what a person has decided meanwhile


class Held(BaseModel):
    """A question or an action that waits for a person while the run goes on."""

    id: str
    milestone: str


class Breakage(BaseModel):
    """A distance is the tests and checks that no longer pass, then the places that errors name."""

    distance: tuple[int, int]
    best: tuple[int, int]  # the least since the break
    blamed: list[str] = []  # the names of the files at those places
    cleared: list[str] = []  # those that a turn has freed of blame


class Progress(BaseModel):
    """One milestone, and how far it has come."""

    milestone: Milestone
    # "review": committed under `on_review = "continue"`, and not closed until a person approves.
    status: Literal["open", "review", "closed", "denied"] = "open"
    base: str = ""  # the commit that it was judged against
    commit: str = ""
    closed_by: str = ""
    reason: str = ""  # why it closed, or what waits for review
    request: str = ""  # the review that a person was asked for
    verdict: dict[str, Any] = {}  # the latest, as the gate's JSON without the passed tests
    accounts: dict[str, str] = {}  # what each role says of its changes
    objections: list[str] = []  # of a reviewer that could send it back no more
    turns: int = 0  # spent on it, as are the next two
    tokens: int = 0
    cost: float = 0.0
    position: int = 0  # in the plan; `RunState.milestones` is in the order of the work
    waits: bool = False  # it cannot go on until a person decides
    aside: Aside | None = None
    is_follow_up: bool = False  # added for what a person said of a closed milestone

    @field_serializer("milestone")
    def _write_milestone(self, value: Milestone) -> list[object]:
        return [value.id, value.goal, value.criteria, value.accept, value.evidence]

    @field_validator("milestone", mode="before")
    @classmethod
    def _read_milestone(cls, stored: object) -> object:
        if not isinstance(stored, list):
            return stored
        id, goal, criteria, accept, evidence = stored
        return Milestone(id=id, goal=goal, criteria=criteria, accept=accept, evidence=evidence)


class Call(BaseModel):
    """A model's call of a tool."""

    id: str
    name: str
    arguments: str  # JSON, as the model wrote it


class Answer(BaseModel):
    """What a model, a script or an external agent sent, before it is parsed."""

    text: str = ""
    problem: str = ""  # why it cannot be used, where that shows without parsing it
    output: str = ""  # what an external agent printed
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    calls: list[Call] = []
    native: list[dict[str, Any]] = []  # the reply as its server wants it back, with the reasoning

    def add_call(self, call: Call) -> Call:
        """Some servers give no ids, or one for all calls, and a result must name its own."""
        if not call.id or any(call.id == other.id for other in self.calls):
            call.id = uuid.uuid4().hex[:9]
        self.calls.append(call)
        return call


class Conversation(BaseModel):
    """What a role has been told. Its messages are in the run's transcript."""

    server: str  # the API, address and model, which alone may be sent the reasoning
    start: int  # of its first message in the transcript, in bytes
    told: dict[str, str] = {}  # a digest of each part of the brief, as it was last sent
    news: list[str] = []  # for its next request
    outline: list[str] = []  # of the latest turns before it was compacted
    tokens: int = 0  # by the server's count, up to the latest reply


class Turn(BaseModel):
    """A reply that is stored and paid for, and how much of it has been acted on."""

    role: str
    answer: Answer
    results: list[str] = []  # one for each action so far
    halted: str = ""  # why the remaining actions are skipped
    gave_up: str | None = None
    last: bool = False  # the role was told that its pass ends with this reply


class RunState(BaseModel):
    version: int = VERSION
    revision: int = 0  # counts the saves
    id: Annotated[str, Field(pattern=r"^\w+$")]
    started: float
    mission: str = ""
    rules: str = ""  # casel.toml as it was at the start
    source: Source = Source()
    backend: str | None = None
    image: str | None = None
    limits: dict[str, float] = {}  # budgets from the command line
    in_place: bool = False
    defers_reviews: bool = False  # as `on_review = "continue"`, whatever the rules say
    origin: str = ""  # the user's HEAD at the start; empty in a repository with no commit
    base: str = ""  # the commit that the first milestone starts from
    milestones: list[Progress]
    roles: list[str] = []  # those that have joined
    usage: Usage = Usage()
    stopped: Stop | None = None  # None while it runs, and after a kill
    detail: str = ""
    waiting: list[str] = []  # the requests that it stopped for
    confined: bool = True  # its commands and checks were
    agent_confinement: str = ""  # what confined the external agent, in words
    agent_routed: bool = False  # casel's hook routed the external agent's single commands

    tree: str = ""  # the files after the latest turn
    built_on: str = ""  # the branch's last commit when `tree` was taken; empty for `tip`
    green: str = ""  # the latest tree that broke nothing
    broken: str = ""  # the gate's report, while something that passed on `green` fails
    breakage: Breakage | None = None
    broken_turns: int = 0  # tries that came no closer, the turn that broke it included
    edited_by_others: list[str] = []  # the paths that a person has changed since `tip`
    held: list[Held] = []
    touched: list[str] = []  # the paths that the run changed since `green`
    jobs: dict[str, str] = {}  # the ids of the latest, by the names that the agents gave them
    job_roles: list[str] = []  # those whose jobs may have changed files since `tree`
    work: Work = Work()
    turn: Turn | None = None
    written: list[str] = []  # kept only up to the highest threshold of a role
    questions: list[str] = []
    decisions: list[str] = []
    said: list[str] = []  # a person's latest answers and messages, which each role is shown
    unheard: list[str] = []  # messages that wait for the stored reply to be finished
    history: list[str] = []  # the latest turns as text, for whoever has no conversation
    conversations: dict[str, Conversation] = {}  # by role
    transcript_bytes: int = 0
    prompt_limits: dict[str, int] = {}  # in tokens, of the models that refused a longer prompt
    check_report: str = ""  # of the latest turn's checks, if they failed
    fingerprints: list[str] = []
    bad_replies: list[str] = []  # what was wrong with each of the latest, if they were in a row
    replies: dict[str, int] = {}  # how many each role has given
    recorded_bytes: int = 0

    @property
    def branch(self) -> str:
        return "" if self.in_place else f"casel/{self.id}"

    @property
    def ref(self) -> str:
        """The only ref that the run moves. In place it is no branch: it only keeps the commits."""
        if self.in_place:
            return f"refs/casel/{self.id}"
        return f"refs/heads/{self.branch}"

    @property
    def tip(self) -> str:
        """The commit of the last milestone, which is the gate's base."""
        return next((done.commit for done in reversed(self.milestones) if done.commit), self.base)

    @property
    def remaining(self) -> list[Progress]:
        return [progress for progress in self.milestones if progress.status == "open"]

    @property
    def headline(self) -> str:
        closed = len(self.with_status("closed"))
        return f"{closed} of {count(len(self.milestones), 'milestone')} closed"

    @property
    def exit_status(self) -> int:
        if self.stopped == "done":
            return errors.DONE
        if self.stopped == "waiting":
            return errors.WAITING
        return errors.FAILED

    def charge(self, progress: Progress) -> None:
        """Give this milestone what the run has spent and no milestone has been given yet."""
        progress.turns += self.usage.turns - sum(each.turns for each in self.milestones)
        progress.tokens += self.usage.tokens - sum(each.tokens for each in self.milestones)
        progress.cost += max(self.usage.cost - sum(each.cost for each in self.milestones), 0)

    def with_status(self, status: str) -> list[str]:
        return [each.milestone.id for each in self.milestones if each.status == status]
