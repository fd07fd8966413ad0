"""The hosts' own file tools: keep them off protected settings, and journal what they change."""

import os
from collections.abc import Iterator, Sequence

from casel.agents.hosts import DEADLINES
from casel.agents.hosts.call import Call, text_of
from casel.agents.hosts.hook_files import any_text
from casel.gates.verification.edits import verified
from casel.harness.effects import skills
from casel.harness.effects.protected import what_is_controlled
from casel.harness.home import state_home
from casel.harness.journal.temporary import note_own
from casel.harness.text import one_line
from casel.sandboxes.errors import RefusedError
from casel.sandboxes.files import is_within, path_key
from casel.sandboxes.names import as_listed
from casel.sandboxes.views.temporary import user_folders

_SECONDS_TO_VERIFY = DEADLINES["PostToolUse"] - 15


def before(call: Call, names: Sequence[str]) -> str:
    """Save the files' present versions. Returns why a person must agree, if one must."""
    named = [os.path.join(call.cwd, os.path.expanduser(name)) for name in names]
    # A host may replace a link, or write through it.
    paths = sorted(
        {as_listed(form(path)) for path in named for form in (_resolve_folder, os.path.realpath)}
    )
    if any(is_within(path, state_home()) for path in paths):
        raise RefusedError("casel's own state is not for an agent to edit")
    inside = [os.path.relpath(path, call.root) for path in paths if is_within(path, call.root)]
    key = _key(call, names)
    if inside:
        call.session.put(key, call.ws.capture(inside))
        call.session.put("changed", True)
        if folders := _missing_folders(call.root, inside):
            call.session.put(f"folders-{key}", folders)
    elif scratch := [path for path in paths if any(is_within(path, f) for f in user_folders())]:
        note_own(call.ws.journal, scratch)
    for path in (*map(os.path.normpath, named), *paths):
        if _is_protected(call.root, path) or _is_skill_with_programs(call, path):
            return f"{one_line(path)} decides what runs or rules outside the sandbox"
    return ""


def after(call: Call, names: Sequence[str]) -> Sequence[str]:
    """Returns what the agent should hear of its edit."""
    if not (versions := call.session.take(key := _key(call, names))):
        return ()
    summary = f"{call.tool} {' '.join(versions)}"
    action = call.action(kind="import", paths=tuple(versions), content=summary)
    outcome = call.ws.record(action, versions, call.session.take(f"folders-{key}") or ())
    call.session.take("held")
    if not call.payload.get("tool_use_id"):  # another edit of the file may be under way
        call.session.put(key, call.ws.capture(versions))
    return verified(call.ws, outcome, seconds=_SECONDS_TO_VERIFY).notes if outcome else ()


def _missing_folders(root: str, paths: Sequence[str]) -> list[str]:
    """The tool makes them, so undo is to remove them."""
    found = set()
    for path in paths:
        while (path := os.path.dirname(path)) and not os.path.lexists(f"{root}/{path}"):
            found.add(path)
    return sorted(found)


def _key(call: Call, names: Sequence[str]) -> str:
    """Not every host gives a call an id."""
    id = text_of(call.payload, "tool_use_id", "") or path_key("\n".join(names))
    return f"edit-{id}"


def _resolve_folder(path: str) -> str:
    folder, name = os.path.split(os.path.normpath(path))
    return os.path.join(os.path.realpath(folder), name)


def _is_skill_with_programs(call: Call, path: str) -> bool:
    """As it is, or with the text that the tool was given."""
    if not skills.is_skill(path):
        return False
    texts = [skills.front_matter(any_text(path)), *_texts_in(call.payload.get("tool_input"))]
    return any(map(skills.names_programs, texts))


def _texts_in(value: object) -> Iterator[str]:
    values = [value]
    for one in values:
        if isinstance(one, str):
            yield one
        elif isinstance(one, dict | list):
            values += one.values() if isinstance(one, dict) else one


def _is_protected(root: str, path: str) -> bool:
    claude = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    codex = os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")
    copilot = os.environ.get("COPILOT_HOME") or os.path.expanduser("~/.copilot")
    gemini = f"{os.environ.get('GEMINI_CLI_HOME') or os.path.expanduser('~')}/.gemini"
    host_settings = [
        *(f"{copilot}/{name}" for name in ("settings.json", "config.json", "hooks")),
        *(f"{gemini}/{name}" for name in ("settings.json", "trustedFolders.json", "policies")),
        *(f"{claude}/{name}" for name in ("settings.json", "settings.local.json")),
        *(f"{codex}/{name}" for name in ("config.toml", "hooks.json", "rules")),
        os.path.expanduser("~/.claude.json"),
    ]
    if any(is_within(path, os.path.realpath(file)) for file in host_settings):
        return True
    return is_within(path, root) and bool(what_is_controlled(root, os.path.relpath(path, root)))
