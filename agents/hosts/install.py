"""Add casel's hooks to a host's settings, or take them out, leaving the rest as it is."""

import json
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from casel.agents.hosts import DEADLINES, json_text
from casel.agents.hosts.hook_files import BOM, is_ours, only_under, read, settings_in
from casel.agents.hosts.host import Host
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository

# The host must never give up first, for it would then run the tool.
_GRACE = 30

Group = dict[str, Any]  # a matcher, and its hooks


class Edit(NamedTuple):
    """A change to one file."""

    path: Path
    old: str
    new: str
    deletes: bool = False


def plan(root: str, host: Host, program: Sequence[str] | None, local: bool = False) -> list[Edit]:
    """The edits that install `program` as the hook, or with None remove it."""
    edits, chosen = [], host.local_files() if local else host.files
    for name in dict.fromkeys((*host.files, *host.local_files())):
        path, is_users = Path(root, name), os.path.isabs(name)
        ours = {}
        if program and name in chosen:
            ours = _groups(host, program, only_under(root) if is_users else "")
        elif is_users and "casel" not in json.dumps(settings_in(name).get("hooks")):
            continue  # whatever is wrong with it has nothing to do with this project
        old = read(str(path))
        new = _merged(root, host, path, old.removeprefix(BOM), ours)
        # A host that cannot read a BOM skips the file, maybe without a word.
        if new is not None and old.startswith(BOM) and (host.reads_bom or not ours):
            new = BOM + new
        edits.append(Edit(path, old, new or "", deletes=new is None))
    for name, text in host.other_files(program or ()).items():
        old = read(str(path := Path(root, name)))
        edits.append(Edit(path, old, text if program else "", deletes=not program))
    return [edit for edit in edits if edit.old != edit.new]


def not_ignored(root: str, edits: Sequence[Edit]) -> list[str]:
    """The files that got hooks, and that an agent's `git add -A` would take."""
    paths = (edit.path for edit in edits if "casel" in edit.new and edit.path.is_relative_to(root))
    names = [str(path.relative_to(root)) for path in paths]
    ignored = Repository(root, hot_path=True).index.ignored_among(names)
    return [name for name in names if name not in ignored]


def apply(edit: Edit) -> None:
    """Replace the file in one step. A link to it stays a link."""
    if edit.deletes and not edit.path.is_symlink():
        edit.path.unlink()
        for folder in edit.path.parents[:2]:  # The root is never empty: it holds .git.
            if not folder.is_symlink() and not any(folder.iterdir()) and folder != Path.home():
                folder.rmdir()
        return
    target = edit.path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{target.name}.{os.urandom(4).hex()}")
    draft.write_bytes(edit.new.encode(errors="backslashreplace"))
    if target.exists():
        shutil.copymode(target, draft)
    draft.replace(target)


def _groups(host: Host, program: Sequence[str], start: str) -> dict[str, Group]:
    groups = {}
    for name, (kind, matcher) in host.events.items():
        command = start + shlex.join([*program, "hook", host.name])
        if kind == "PreToolUse":
            command += " || exit 2"  # Only 2 blocks; a missing or killed casel gives another.
        elif kind == "UserPromptSubmit":
            command += " || exit 1"  # Here 2 would erase what the person typed.
        timeout = (DEADLINES[kind] + _GRACE) * host.timeout_unit
        hooks = [{"type": "command", "command": command, "timeout": timeout}]
        groups[name] = {"matcher": matcher, "hooks": hooks} if matcher else {"hooks": hooks}
    return groups


def _merged(root: str, host: Host, path: Path, old: str, ours: Mapping[str, Group]) -> str | None:
    """Only casel's own hooks change in the text, so that removing them restores it.

    None is for a file that casel made.
    """
    bare = json_text.without_comments(old) if host.reads_comments else old
    settings = _parse(path, bare if old.strip() else "{}")
    hooks = {event: [group] for event, group in ours.items()}
    if "hooks" not in settings and not ours:
        return old
    if not old.strip():
        new = {**host.new_settings, "hooks": hooks}
        blank = f"{old}\n" if path.exists() else ""  # tells that the file was the user's
        return blank + json.dumps(new, indent=2, ensure_ascii=False) + "\n"
    if "hooks" not in settings:
        return json_text.added(old, [], "hooks", hooks)
    text = old
    for event, groups in hooks.items():
        if event not in settings["hooks"]:
            text = json_text.added(text, ["hooks"], event, groups)
    for event, groups in settings["hooks"].items():
        text = _with_group(root, text, event, groups, ours.get(event))
    if text == old or _loaded(text)["hooks"] or json_text.was_empty(old, ["hooks"]):
        return text
    text = json_text.removed(text, ["hooks"])
    is_ours_alone = _loaded(text) == host.new_settings and text == json_text.without_comments(text)
    if not is_ours_alone or json_text.was_empty(old, []):
        return text
    if blank := text.partition("{")[0]:
        return blank.removesuffix("\n")
    return "{}\n" if path.is_symlink() else None


def _with_group(root: str, text: str, event: str, groups: list[Group], ours: Group | None) -> str:
    """Codex trusts a hook by its position, so ours is not moved."""
    place, before = ["hooks", event], text
    for number, group in reversed(list(enumerate(groups))):
        hooks = group.get("hooks", [])
        own = [n for n, hook in enumerate(hooks) if is_ours(str(hook.get("command")), root)]
        if len(own) < len(hooks) or not own:
            for position in reversed(own):
                text = json_text.removed(text, [*place, number, "hooks", position])
        elif not ours:
            text = json_text.removed(text, [*place, number])
        else:
            if group != ours:
                text = json_text.replaced(text, [*place, number], ours)
            ours = None
    if ours:
        return json_text.added(text, place, None, ours)
    if _loaded(text)["hooks"][event] or json_text.was_empty(before, place):
        return text
    return json_text.removed(text, place)


def _loaded(text: str) -> Any:
    return json.loads(json_text.without_comments(text))


def _parse(path: Path, text: str) -> dict[str, Any]:
    try:
        settings = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not JSON ({error}); it was left as it is") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(
        _are_objects(groups) and all(_are_objects(group.get("hooks", [])) for group in groups)
        for groups in hooks.values()
    ):
        raise UsageError(f"{path} does not hold `hooks` in the host's form; it was left as it is")
    return dict(settings)


def _are_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
