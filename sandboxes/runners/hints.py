"""When a confined command fails on a wall, name the wall and the setting that opens it."""

import os
import re

from casel.sandboxes.base import Command, Result
from casel.sandboxes.runners.environment import is_harmless

_NO_NETWORK = (
    r"could ?n.t resolve|could not resolve|name resolution|name or service not known|getaddrinfo"
    r"|network is unreachable|EAI_AGAIN|ENOTFOUND|ENETUNREACH|ENOTCACHED|dns error|no such host"
    r"|network (connectivity is|was) disabled|offline mode|no matching distribution"
)
_NO_SERVICE = r"connection refused|ECONNREFUSED|(failed|couldn.t|could not|cannot) (to )?connect"
_MISSING = r"no such file|not found|cannot (open|find|access)|can.t open|ENOENT"


def explained(command: Command, result: Result, shown: list[str]) -> Result:
    """`shown` are the folders that the command was given."""
    if not result.exit_code or result.timed_out:
        return result
    text = f"{result.stdout[-8000:]}\n{result.stderr[-8000:]}"
    notes = []
    if not command.policy.network:
        if re.search(_NO_NETWORK, text, re.I):
            notes.append("the sandbox has no network; `network = true` under [sandbox] opens it")
        elif re.search(_NO_SERVICE, text, re.I):
            notes.append(
                "the sandbox cannot reach the host's services; `ports = [PORT]` under [sandbox] "
                "relays a loopback port, and `network = true` opens the network"
            )
    if re.search(r"read-only file system|EROFS", text, re.I):
        notes.append(
            'only the workspace can be changed; `writable = ["PATH"]` under [sandbox] opens a path'
        )
    if os.getuid() == 0 and re.search(r"permission denied|EACCES", text, re.I):
        notes.append("root has no privileges in the sandbox, so a file's mode and owner bind it")
    if hidden := _hidden_path(text, shown):
        notes.append(f'{hidden} is hidden; `readable = ["{hidden}"]` under [sandbox] shows it')
    if name := _withheld_variable(command, text):
        notes.append(f'{name} is withheld; `env = ["{name}"]` under [sandbox] passes it')
    if notes:
        notes.append("or ask to run it outside the sandbox, with `casel exec --host`")
    return result._replace(notes=(*result.notes, *notes))


def _hidden_path(text: str, shown: list[str]) -> str | None:
    private = (os.path.expanduser("~/"), "/tmp/", "/var/tmp/", "/run/", "/var/run/")
    for line in text.splitlines():
        if re.search(_MISSING, line, re.I):
            for path in re.findall(r"(?<![\w.])/[^\s'\":,)]+", line):
                given = any(folder.startswith(path) or path.startswith(folder) for folder in shown)
                if path.startswith(private) and not given and os.path.exists(path):
                    return str(path)
    return None


def _withheld_variable(command: Command, text: str) -> str | None:
    typed = " ".join(command.argv)
    for name in re.findall(r"\b[A-Z][A-Z0-9_]{3,}\b", f"{typed}\n{text}"):
        opened = name in command.policy.env or name in command.env
        if name in os.environ and not opened and not is_harmless(name, os.environ[name], typed):
            return str(name)
    return None
