"""Write out the mise tasks that push or comment, so that they can be cut into steps.

The text is then judged as if it had been typed, so editing a task gains an agent nothing.
"""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from casel.harness.analysis.result import Analysis
from casel.sandboxes.files import is_within

_FILES = ("mise.local.toml", ".mise.local.toml", "mise.toml", ".mise.toml")
_KEYS = {"run", "depends", "description", "alias", "quiet", "hide"}  # any other changes how it runs
_MAY_REACH_OUT = r"\bgit\b.*\bpush\b|\bgh |\bglab "
_MAX_BYTES = 200_000
_MAX_DEPTH = 5  # of tasks that depend on tasks


def written_out(analysis: Analysis) -> str | None:
    """The command with each such `mise run TASK` replaced; None if there is none."""
    source = analysis.shell.source
    if not analysis.shell.parsed or any(os.path.basename(p) in _FILES for p in analysis.outputs):
        return None
    calls = {
        part.offset: call
        for part in analysis.parts
        if part.position and (call := analysis.typed[part.position - 1]).words[0] == "mise"
    }
    for offset, call in sorted(calls.items(), reverse=True):
        words = list(call.words)
        is_plain = call.text.split() == words and source.startswith(call.text.encode(), offset)
        if not (is_plain and len(words) == 3 and words[1] in ("run", "r")):
            continue
        folder, tasks = _tasks_around(call.scope.cwd, analysis.locations.root)
        if script := _script(words[2], tasks, set(), _MAX_DEPTH):
            up = shlex.quote(os.path.relpath(folder, call.scope.cwd))
            start = f'cd {up} || exit\neval "$(mise env -s bash)"'
            text = f"(\n{start}\n{script}\n)".encode()
            source = source[:offset] + text + source[offset + len(call.text.encode()) :]
    return None if source == analysis.shell.source else source.decode()


def _tasks_around(folder: str, root: str) -> tuple[str, dict[str, Any]]:
    """Those of the nearest folder that has settings for mise, if they may reach out."""
    while is_within(folder, root):
        paths = [path for name in _FILES if os.path.isfile(path := f"{folder}/{name}")]
        if paths:
            return folder, {k: v for path in reversed(paths) for k, v in _tasks_in(path).items()}
        folder = os.path.dirname(folder)
    return root, {}


def _tasks_in(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_MAX_BYTES)
        overrides = path.endswith(".local.toml")
        if len(text) == _MAX_BYTES or not (overrides or re.search(_MAY_REACH_OUT, text)):
            return {}
        import tomllib

        document = tomllib.loads(text)
    except (OSError, ValueError, RecursionError):  # mise itself will say what is wrong
        return {}
    tasks = document.get("tasks")
    return tasks if isinstance(tasks, dict) and "task_config" not in document else {}


def _script(name: str, tasks: Mapping[str, Any], done: set[str], depth: int) -> str | None:
    """None if mise can as well run it, or if only mise could tell how it runs."""
    task = tasks.get(name)
    task = task if isinstance(task, dict) else {"run": task}
    scripts, earlier = (_texts(task.get(key, [])) for key in ("run", "depends"))
    if scripts is None or earlier is None or not depth or task.keys() - _KEYS:
        return None
    if any(re.search(r"\{[{%]|^\s*#!", text) for text in scripts) or set(earlier) - tasks.keys():
        return None
    lines, reaches_out = [], any(re.search(_MAY_REACH_OUT, text) for text in scripts)
    for other in earlier:
        if other not in done:
            done.add(other)
            script = _script(other, tasks, done, depth - 1)
            lines.append(script or f"mise run {shlex.quote(other)} || exit")
            reaches_out = reaches_out or script is not None
    lines += (f"(\nset -e\n{text}\n)\n(exit $?) || exit" for text in scripts)
    return "\n".join(lines) if reaches_out else None


def _texts(value: object) -> list[str] | None:
    values: list[Any] = value if isinstance(value, list) else [value]
    return values if all(isinstance(one, str) for one in values) else None
