"""Make, on the host, the calls that a step's stand-ins pass out and that a rule covers."""

import binascii
import os
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from casel.harness.actions import RememberedRule
from casel.harness.analysis.locations import Locations
from casel.harness.catalogue.kinds import Flag
from casel.harness.pipeline import Options
from casel.harness.remembered import pushes
from casel.harness.remembered.calls import Need
from casel.harness.remembered.checkouts import NotCoveredError
from casel.sandboxes.base import Command, Result, SandboxPolicy
from casel.sandboxes.git.pushes import Update, dry_run, remote_refs
from casel.sandboxes.git.repository import Repository
from casel.sandboxes.runners.plain import Plain

IN_THE_SANDBOX = 'exec "${words[@]}"'
_MAX_FILE = 2_000_000  # bytes
_HOOK = "hook"  # the key of the stand-in's answer that the pre-push hook has passed


class Call(NamedTuple):
    words: Sequence[str]
    folder: str
    assigned: Mapping[str, str]  # the variables that the command has set
    answers: Mapping[str, str] = {}  # to what casel has asked the stand-in


class Made(NamedTuple):
    """A call that has been made. A step that runs again is given its result."""

    words: Sequence[str]
    reply: str


class HostCalls:
    def __init__(
        self,
        locations: Locations,
        options: Options,
        deadline: float | None,
        before_call: Callable[[Call, RememberedRule], None],
    ) -> None:
        self._locations = locations
        self._options = options
        self._deadline = deadline
        self._before_call = before_call

    def answer(self, call: Call, need: Need) -> str | Made:
        """Shell code for the stand-in, or the call's result. Raises NotCoveredError."""
        for file in need.use.files():
            if f"file {file}" not in call.answers:
                return _read_in_the_sandbox(file)
        with tempfile.TemporaryDirectory(prefix="casel-call-") as scratch:
            run = self._starter(call, need)
            arguments = self._arguments(call, need, scratch)
            if need.push and (reply := self._check_push(call, need, arguments, run)):
                return reply
            self._before_call(call, need.rule)
            return Made(call.words, reply_with(run(arguments)))

    def _check_push(
        self, call: Call, need: Need, arguments: list[str], run: Callable[[Sequence[str]], Result]
    ) -> str | None:
        """git says what it would push, and the remote which branch is its default."""
        assert need.push
        updates, tried = dry_run(run, arguments)
        if not updates:
            return reply_with(tried._replace(stdout=""))
        for url in need.push.urls:
            refs, listing = remote_refs(run, url, [update.target for update in updates])
            if listing.exit_code:
                return reply_with(listing)
            pushes.check_updates(need.use, updates, [*need.push.defaults, refs.default_branch])
        if need.push.has_hook and _HOOK not in call.answers:
            return _run_hook_in_the_sandbox(need, updates, refs.ids)
        return None

    def _starter(self, call: Call, need: Need) -> Callable[[Sequence[str]], Result]:
        """No program comes from a folder that commands can write, or that reads the workspace."""
        path = ":".join(
            folder
            for folder in os.get_exec_path()
            if os.path.isabs(folder) and os.path.basename(folder.rstrip("/")) != "shims"
            if self._locations.of(os.path.realpath(folder)) == "outside"
        )
        program = shutil.which(call.words[0], path=path)
        if not program or self._locations.of(os.path.realpath(program)) != "outside":
            raise NotCoveredError(f"has no {call.words[0]} on PATH that commands cannot change")
        repository = Repository(need.checkout.top or self._locations.root, hot_path=True)
        env = {**repository.remotes.variables_for_programs(), **need.variables, "PATH": path}

        def run(arguments: Sequence[str]) -> Result:
            timeout = self._deadline and max(self._deadline - time.monotonic(), 0.001)
            command = Command((program, *arguments), need.folder, env, timeout)
            return Plain().run(command._replace(policy=SandboxPolicy(env=("*",))), ())

        return run

    def _arguments(self, call: Call, need: Need, scratch: str) -> list[str]:
        use = need.use
        if need.push:
            # With its remote named and its folder entered, so that git cannot choose others.
            flags = [_word(flag) for flag in use.flags if flag.name not in ("-C", "--no-pager")]
            return ["push", *flags, need.push.remote, *use.operands[2:]]
        flags, is_as_typed = [], True
        for number, flag in enumerate(use.flags):
            file = use.file_of(flag)
            if file is not None and (copy := self._copy(call, file, f"{scratch}/{number}")):
                flag = flag._replace(value=(flag.value or "").removesuffix(file) + copy)
                is_as_typed = False
            flags += [flag.name] if flag.value is None else [flag.name, flag.value]
        return [*call.words[1:]] if is_as_typed else [*use.operands, *flags]

    def _copy(self, call: Call, file: str, copy: str) -> str | None:
        """Of what the sandbox read, unless the host's file is the same."""
        content = binascii.a2b_base64(call.answers[f"file {file}"])
        if len(content) > _MAX_FILE:
            raise NotCoveredError(f"sends more than {_MAX_FILE:,} bytes from {file}")
        path = os.path.realpath(os.path.join(call.folder, file))
        if file == "-" and not content and self._options.stdin:
            content = b"".join(self._options.stdin())
        elif file != "-" and self._locations.holds(path) and os.path.isfile(path):
            with open(path, "rb") as real:
                if real.read(_MAX_FILE + 1) == content:
                    return None
        with open(copy, "wb") as written:
            written.write(content)
        return copy


def reply_with(result: Result) -> str:
    stdout, stderr = shlex.quote(result.stdout), shlex.quote(result.stderr)
    return f"printf %s {stderr} >&2; printf %s {stdout}; exit {result.exit_code}"


def _word(flag: Flag) -> str:
    return flag.name if flag.value is None else f"{flag.name}={flag.value}"


def _read_in_the_sandbox(file: str) -> str:
    """So a call sends only what the command itself could have read."""
    source = "" if file == "-" else shlex.quote(file)
    read = f"set -o pipefail; head -c {_MAX_FILE + 1} -- {source} | base64"
    return f'content=$({read}) || exit 1; answers+=({shlex.quote(f"file {file}")} "$content")'


def _run_hook_in_the_sandbox(need: Need, updates: Sequence[Update], ids: Mapping[str, str]) -> str:
    """With the arguments and the input that git gives it."""
    assert need.push
    lines = []
    for update in updates:
        if update.changes_the_remote:
            new = need.checkout.repository.refs.commit(update.source)
            old = ids.get(update.target, "0" * len(new))
            lines.append(f"{update.source} {new} {update.target} {old}\n")
    url = need.checkout.shown(need.push.urls[0])
    failed = shlex.quote(f"error: failed to push some refs to '{url}'")
    return f"""(cd "$(git rev-parse --show-toplevel)" && printf %s {shlex.quote("".join(lines))} |
  "$(git rev-parse --git-path hooks)/pre-push" {shlex.join([need.push.remote, url])}
) 198>&- 199<&- || {{ echo {failed} >&2; exit 1; }}; answers+=({_HOOK} passed)"""
