"""Read the hooks in a host's files of settings: casel's own, and the others beside them."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from casel.agents.hosts import NAMES
from casel.agents.hosts.host import Host
from casel.agents.hosts.json_text import without_comments
from casel.agents.hosts.ticket import MODULES
from casel.harness.text import one_line
from casel.sandboxes.errors import UsageError

MAX_BYTES = 1_000_000
BOM = "\ufeff"
_IF_UNDER = 'case "$(pwd -P)/" in '
_CANNOT_REWRITE = ("prompt", "agent")  # kinds of hook that only say yes or no


class Hook(NamedTuple):
    file: str
    command: str  # or, for one of another kind, its address


def read(path: str) -> str:
    """Empty if there is no such file."""
    if not os.path.exists(path):
        return ""
    if not os.path.isfile(path) or os.path.getsize(path) > MAX_BYTES:
        raise UsageError(f"{path} is not a file of at most {MAX_BYTES:,} bytes")
    try:
        with open(path, "rb") as file:
            return file.read().decode()
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; it was left as it is") from None


def settings_in(path: str) -> dict[str, Any]:
    """Empty for a file that cannot be read, which the hosts skip."""
    with suppress(UsageError, OSError, ValueError, RecursionError):
        return table(json.loads(without_comments(read(path).removeprefix(BOM))))
    return {}


def table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def json_files(folder: str) -> list[str]:
    with suppress(OSError):
        return [f"{folder}/{name}" for name in sorted(os.listdir(folder)) if name.endswith(".json")]
    return []


def only_under(root: str) -> str:
    """Starts a hook in the user's own settings, which a host runs in every project."""
    return f"{_IF_UNDER}{shlex.quote(root + '/')}*) ;; *) exit 0 ;; esac; "


def is_ours(command: str, root: str) -> bool:
    """Whether any version of `casel install` could have written this hook for the project."""
    try:
        words = shlex.split(command.removeprefix(only_under(root)))
    except ValueError:
        return False
    match words:
        case [program, "hook", host, *_]:
            return os.path.basename(program) == "casel" and host in NAMES
        case [_, "-P", "-m", module, "hook", host, *_]:
            return module in MODULES and host in NAMES
    return False


def before_commands(host: Host, root: str, start: str) -> Iterator[Hook]:
    """The hooks that the host runs before a shell command, if it was started in `start`."""
    for file in dict.fromkeys(host.hook_files(root, start)):
        for event, groups in table(settings_in(file).get("hooks")).items():
            if event.lower() == host.before_tool.lower():
                yield from (Hook(file, command) for command in _commands(host, groups))


def neighbours(host: Host, root: str, start: str, harmless: Iterable[str]) -> list[Hook]:
    """The other hooks that could put a command of their own in the place of casel's."""
    return [
        hook
        for hook in before_commands(host, root, start)
        if not is_ours(hook.command, root) and not hook.command.startswith(_IF_UNDER)
        if not any(fnmatchcase(hook.command, pattern) for pattern in harmless)
    ]


def _commands(host: Host, groups: object) -> Iterator[str]:
    for group in _tables(groups):
        if not any(_matches(group.get("matcher"), tool) for tool in host.shell_tools):
            continue
        for hook in _tables(group.get("hooks", [group])):  # Copilot's have no groups
            if hook.get("type") not in _CANNOT_REWRITE and hook.get("async") is not True:
                keys = ("command", "bash", "url", "tool", "type")
                yield next((str(hook[key]) for key in keys if hook.get(key)), "")


def _tables(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _matches(matcher: object, tool: str) -> bool:
    """The hosts differ in how they read one, so a doubtful one matches."""
    if not isinstance(matcher, str) or tool.lower() in matcher.lower():
        return True
    try:
        return bool(re.search(matcher, tool, re.IGNORECASE))
    except (re.error, OverflowError, RecursionError):
        return True


def warning(host: Host, hook: Hook) -> str:
    return (
        f"{hook.file} has another hook for shell commands, `{one_line(hook.command)}`. If it "
        f"rewrites one, that may run without casel, so {host.title}'s own prompts decide. If it "
        "never does, list it in `harmless` under [hooks] in casel.toml"
    )
