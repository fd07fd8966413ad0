"""Look up each program of a shell command in the catalogue, and note what it does."""

import os
from collections.abc import Iterator, Sequence

from casel.harness.analysis import inline, launchers, self_approval
from casel.harness.analysis.locations import Locations
from casel.harness.analysis.result import Analysis
from casel.harness.catalogue import migrations, unknown_programs
from casel.harness.catalogue.addresses import is_loopback, is_remote, port_of, urls_in
from casel.harness.catalogue.load import Catalogue, spellings
from casel.harness.catalogue.patterns import Arguments, split
from casel.harness.catalogue.usage import EXTERNAL, Usage, matches, usage_of
from casel.harness.settings.router import Tool
from casel.harness.shell.known_output import output_of
from casel.harness.shell.scope import (
    FETCHED,
    UNKNOWN,
    Scope,
    is_known,
    locate,
    shown,
)
from casel.harness.shell.walk import Call, Shell

_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin")
_DETACHING = ("setsid", "disown", "coproc")
_INDEX_WORDS = ("INDEX", "REGISTR", "GOPROXY", "MIRROR", "FIND_LINKS")
_MAX_WRAPPER = 10  # words


def analyse(text: str, scope: Scope, catalogue: Catalogue, locations: Locations) -> Analysis:
    """Raises LimitError if the text is too long or too deep."""
    return _Reader(text, catalogue, locations).read(scope)


def analyse_call(call: Call, catalogue: Catalogue, locations: Locations) -> Analysis:
    """For words that a shell has expanded already."""
    return _Reader(call.text, catalogue, locations).read_call(call)


