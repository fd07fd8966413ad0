"""Read the hooks in a host's files of settings: casel's own, and the others beside them."""

import codecs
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
_MAX_BYTES_SEARCHED = 50_000_000
_IF_UNDER, _ELSE_EXIT = 'case "$(pwd -P)/" in ', "*) ;; *) exit 0 ;; esac; "
_FOR_A_PROJECT = re.compile(f"^{re.escape(_IF_UNDER)}.*?{re.escape(_ELSE_EXIT)}")
_ON_FAILURE = re.compile(r"( 2>&1)?( \|\| exit \d)?\s*\Z")
_CANNOT_REWRITE = ("prompt", "agent")  # kinds of hook that only say yes or no


class Hook(NamedTuple):
    file: str
    command: str  # or, for one of another kind, its address
    is_read: bool = True  # if not, there may be one, and `command` only names the place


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


def any_text(path: str) -> str:
    """The start of a file, in whatever encoding it was saved: the hosts read those too."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            content = file.read(min(os.fstat(file.fileno()).st_size, _MAX_BYTES_SEARCHED))
            is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            return content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    return ""


def settings_in(path: str) -> dict[str, Any]:
    return parsed(any_text(path))


def parsed(text: str) -> dict[str, Any]:
    """Empty for what is not a JSON object."""
    with suppress(ValueError, RecursionError):
        return table(json.loads(without_comments(text))) if text else {}
    return {}


def table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def json_files(folder: str) -> list[str]:
    with suppress(OSError):
        return [f"{folder}/{name}" for name in sorted(os.listdir(folder)) if name.endswith(".json")]
    return []


def only_under(root: str) -> str:
    """Starts a hook in the user's own settings, which a host runs in every project."""
    return f"{_IF_UNDER}{shlex.quote(root + '/')}{_ELSE_EXIT}"


def is_ours(command: str, root: str) -> bool:
    """Whether any version of `casel install` could have written this hook for the project."""
    return bool(program_of(command.removeprefix(only_under(root))))


def program_of(command: str) -> str:
    """The path of the casel or the Python in a hook that runs casel's and nothing else."""
    lexer = shlex.shlex(_ON_FAILURE.sub("", command), posix=True, punctuation_chars=";|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        words = list(lexer)
    except ValueError:
        return ""
    if not all(word.strip(";|&\n") for word in words):
        return ""
    match words:
        case [program, "hook", host, *_] if os.path.basename(program) == "casel":
            return program if host in NAMES else ""
        case [program, "-P", "-m", module, "hook", host, *_] if module in MODULES:
            return program if host in NAMES else ""
    return ""


def before_commands(host: Host, root: str, start: str) -> Iterator[Hook]:
    """The hooks that the host runs before a shell command, if it was started in `start`."""
    for file in dict.fromkeys(host.hook_files(root, start)):
        yield from in_file(host, file)


def in_file(host: Host, file: str) -> Iterator[Hook]:
    if settings := parsed(text := any_text(file)):
        yield from in_settings(host, file, settings)
    elif host.before_tool in text:  # the host may forgive what casel cannot read
        yield Hook(file, file, is_read=False)


def in_settings(host: Host, place: str, settings: dict[str, Any]) -> Iterator[Hook]:
    for event, groups in table(settings.get("hooks")).items():
        if event.lower() == host.before_tool.lower():
            yield from (Hook(place, command) for command in _commands(host, groups))


def neighbours(hooks: Iterable[Hook], harmless: Iterable[str]) -> list[Hook]:
    """Those that could put a command of their own in the place of casel's."""
    return [
        hook
        for hook in dict.fromkeys(hooks)
        if not program_of(_FOR_A_PROJECT.sub("", hook.command))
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
    has, name = f"has another hook for shell commands, `{one_line(hook.command)}`", "it"
    if not hook.is_read:
        has, name = "may have another hook for shell commands", f'"{hook.command}"'
    return (
        f"{hook.file} {has}. If it rewrites one, that may run without casel, so {host.title}'s own "
        f"prompts decide. If it never does, list {name} in `harmless` under [hooks] in casel.toml"
    )
