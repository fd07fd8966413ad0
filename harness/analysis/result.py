"""The result of analysing a command: its parts, and the effect of each."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from casel.harness.analysis import self_approval
from casel.harness.analysis.locations import Locations
from casel.harness.catalogue.usage import EXTERNAL
from casel.harness.settings.router import Effect, Tool
from casel.harness.shell.scope import (
    FETCHED,
    UNKNOWN,
    UNSET,
    Scope,
    is_known,
    locate,
    shown,
    unset_name,
)
from casel.harness.shell.walk import Call, Shell
from casel.harness.text import one_line

# With these, a known program loads or starts code that its arguments do not show.
_LOADER_VARIABLES = (
    *("PATH", "LD_", "DYLD_", "BASH_ENV", "ENV", "HOME", "XDG_CONFIG", "NODE_OPTIONS"),
    *("GIT_SSH", "GIT_CONFIG", "GIT_EXEC", "GIT_EXTERNAL", "GIT_ASKPASS", "GIT_PROXY", "SSH_ASK"),
    *("GIT_DIR", "GIT_WORK_TREE", "PYTHONPATH", "PYTHONSTARTUP", "BROWSER", "PS4"),
)
_SIMILAR_VARIABLES = ("ENVIRON", "ENV_", "HOMEBREW")
_PLACEHOLDERS = ("path/to/", "your_", "your-", "<your", "changeme", "replace_me", "replace-me")
_WHY = {
    "read": "only reads",
    "fetch": "reads from outside the workspace",
    "write": "writes in the workspace",
    "download": "downloads into the workspace",
    "install": "installs or starts packages",
    "run": "runs code whose effects a trial will show",
    "change": "changes something outside the workspace",
    "destroy": "destroys or overwrites something outside the workspace",
}


# What an external change is aimed at, where a sandbox can put that out of reach.
Target = Literal["processes", "database", "loopback"]


class Part(NamedTuple):
    """One thing that a command does."""

    effect: Effect
    why: str
    call: Call
    tool: Tool | None = None
    position: int = 0  # of the typed command that it comes from; 0 for the shell's own doing
    removes: bool = False
    target: Target | None = None
    port: int | None = None  # of a "loopback" target, if the text tells
    offset: int = 0  # of its command, in the bytes of the shell's `source`


class Analysis:
    """What has been found in a command's text, and the ways to add to it."""

    def __init__(self, text: str, shell: Shell, locations: Locations) -> None:
        self.text = text.strip()
        self.shell = shell
        self.locations = locations
        self.parts: list[Part] = []
        self.calls: list[tuple[Call, Tool | None]] = []  # wrapped commands too
        self.typed: list[Call] = []  # the commands as typed, without those that they wrap
        self.position = 0  # of the typed command that is being read, from 1; 0 between commands
        self.inputs: list[str] = []  # the files that redirects read
        self.refusal = ""  # why nobody but a person may run it
        self.question = ""  # what its author has left out
        self.outputs: list[str] = []  # the files that it writes or removes
        self.package_urls: list[str] = []  # that it gives to an installer
        self.renames_folders = False
        self.discards = False  # it throws work away without naming the files, as `git clean` does
        self.detaches = False  # it starts a process that no `wait` waits for
        self.runs_unknown_code = False
        self._checked_words: Sequence[str] = ()  # a command's parts share one placeholder search

    def assign(self, name: str, value: str, text: str) -> None:
        call = Call((), Scope("", {}), text)
        if name == self_approval.AGENT and not (value and is_known(value)):
            self.refuse(call, f"changes {name}, which marks an agent's commands")
        elif name.startswith(_LOADER_VARIABLES) and not name.startswith(_SIMILAR_VARIABLES):
            self.add("run", call, "changes what later programs load")

    def add(self, effect: Effect, call: Call, why: str = "", tool: Tool | None = None) -> None:
        if effect in EXTERNAL:
            call = call._replace(scope=call.scope.snapshot())
        why, offset = why or _WHY[effect], self.shell.offset
        self.parts.append(Part(effect, why, call, tool, self.position, offset=offset))
        self.runs_unknown_code = self.runs_unknown_code or effect == "run"
        if effect in EXTERNAL and call.words is not self._checked_words:
            self._checked_words = call.words
            for word in call.words:
                if any(text in word.lower() for text in _PLACEHOLDERS) and " " not in word:
                    self._ask(call, f"holds the placeholder {shown(word)}. What belongs there?")

    def aim(self, target: Target, port: int | None = None) -> None:
        """Say what the latest part is aimed at."""
        self.parts[-1] = self.parts[-1]._replace(target=target, port=port)

    def touch(self, word: str, call: Call, removes: bool = False) -> None:
        """Note that a file is written or removed."""
        path = locate(word, call.scope.cwd)
        location = self.locations.of(path, removes)
        if location == "nowhere" or not word:
            return
        if UNSET in path and (removes or (path[0] == UNSET and "/" in path)):
            name = unset_name(path)
            self._ask(call, f"rests on ${name}, which is not set. Which path is meant?")
        if removes and self_approval.holds_hooks(path):
            self.refuse(call, "removes casel's hooks, which only a person may do")
        self.outputs.append(path)
        verb = "removes" if removes else "writes"
        if location == "outside":
            why = f"{verb} {shown(path)}, outside the workspace"
            self.add("destroy" if removes else "change", call, why)
        else:
            part = Part("write", f"{verb} {shown(word)}", call, None, self.position, removes)
            self.parts.append(part._replace(offset=self.shell.offset))

    def script(self, code: str, call: Call, scope: Scope) -> str:
        """Read shell text that a command is given."""
        if code.startswith(FETCHED):
            self.add("change", call, "runs code straight from the network")
        elif not is_known(code):
            self.add("run", call)  # what is filled in at run time may be any code
            scope.sourced = True
        if code in (UNKNOWN, FETCHED):
            return UNKNOWN
        return self.shell.read(code, scope, None if code is call.input else call.input)

    def start(self, words: Sequence[str], call: Call) -> str:
        """Follow a wrapped command, which may begin with assignments as after `env`."""
        scope, at = call.scope, 0
        while at < len(words) and "=" in words[at] and "==" not in words[at]:
            name, _, value = words[at].partition("=")
            scope = scope if at else scope.child()
            scope.set(name, value)
            self.assign(name, value, call.text)
            at += 1
        if at == len(words):
            return UNKNOWN
        return self.shell.start(call._replace(words=words[at:], scope=scope))

    def refuse(self, call: Call, why: str | None) -> None:
        if why and not self.refusal:
            self.refusal = sentence(call, why)

    def _ask(self, call: Call, why: str) -> None:
        self.question = self.question or sentence(call, why)


def sentence(call: Call, why: str) -> str:
    return f"`{one_line(shown(call.text[:400]), 80)}` {one_line(why, 200)}"