class _Reader:
    """Looks up each program that the shell would start."""

    def __init__(self, text: str, catalogue: Catalogue, locations: Locations) -> None:
        self._text = text
        self._catalogue = catalogue
        self._found = Analysis(text, Shell(self), locations)
        self._traps: list[tuple[int, str, Call]] = []

    def read(self, scope: Scope) -> Analysis:
        self._found.shell.read(self._text, scope)
        for position, code, call in self._traps:  # with the variables as the script leaves them
            self._found.position = position
            self._found.script(code, call, call.scope.child())
        return self._found

    def read_call(self, call: Call) -> Analysis:
        self._found.shell.start(call)
        return self._found

    def assign(self, name: str, value: str, text: str) -> None:
        self._found.assign(name, value, text)

    def call(self, call: Call) -> str:
        outer = self._found.position
        if not outer:
            self._found.typed.append(call._replace(scope=Scope(call.scope.cwd, {})))
            self._found.position = len(self._found.typed)
        output = self._program(call)
        self._found.position = outer
        return output

    def redirect(self, path: str, call: Call, writes: bool) -> None:
        if path.startswith(("/dev/tcp/", "/dev/udp/")):
            self._found.add("change", call, "talks to a server")
        elif writes:
            self._found.touch(path, call)
        else:
            self._found.inputs.append(locate(path, call.scope.cwd))

    def _program(self, call: Call) -> str:
        path, *words = call.words
        name = spellings(path)[1]
        tool = self._catalogue.find(path) if is_known(name) else None
        self._found.calls.append((call, tool))
        if tool is None:
            return self._unknown_program(name, call)
        if "/" in path and os.path.dirname(path) not in _SYSTEM_FOLDERS:
            self._found.add("install", call, "may be the project's own program")
        if launcher := launchers.LAUNCHERS.get(tool.name.partition(" ")[0]):
            return launcher(self._found, call, tool)
        usage = usage_of(tool, words, call.input)
        own_words = words[: len(words) - len(usage.inner)]
        self._found.refuse(call, self_approval.refusal(name, own_words))
        if name in _DETACHING and not usage.arguments.has("-w", "--wait"):
            self._found.detaches = True
        if folders := _folders(tool, usage, call.scope):
            call = call._replace(scope=call.scope.child())
            for folder in folders:
                call.scope.enter(folder)
        if self._tries_own_server(tool, usage):
            usage = usage._replace(effect="run")
        self._add_own_parts(call, tool, usage)
        if usage.inner:
            return self._follow_wrapped(call, tool, usage)
        for code in usage.code:
            if name == "trap" and call.words is self._found.typed[self._found.position - 1].words:
                self._traps.append((self._found.position, code, call))
            elif tool.language == "shell":
                self._found.script(code, call, call.scope.child())
            elif tool.language in ("program", "awk"):
                inline.read(self._found, code, call)
        is_remote = usage.effect in ("fetch", "download") and not tool.services
        if is_remote:
            return FETCHED
        return output_of(name, call, self._found.locations.root)

    def _unknown_program(self, name: str, call: Call) -> str:
        self._found.refuse(call, self_approval.refusal(name, call.words[1:]))
        arguments = split(call.words[1:], ())
        self._found.add("run", call)
        if call.words[0].startswith(FETCHED):
            self._found.add("change", call, "runs code straight from the network")
        elif inner := self._wrapped_command(call.words):
            self._found.start(inner, call)
        elif effect := unknown_programs.effect_of(call.words[0], arguments, call.scope):
            why = "looks, by its words, like a change outside the workspace"
            self._found.add(effect, call, why)
            words = [name, *(operand.word for operand in arguments.operands[:2])]
            migrates = effect == "change" and unknown_programs.is_migration(words)
            if migrates and self._is_local_migration(call):
                self._found.aim("database")
        return UNKNOWN

    def _wrapped_command(self, words: Sequence[str]) -> Sequence[str]:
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
        has_server = self._found.runs_unknown_code and self._found.shell.background
        if not (tool.default == "fetch" and has_server):
            return False
        return any(is_loopback(operand.word) for operand in usage.arguments.operands[:2])

    def _add_own_parts(self, call: Call, tool: Tool, usage: Usage) -> None:
        found, cwd = self._found, call.scope.cwd
        # Help needs nothing from outside, nor does a launcher such as npx; what it starts may.
        reaches = not usage.help and (usage.elsewhere or not usage.inner)
        found.add(usage.effect, call, tool=tool if reaches else None)
        if usage.effect in EXTERNAL:
            self._note_target(call, tool, usage)
        elif tool.default in ("fetch", "download") and not tool.services:
            if address := _loopback_address(usage.arguments):
                found.aim("loopback", port_of(address))
        elif usage.effect == "install":
            found.package_urls += urls_in([*usage.arguments.words(), *_index_variables(call.scope)])
        for kind, word in usage.captured:
            if word != "-":
                found.touch(word, call, removes=kind == "<gone>")
        writes = usage.effect in ("write", "download", "install", "run") and reaches
        if writes and tool.writes_here and found.locations.of(cwd) == "outside":
            found.add("change", call, f"works in {shown(cwd)}, outside the workspace")
        if writes and matches(tool.removes, usage.arguments):
            found.discards = True
        for rename in matches(tool.renames, usage.arguments):
            if not all(os.path.isfile(locate(word, cwd)) for _, word in rename.captured):
                found.renames_folders = True

    def _note_target(self, call: Call, tool: Tool, usage: Usage) -> None:
        if tool.default in ("fetch", "download") and not tool.services:
            if address := _loopback_address(usage.arguments):
                self._found.aim("loopback", port_of(address))
        elif usage.effect == "change" and tool.processes:
            self._found.aim("processes")
        elif usage.migrates and self._is_local_migration(call):
            self._found.aim("database")

    def _is_local_migration(self, call: Call) -> bool:
        typed = self._found.typed[self._found.position - 1]
        return migrations.is_local([*typed.words, *call.words], call.scope)

    def _follow_wrapped(self, call: Call, tool: Tool, usage: Usage) -> str:
        first, scope = len(self._found.parts), call.scope
        if usage.elsewhere:
            scope = Scope(UNKNOWN, {"HOME": UNKNOWN})
            scope.sourced = True
        is_text = len(usage.inner) == 1 and " " in usage.inner[0]
        if tool.language == "shell" and (is_text or not tool.code):
            output = self._found.script(" ".join(usage.inner), call, scope)
        else:
            output = self._found.start(usage.inner, call._replace(scope=scope))
        inner = self._found.parts[first:]
        if usage.elsewhere:
            del self._found.parts[first:]
            for part in inner:
                if part.effect == "destroy" or part.removes:
                    self._found.add("destroy", call, tool=tool)
                elif part.effect not in ("read", "fetch"):
                    self._found.add("change", call, "runs a command outside the sandbox", tool)
        elif tool.privileged:
            self._found.parts[first:] = (part._replace(target=None) for part in inner)
            if any(part.effect in ("install", "run") for part in inner):
                why = "runs code as another user, which no trial can do"
                self._found.add("change", call, why, tool)
        return output


def _index_variables(scope: Scope) -> Iterator[str]:
    """As in `PIP_INDEX_URL=... pip install`; an `API_URL` beside it names no package host."""
    for name, value in scope.assigned().items():
        if any(word in name.upper() for word in _INDEX_WORDS):
            yield value


def _loopback_address(arguments: Arguments) -> str | None:
    """Where an HTTP client sends its request, if that is only to this machine."""
    addresses = [*(operand.word for operand in arguments.operands), *arguments.values("--url")]
    if arguments.has("--unix-socket") or any(map(is_remote, addresses)):
        return None
    return next(filter(is_loopback, addresses), None)


def _folders(tool: Tool, usage: Usage, scope: Scope) -> list[str]:
    """The folders that a command's flags or variables tell it to work in."""
    names = tool.folder.split()
    variables = (scope.get(name[1:]) for name in names if name.startswith("$"))
    return [*filter(is_known, variables), *usage.arguments.values(*names)]
