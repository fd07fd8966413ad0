"""Find out whether a host's installed hook works: run it as the host would, and look around it."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from casel.agents.hosts import DEADLINES, hook_files, ticket
from casel.agents.hosts.call import workspace_store
from casel.agents.hosts.hook import PROBE
from casel.agents.hosts.hook_files import Hook, is_ours, settings_in, table
from casel.agents.hosts.host import Host
from casel.harness.text import one_line
from casel.sandboxes.errors import UsageError
from casel.sandboxes.files import is_within

_COMMAND = "touch casel-doctor"  # it is only rewritten, and never run


class Diagnosis(NamedTuple):
    host: str
    files: list[str]
    failure: str  # why the hook does not put a command under casel; empty if it does
    last_called: float | None  # by the host itself, since the hook's file last changed
    warnings: list[str]


def diagnose(host: Host, root: str, harmless: Iterable[str]) -> Diagnosis | None:
    """None if casel is not installed for this host."""
    if not (own := _own_hooks(host, root, root)):
        return _without_shell_hook(host, root)
    commands = dict.fromkeys(hook.command for hook in own)
    failure = next(filter(None, (_failure(host, root, command) for command in commands)), "")
    files = list(dict.fromkeys(hook.file for hook in own))
    called = workspace_store(root).get(f"called-by-{host.name}")
    if called and called < max(map(os.path.getmtime, files)):
        called = None
    return Diagnosis(host.name, files, failure, called, warnings(host, root, harmless))


def is_installed(host: Host, root: str) -> bool:
    return bool(_own_hooks(host, root, root))


def warnings(host: Host, root: str, harmless: Iterable[str]) -> list[str]:
    found = list(_obstacles(host, root))
    if is_installed(host, root) and not _own_hooks(host, root, f"{root}/any subfolder"):
        found.append(
            f"{host.title} skips the hooks if it starts in a subfolder; "
            f"after `casel install {host.name} --local` it does not"
        )
    others = hook_files.neighbours(hook_files.before_commands(host, root, root), harmless)
    return found + [hook_files.warning(host, hook) for hook in others]


def _without_shell_hook(host: Host, root: str) -> Diagnosis | None:
    paths = (os.path.join(root, name) for name in host.files)
    for path in filter(os.path.isfile, paths):
        with suppress(UsageError):
            if f" hook {host.name}" in hook_files.read(path):
                failure = f"no matcher in {path} covers shell commands, or the file is broken"
                return Diagnosis(host.name, [path], failure, None, [])
    return None


def _own_hooks(host: Host, root: str, start: str) -> list[Hook]:
    """Those that were installed for this host. It may run another's too."""
    hooks = hook_files.before_commands(host, root, start)
    return [h for h in hooks if is_ours(h.command, root) and f" hook {host.name}" in h.command]


def _obstacles(host: Host, root: str) -> Iterator[str]:
    """Going by the last file that has the setting."""
    files = [(file, settings_in(file)) for file in host.hook_files(root, root)]
    for key, consequence, applies in host.obstacles:
        values = [(file, found) for file, one in files if (found := _at(one, key)) is not None]
        if values and applies(values[-1][1]):
            yield f"{values[-1][0]} sets {key}, so {consequence}: change that"


def _at(settings: Any, key: str) -> Any:
    for part in key.split("."):
        settings = table(settings).get(part)
    return settings


def _is_safe_to_run(root: str, command: str) -> bool:
    """The settings may have come with a clone, and the person has not trusted them yet."""
    command = command.removeprefix(hook_files.only_under(root))
    plain = command.removesuffix(" || exit 2")
    path = hook_files.program_of(plain)
    if path == "casel":
        path = shutil.which(path) or path
    if plain != shlex.join(shlex.split(plain)) or not os.path.isabs(path):
        return False
    return path == ticket.program()[0] or not is_within(os.path.realpath(path), root)


def _failure(host: Host, root: str, command: str) -> str:
    if not _is_safe_to_run(root, command):
        return f"`{one_line(command, 300)}` was not tried, since it could run the project's code"
    event = {"hook_event_name": host.before_tool, "session_id": "doctor", "cwd": root, PROBE: True}
    event |= {"tool_name": host.shell_tools[0], "tool_input": {"command": _COMMAND}}
    try:
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=root,
            input=json.dumps(event),
            capture_output=True,
            errors="replace",
            timeout=2 * DEADLINES["PreToolUse"],
        )
    except subprocess.TimeoutExpired:
        return "it gave no answer in time"
    if done.returncode:
        return f"it exited with {done.returncode}: {one_line(done.stderr, 300)}"
    try:
        rewritten = host.rewritten_command(table(json.loads(done.stdout)))
    except ValueError:
        rewritten = ""
    if not (token := re.search(r" hook run (\w+)", rewritten)):
        return f"it did not rewrite `{_COMMAND}`, but answered {one_line(done.stdout, 300)!r}"
    if not ticket.tickets().take(token[1]):
        return "it keeps its journal in another CASEL_HOME than this casel"
    return ""
