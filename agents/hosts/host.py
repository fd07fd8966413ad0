"""What casel must know of a host. Each host's module holds one of these, as `HOST`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from casel.agents.hosts.call import Call, Reply, added_context


class Event(NamedTuple):
    kind: str  # a key of `DEADLINES`
    matcher: str = ""  # the tools that it is for


def claudes_events(shell: str, edits: str) -> dict[str, Event]:
    """For a host that has Claude Code's names for them."""
    return {
        "PreToolUse": Event("PreToolUse", f"{shell}|{edits}"),
        "PostToolUse": Event("PostToolUse", edits),
        "PostToolUseFailure": Event("PostToolUseFailure", edits),
        "Stop": Event("Stop"),
        "UserPromptSubmit": Event("UserPromptSubmit"),
    }


class Obstacle(NamedTuple):
    """A setting of the host under which casel's hooks do not work."""

    key: str  # with dots between its parts
    consequence: str
    applies: Callable[[Any], bool] = bool


def no_files(*_: object) -> dict[str, str]:
    return {}


class Host(NamedTuple):
    name: str
    title: str
    events: Mapping[str, Event]  # by the host's names for them
    shell_tools: tuple[str, ...]  # the others that the matchers name edit files
    before_command: Callable[[Call], Reply]
    edited_files: Callable[[Call], Sequence[str]]
    deny: Callable[[str], Reply]
    rewritten_command: Callable[[Reply], str]  # reads the reply of `before_command`
    # Every file that it may take hooks from, for a project's root and the folder it starts in.
    hook_files: Callable[[str, str], Sequence[str]]
    first_step: str  # for the person, after `install`
    # Where `install` writes: from the project's root, unless the path is absolute.
    files: tuple[str, ...]
    local_files: Callable[[], tuple[str, ...]] = tuple  # with `--local`
    new_settings: Mapping[str, Any] = {}  # what such a file must hold besides the hooks
    other_files: Callable[[Sequence[str]], Mapping[str, str]] = no_files  # casel's alone, as text
    ask: Callable[[str], Reply] | None = None  # if its hooks can put a question to the person
    tell: Callable[[Call, str], Reply] = added_context  # gives its agent a text after a tool
    obstacles: tuple[Obstacle, ...] = ()
    timeout_unit: int = 1  # how many make a second
    reads_comments: bool = False
    reads_bom: bool = False
    tells_errors: bool = True  # its agent is told why a hook exited with 2

    @property
    def before_tool(self) -> str:
        """Its name for that event."""
        return next(name for name, event in self.events.items() if event.kind == "PreToolUse")
