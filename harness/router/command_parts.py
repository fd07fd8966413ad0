"""Find out what each part of a shell command does."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from casel.harness.catalogue import unknown_programs
from casel.harness.catalogue.load import Catalogue, spellings
from casel.harness.catalogue.patterns import split
from casel.harness.catalogue.usage import OUTSIDE, Usage, matches, usage_of
from casel.harness.router import inline, launchers, self_approval
from casel.harness.router.locations import Places, is_loopback
from casel.harness.settings.router import Effect, Tool
from casel.harness.shell.known_output import output_of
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

_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin")
# With these, a known program loads or starts code that its arguments do not show.
_STEERING = (
    *("PATH", "LD_", "DYLD_", "BASH_ENV", "ENV", "HOME", "XDG_CONFIG", "NODE_OPTIONS"),
    *("GIT_SSH", "GIT_CONFIG", "GIT_EXEC", "GIT_EXTERNAL", "GIT_ASKPASS", "GIT_PROXY", "SSH_ASK"),
    *("GIT_DIR", "GIT_WORK_TREE", "PYTHONPATH", "PYTHONSTARTUP", "BROWSER", "PS4"),
)
_PLACEHOLDERS = ("path/to/", "your_", "your-", "<your", "changeme", "replace_me", "replace-me")
_MAX_WRAPPER = 10  # words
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


class Part(NamedTuple):
    """One thing that a command does."""

    effect: Effect
    why: str
    call: Call
    tool: Tool | None = None
    top: int = 0  # which of the script's own commands it comes from; 0 for the shell's doing
    removes: bool = False


class Survey:
    """Listens to the shell. Raises LimitError if the text is too long or too deep."""

    def __init__(self, text: str, scope: Scope, catalogue: Catalogue, places: Places) -> None:
        self.text = text.strip()
        self.parts: list[Part] = []
        self.calls: list[tuple[Call, Tool | None]] = []  # wrapped commands too
        self.tops: list[Call] = []  # the commands as typed; Part.top counts them from 1
        self.inputs: list[str] = []  # the files that redirects read
        self.objection = ""
        self.question = ""
        self.renames_folders = False
        self.shell = Shell(self)
        self.places = places
        self._catalogue = catalogue
        self._top = 0
        self._runs = False  # code that is not known has been started
        self._searched: Sequence[str] = ()  # for placeholders, once for all of a command's parts
        self._traps: list[tuple[int, str, Call]] = []
        self.shell.read(text, scope)
        for top, code, call in self._traps:  # with the variables as the script leaves them
            self._top = top
            self.script(code, call, call.scope.child())

    def call(self, call: Call) -> str:
        outer = self._top
        if not outer:
            self.tops.append(call._replace(scope=Scope(call.scope.cwd, {})))
            self._top = len(self.tops)
        output = self._program(call)
        self._top = outer
        return output

    def redirect(self, path: str, call: Call, writes: bool) -> None:
        if path.startswith(("/dev/tcp/", "/dev/udp/")):
            self.add("change", call, "talks to a server")
        elif writes:
            self.touch(path, call)
        else:
            self.inputs.append(locate(path, call.scope.cwd))

    def assign(self, name: str, value: str, text: str) -> None:
        call = Call((), Scope("", {}), text)
        if name == self_approval.AGENT and not (value and is_known(value)):
            self._object(call, f"changes {name}, which marks an agent's commands")
        elif name.startswith(_STEERING) and not name.startswith(("ENVIRON", "ENV_", "HOMEBREW")):
            self.add("run", call, "changes what later programs load")

    def add(self, effect: Effect, call: Call, why: str = "", tool: Tool | None = None) -> None:
        self.parts.append(Part(effect, why or _WHY[effect], call, tool, self._top))
        self._runs = self._runs or effect == "run"
        if effect in OUTSIDE and call.words is not self._searched:
            self._searched = call.words
            for word in call.words:
                if any(sign in word.lower() for sign in _PLACEHOLDERS) and " " not in word:
                    self._ask(call, f"holds the placeholder {shown(word)}. What belongs there?")

    def touch(self, word: str, call: Call, removes: bool = False) -> None:
        """Note that a file is written or removed."""
        path = locate(word, call.scope.cwd)
        place = self.places.of(path, removes)
        if place == "nowhere" or not word:
            return
        if UNSET in path and (removes or (path[0] == UNSET and "/" in path)):
            name = unset_name(path)
            self._ask(call, f"rests on ${name}, which is not set. Which path is meant?")
        if removes and self_approval.holds_hooks(path):
            self._object(call, "removes casel's hooks, which only a person may do")
        verb = "removes" if removes else "writes"
        if place == "outside":
            why = f"{verb} {shown(path)}, outside the workspace"
            self.add("destroy" if removes else "change", call, why)
        else:
            self.parts.append(
                Part("write", f"{verb} {shown(word)}", call, None, self._top, removes)
            )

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

    def _program(self, call: Call) -> str:
        path, *words = call.words
        name = spellings(path)[1]
        tool = self._catalogue.find(path) if is_known(name) else None
        self.calls.append((call, tool))
        if tool is None:
            return self._stranger(name, call)
        if "/" in path and os.path.dirname(path) not in _SYSTEM_FOLDERS:
            self.add("install", call, "may be the project's own program")
        if launcher := launchers.LAUNCHERS.get(tool.name.partition(" ")[0]):
            return launcher(self, call, tool)
        usage = usage_of(tool, words, call.input)
        self._object(call, self_approval.objection(name, words[: len(words) - len(usage.inner)]))
        if folders := _folders(tool, usage, call.scope):
            call = call._replace(scope=call.scope.child())
            for folder in folders:
                call.scope.enter(folder)
        if self._tries_own_server(tool, usage):
            usage = usage._replace(effect="run")
        self._own(call, tool, usage)
        if usage.inner:
            return self._inner(call, tool, usage)
        for code in usage.code:
            if name == "trap" and call.words is self.tops[self._top - 1].words:
                self._traps.append((self._top, code, call))
            elif tool.language == "shell":
                self.script(code, call, call.scope.child())
            elif tool.language in ("program", "awk"):
                inline.read(self, code, call)
        is_remote = usage.effect in ("fetch", "download") and not tool.services
        return FETCHED if is_remote else output_of(name, call, self.places.root)

    def _stranger(self, name: str, call: Call) -> str:
        self._object(call, self_approval.objection(name, call.words[1:]))
        arguments = split(call.words[1:], ())
        self.add("run", call)
        if call.words[0].startswith(FETCHED):
            self.add("change", call, "runs code straight from the network")
        elif inner := self._wrapped_by_stranger(call.words):
            self.start(inner, call)
        elif effect := unknown_programs.effect_of(call.words[0], arguments, call.scope):
            self.add(effect, call, "looks, by its words, like a change outside the workspace")
        return UNKNOWN

    def _wrapped_by_stranger(self, words: Sequence[str]) -> Sequence[str]:
        """A known command after an unknown one, as in `k3s kubectl ...` or `box run -- rm ...`."""
        for at in range(1, min(len(words) - 1, _MAX_WRAPPER)):
            is_marked = words[at - 1] in ("--", "exec")
            if (is_marked or at == 1 or words[at - 1] == "run") and "/" not in words[at]:
                tool = self._catalogue.find(words[at])
                has_code = words[at + 1] in ("-c", "-lc", "-ec")
                if tool and (is_marked or tool.credentials or tool.wraps or has_code):
                    return words[at:]
        return ()

    def _tries_own_server(self, tool: Tool, usage: Usage) -> bool:
        """A request to loopback after a background job: in a trial, only that job can answer."""
        if not (tool.default == "fetch" and self._runs and self.shell.background):
            return False
        return any(is_loopback(operand.word) for operand in usage.arguments.operands[:2])

    def _own(self, call: Call, tool: Tool, usage: Usage) -> None:
        # Help needs nothing from outside, nor does a launcher such as npx; what it starts may.
        reaches = not usage.help and (usage.elsewhere or not usage.inner)
        self.add(usage.effect, call, tool=tool if reaches else None)
        for kind, word in usage.captured:
            if word != "-":
                self.touch(word, call, removes=kind == "<gone>")
        writes = usage.effect in ("write", "download", "install", "run") and reaches
        if writes and tool.writes_here and self.places.of(call.scope.cwd) == "outside":
            self.add("change", call, f"works in {shown(call.scope.cwd)}, outside the workspace")
        for found in matches(tool.renames, usage.arguments):
            moved = (locate(word, call.scope.cwd) for _, word in found.captured)
            if not all(map(os.path.isfile, moved)):
                self.renames_folders = True

    def _inner(self, call: Call, tool: Tool, usage: Usage) -> str:
        first, scope = len(self.parts), call.scope
        if usage.elsewhere:
            scope = Scope(UNKNOWN, {"HOME": UNKNOWN})
            scope.sourced = True
        is_text = len(usage.inner) == 1 and " " in usage.inner[0]
        if tool.language == "shell" and (is_text or not tool.code):
            output = self.script(" ".join(usage.inner), call, scope)
        else:
            output = self.start(usage.inner, call._replace(scope=scope))
        if usage.elsewhere:
            inner, self.parts[first:] = self.parts[first:], []
            for part in inner:
                if part.effect == "destroy" or part.removes:
                    self.add("destroy", call, tool=tool)
                elif part.effect not in ("read", "fetch"):
                    self.add("change", call, "runs a command outside the sandbox", tool)
        elif tool.privileged and any(p.effect in ("install", "run") for p in self.parts[first:]):
            self.add("change", call, "runs code as another user, which no trial can do", tool)
        return output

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

    def _object(self, call: Call, why: str | None) -> None:
        if why and not self.objection:
            self.objection = sentence(call, why)

    def _ask(self, call: Call, why: str) -> None:
        self.question = self.question or sentence(call, why)


def _folders(tool: Tool, usage: Usage, scope: Scope) -> list[str]:
    """The folders that a command's flags or variables tell it to work in."""
    names = tool.folder.split()
    variables = (scope.get(name[1:]) for name in names if name.startswith("$"))
    return [*filter(is_known, variables), *usage.arguments.values(*names)]


def sentence(call: Call, why: str) -> str:
    return f"`{one_line(shown(call.text[:400]), 80)}` {one_line(why, 200)}"
