"""Add casel's hooks to a host's settings, or take them out, leaving the rest as it is."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from casel.agents.hosts import DEADLINES
from casel.agents.hosts.ticket import MODULES
from casel.sandboxes.errors import UsageError

MAX_BYTES = 1_000_000
SETTINGS = {"claude": ".claude/settings.json", "codex": ".codex/hooks.json"}
CLAUDE_LOCAL = ".claude/settings.local.json"
CODEX_RULES = ".codex/rules/casel.rules"

_EDITS = "Write|Edit|MultiEdit|NotebookEdit"
# The tools that each event is for. The last two are about no tool.
_EVENTS = {
    "claude": {
        "PreToolUse": f"Bash|Monitor|{_EDITS}",
        "PostToolUse": _EDITS,
        "PostToolUseFailure": _EDITS,
        "Stop": "",
        "UserPromptSubmit": "",
    },
    "codex": {
        "PreToolUse": "Bash|apply_patch",
        "PostToolUse": "apply_patch",
        "Stop": "",
        "UserPromptSubmit": "",
    },
}
# The host must never give up first, for it would then run the tool.
_GRACE = 30
_BOM = "\ufeff"
_OBSTACLES = {
    "disableAllHooks": "casel will not be called",
    "sandbox.enabled": "casel cannot reach its journal, and no command will run",
}


class Edit(NamedTuple):
    """A change to one file. Empty text is no file."""

    path: Path
    old: str
    new: str


def plan(root: str, host: str, program: Sequence[str] | None, local: bool = False) -> list[Edit]:
    """The edits that install `program` as the hook, or with None remove it."""
    edits = []
    wanted: dict[str, dict[str, dict[str, Any]]] = {SETTINGS[host]: {}}
    if host == "claude":
        wanted[CLAUDE_LOCAL] = {}  # Hooks in both files would each rewrite the command.
    if program:
        wanted[CLAUDE_LOCAL if local else SETTINGS[host]] = _groups(host, program)
    for name, ours in wanted.items():
        old = _read(path := Path(root, name))
        new = _merged(path, old.removeprefix(_BOM), ours)
        # Codex skips, without a word, hooks in a file that starts with a BOM.
        if new and old.startswith(_BOM) and not (ours and host == "codex"):
            new = _BOM + new
        edits.append(Edit(path, old, new))
    if host == "codex":
        path = Path(root, CODEX_RULES)
        edits.append(Edit(path, _read(path), _codex_rule(program) if program else ""))
    return [edit for edit in edits if edit.old != edit.new]


def obstacles(root: str, host: str) -> list[str]:
    """The host's settings under which casel's hooks would not work."""
    if host != "claude":
        return []
    user = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    found: dict[str, tuple[Path, object]] = {}
    for path in (Path(user, "settings.json"), Path(root, SETTINGS[host]), Path(root, CLAUDE_LOCAL)):
        with suppress(UsageError):  # Claude Code skips a file that it cannot read.
            settings = _parse(path, _read(path).removeprefix(_BOM))
            if isinstance(sandbox := settings.get("sandbox"), dict) and "enabled" in sandbox:
                settings["sandbox.enabled"] = sandbox["enabled"]
            found |= {key: (path, settings[key]) for key in _OBSTACLES if key in settings}
    return [
        f"{path} sets {key}, so {_OBSTACLES[key]}: turn it off"
        for key, (path, is_on) in found.items()
        if is_on
    ]


def apply(edit: Edit) -> None:
    """Replace the file in one step. A link to it stays a link."""
    if not edit.new and not edit.path.is_symlink():
        edit.path.unlink()
        for folder in edit.path.parents[:2]:  # The root is never empty: it holds .git.
            if not folder.is_symlink() and not any(folder.iterdir()):
                folder.rmdir()
        return
    target = edit.path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{target.name}.{os.urandom(4).hex()}")
    draft.write_bytes(edit.new.encode(errors="backslashreplace"))
    if target.exists():
        shutil.copymode(target, draft)
    draft.replace(target)


def _read(path: Path) -> str:
    if not path.exists():
        return ""
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is not a file of at most {MAX_BYTES:,} bytes")
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; it was left as it is") from None


def _groups(host: str, program: Sequence[str]) -> dict[str, dict[str, Any]]:
    groups = {}
    for event, matcher in _EVENTS[host].items():
        command = shlex.join([*program, "hook", host])
        if event == "PreToolUse":
            command += " || exit 2"  # Only 2 blocks; a missing or killed casel gives another.
        elif event == "UserPromptSubmit":
            command += " || exit 1"  # Here 2 would erase what the person typed.
        hook = {"type": "command", "command": command, "timeout": DEADLINES[event] + _GRACE}
        groups[event] = {"matcher": matcher, "hooks": [hook]}
        if not matcher:
            del groups[event]["matcher"]
    return groups


def _merged(path: Path, old: str, ours: dict[str, dict[str, Any]]) -> str:
    settings = _parse(path, old)
    before = settings.get("hooks", {})
    after = {}
    for event in {**before, **ours}:
        groups = _replaced(before.get(event, []), ours.get(event))
        if groups or before.get(event) == []:
            after[event] = groups
    if after == before:
        return old
    settings["hooks"] = after
    if not after:
        del settings["hooks"]
    if not settings and not path.is_symlink():
        return ""
    indent = re.search(r"^[ \t]+(?=\S)", old, re.MULTILINE)
    text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    return text.replace("\n", "\r\n") if "\r\n" in old else text


def _replaced(groups: list[Any], ours: dict[str, Any] | None) -> list[Any]:
    """The user's groups, and ours. Codex trusts a hook by its position, so ours is not moved."""
    kept = []
    for group in groups:
        hooks = [hook for hook in group["hooks"] if not _is_ours(str(hook.get("command")))]
        if hooks == group["hooks"]:
            kept.append(group)
        elif hooks:
            kept.append({**group, "hooks": hooks})
        elif ours:
            kept.append(ours)
            ours = None
    if ours:
        kept.append(ours)
    return kept


def _is_ours(command: str) -> bool:
    """Whether any version of `casel install` could have written this hook."""
    try:
        words = shlex.split(command)
    except ValueError:
        return False
    match words:
        case [program, "hook", host, *_]:
            return os.path.basename(program) == "casel" and host in SETTINGS
        case [_, "-P", "-m", module, "hook", host, *_]:
            return module in MODULES and host in SETTINGS
    return False


def _parse(path: Path, text: str) -> dict[str, Any]:
    try:
        settings = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not JSON ({error}); it was left as it is") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(
        _are_objects(groups) and all(_are_objects(group.get("hooks")) for group in groups)
        for groups in hooks.values()
    ):
        raise UsageError(f"{path} does not hold `hooks` in the host's form; it was left as it is")
    return dict(settings)


def _are_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _codex_rule(program: Sequence[str]) -> str:
    pattern = json.dumps([*program, "hook", "run", "--outside"], ensure_ascii=False)
    return (
        "# Written by `casel install codex`. casel cannot work inside Codex's sandbox, so the\n"
        "# commands that its hook has rewritten leave that sandbox, and run in casel's own.\n"
        f'prefix_rule(pattern = {pattern}, decision = "allow")\n'
    )
