"""The file tools: read, write, edit and import. They need no sandbox, only a path inside."""

import os
import stat
import time

from casel.harness.actions import Action, Outcome, Route
from casel.harness.effects.measure import Effects
from casel.harness.journal.conflicts import entries, is_real_folder
from casel.harness.journal.store import Edit, Store, Version, same
from casel.harness.journal.timeline import Entry, Journal
from casel.harness.pipeline import Attempt, Options, approvals, judge
from casel.harness.settings import Settings
from casel.sandboxes.base import Result
from casel.sandboxes.files import is_within, parents
from casel.sandboxes.names import real_path
from casel.sandboxes.runners.output import CHUNK, Output

MAX_BYTES = 20_000_000


class _CannotError(Exception):
    """Reported as the action's own failure, as a command would report it."""


def run(
    journal: Journal, entry: Entry, route: Route, options: Options, settings: Settings
) -> Outcome:
    root, action, stale = entry.root, entry.action, route.assessment.stale
    if stale:
        attempt = Attempt(_current_text(root, action.path))
    else:
        attempt = _attempt(journal.store, root, action)
    effects = Effects(journal, root, attempt.edits)
    decision = judge.stale(action) if stale else judge.decide(action, attempt, effects, options)
    if route.mode == "approve" and decision.status == "committed" and decision.edits:
        decision = decision._replace(status="pending", reason=route.reason)
    outcome = approvals.enact_or_hold(journal, entry, attempt, effects, decision, settings)
    if action.path and (stale or outcome.status == "committed"):
        digest = _digest(journal.store, root, action.path)
        journal.learn("seen", {(action.trajectory, root, action.path): digest})
    return outcome


def resolved(root: str, action: Action) -> Action | None:
    """The action with its paths as they really are, from the root. None if one is outside."""
    if "\0" in "".join((action.path, *action.paths)):
        return None
    if action.kind == "import":
        paths = tuple(os.path.normpath(path) for path in action.paths)
        inside = all(is_within(os.path.normpath(os.path.join(root, p)), root) for p in paths)
        relative = not any(path == "." or os.path.isabs(path) for path in paths)
        return action._replace(paths=paths) if inside and relative else None
    real = real_path(os.path.join(root, action.path))
    return action._replace(path=os.path.relpath(real, root)) if is_within(real, root) else None


def is_stale(journal: Journal, root: str, action: Action) -> bool:
    """Whether the file changed since this trajectory last read or wrote it."""
    if action.kind not in ("write", "edit"):
        return False
    seen = journal.fact("seen", action.trajectory, root, action.path)
    return seen is not None and seen != _digest(journal.store, root, action.path)


def _digest(store: Store, root: str, path: str) -> str:
    version = store.identify(f"{root}/{path}")
    return version.digest if version else ""


def _attempt(store: Store, root: str, action: Action) -> Attempt:
    output = Output(None)
    edits: list[Edit] = []
    status = 0
    try:
        if action.kind == "read":
            _read(f"{root}/{action.path}", output, action.line)
        elif action.kind == "import":
            edits = _imported(store, root, action)
        else:
            edits = _written(store, root, action)
    except (_CannotError, OSError, UnicodeEncodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        output.add("stderr", f"{action.path or action.source}: {cause}".encode(errors="replace"))
        status = 1
    changed = [edit for edit in edits if not same(edit.old, edit.new)]
    return Attempt(output.result(status, timed_out=False, confined=True), changed)


def _current_text(root: str, path: str) -> Result:
    output = Output(None)
    if os.path.isfile(f"{root}/{path}"):
        _read(f"{root}/{path}", output)
    return output.result(0, timed_out=False, confined=True)


def _read(path: str, output: Output, line: int = 1) -> None:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise _CannotError("not a file")
    with open(path, "rb") as file:
        skipped = 0
        while skipped < line - 1 and (chunk := file.readline(CHUNK)):
            skipped += chunk.endswith(b"\n") or not file.peek(1)
        if line > 1 and not file.peek(1):
            raise _CannotError(f"it ends at line {skipped}")
        while chunk := file.read(CHUNK):
            output.add("stdout", chunk)


def _written(store: Store, root: str, action: Action) -> list[Edit]:
    old = store.identify(f"{root}/{action.path}", keep=True)
    if old and not old.is_file:
        raise _CannotError("not a file")
    data = action.content.encode()
    if action.kind == "edit":
        if not old:
            raise _CannotError("there is no such file")
        if old.size > MAX_BYTES:
            raise _CannotError(f"larger than the limit of {MAX_BYTES:,} bytes for an edit")
        data = _replaced(store.read(old.digest), action.old.encode(), data)
    mode = old.mode if old else stat.S_IFREG | 0o644
    new = Version(mode, store.put(data), len(data), time.time_ns(), same_inode=bool(old))
    folders = _missing_folders(root, action.path)
    if any(os.path.lexists(f"{root}/{folder}") for folder in folders):
        raise _CannotError("a file is in the place of its folder")
    return [*(Edit(f, None, Version(0o40755)) for f in folders), Edit(action.path, old, new)]


def _replaced(text: bytes, old: bytes, new: bytes) -> bytes:
    if b"\r\n" in text and b"\r" not in old + new:
        old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
    if not old:
        raise _CannotError("the text to replace is empty")
    if (found := text.count(old)) != 1:
        raise _CannotError(f"the text to replace must occur once, and occurs {found} times")
    return text.replace(old, new)


def _missing_folders(root: str, path: str) -> list[str]:
    missing = []
    while (path := os.path.dirname(path)) and not is_real_folder(root, path):
        missing.append(path)
    return missing


def _imported(store: Store, root: str, action: Action) -> list[Edit]:
    source = os.path.realpath(action.source)

    def version(top: str, path: str) -> Version | None:
        reachable = is_real_folder(top, os.path.dirname(path))
        return store.identify(f"{top}/{path}", keep=True) if reachable else None

    edits = {}
    for path in action.paths:
        new = version(source, path)
        edits[path] = Edit(path, version(root, path), new and new._replace(mtime=0))
        for folder in _missing_folders(root, path) if new else ():
            edits[folder] = Edit(folder, version(root, folder), version(source, folder))
    # A folder that the source lacks goes too, once nothing is left in it.
    emptied = {folder for path in edits for folder in parents(path)}
    for folder in sorted(emptied - edits.keys(), reverse=True):
        if is_real_folder(root, folder) and not os.path.lexists(f"{source}/{folder}"):
            left = [name for name in entries(root, folder) if name not in edits or edits[name].new]
            if not left:
                edits[folder] = Edit(folder, version(root, folder), None)
    return list(edits.values())
