"""A stopped run as one file, to go on with it in another clone, such as a later CI job.

The file is a zip archive of the state, the script and the recording, a git pack of all that the
run added to its first commit, and the run's part of the journal.
"""

import json
import os
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

from casel.agents.models import replies
from casel.agents.runs import store
from casel.agents.runs.checkout import Checkout
from casel.agents.state import RunState
from casel.gates.verdicts import notes
from casel.gates.verdicts.verdict import Verdict
from casel.harness.journal import transfer
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository

VERSION = 1
MAX_BYTES = 4_000_000_000
_FILES = (store.SCRIPT, store.RECORDING, store.TRANSCRIPT)
_MANIFEST = "carry.json"


class Manifest(NamedTuple):
    root: str  # where the run worked, as its journal names it
    files: str  # the tree of its worktree
    head: str

    def dump(self) -> str:
        fields = {"root": self.root, "files": self.files, "head": self.head}
        return json.dumps({"version": VERSION, **fields})

    @classmethod
    def parse(cls, content: bytes, name: str) -> "Manifest":
        stored = json.loads(content)
        if stored["version"] != VERSION:
            raise UsageError(f"{name} has the format {stored['version']!r:.20}: upgrade casel")
        return cls(root=str(stored["root"]), files=str(stored["files"]), head=str(stored["head"]))


def check_target(path: str) -> None:
    """Find out before the run, not after it, whether the file can be written."""
    folder = os.path.dirname(os.path.abspath(path))
    if not os.path.isdir(folder) or not os.access(folder, os.W_OK) or os.path.isdir(path):
        raise UsageError(f"--carry {path} cannot be written: name a file in a folder that exists")
    if os.path.exists(path) and os.path.getsize(path) and not _is_archive(path):
        raise UsageError(f"{path} is not a file that `--carry` wrote, or it is damaged")


def check_unused(ws: Workspace, path: str) -> None:
    """A new run must not overwrite the only copy of an unfinished one."""
    if os.path.exists(path) and os.path.getsize(path):
        with tempfile.TemporaryDirectory(dir=ws.state) as scratch:
            _, state = _extract(path, Path(scratch))
        known = _known(ws, state)
        if state.stopped != "done" and not (known and known.revision >= state.revision):
            raise UsageError(
                f"{path} holds the unfinished run {state.id}: go on with `casel resume --carry`, "
                "or name another file"
            )


def _known(ws: Workspace, state: RunState) -> RunState | None:
    if state.id in store.names(ws.state):
        return store.load(ws.state, state.id)
    return None


def _is_archive(path: str) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return _MANIFEST in archive.namelist()


def pack(ws: Workspace, state: RunState, path: str) -> None:
    folder, checkout = store.folder(ws.state, state.id), Checkout(ws, state)
    # A turn may have stopped half-way, so the files can be ahead of `state.tree`.
    files = checkout.files() if checkout.exists else state.tree
    head = checkout.head() or state.tip
    wanted = [head, state.tree, state.green, files, *_trees_of_turn(state)]
    wanted += [progress.aside.commit for progress in state.milestones if progress.aside]
    if state.origin:
        wanted.append(f"^{state.origin}")
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        (scratch / "objects.pack").write_bytes(Repository(ws.root).objects.pack(wanted))
        (scratch / _MANIFEST).write_text(Manifest(checkout.work_root, files, head).dump())
        for stored in (store.STATE, *_FILES):
            if (folder / stored).exists():
                shutil.copy(folder / stored, scratch)
        transfer.export(ws.journal, state.id, str(scratch / "journal"))
        with zipfile.ZipFile(draft := f"{path}.draft", "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(scratch.rglob("*")):
                archive.write(file, file.relative_to(scratch))
        os.replace(draft, path)


def _trees_of_turn(state: RunState) -> list[str]:
    """An external agent's files, which may not have been imported yet."""
    if state.turn is None:
        return []
    try:
        actions = replies.parse(state.turn.answer.text, replies.Line).actions
    except replies.BadReply:
        return []
    files = [action for action in actions if isinstance(action, replies.Files)]
    return [tree for action in files for tree in (action.base, action.tree)]


def unpack(ws: Workspace, path: str) -> RunState:
    """Restore the run, unless this project already has the same or a later state of it."""
    with tempfile.TemporaryDirectory(dir=ws.state) as name:
        scratch = Path(name)
        manifest, state = _extract(path, scratch)
        if state.in_place:
            raise UsageError(
                f"{path} holds a run made with --in-place, which stays in its checkout"
            )
        folder = store.folder(ws.state, state.id)
        known = _known(ws, state)
        if known and known.revision >= state.revision:
            return known
        repo = Repository(ws.root)
        if state.origin and not repo.refs.commit(state.origin):
            raise UsageError(
                f"this clone lacks the run's first commit: run `git fetch origin {state.origin}`"
            )
        with store.locked(ws.state, state.id):
            repo.objects.unpack((scratch / "objects.pack").read_bytes())
            checkout = Checkout(ws, state)
            checkout.receive(manifest.head, manifest.files, known, ws.settings)
            for progress in state.milestones:
                if progress.status == "closed" and progress.commit:
                    notes.write(ws.root, Verdict.from_json(progress.verdict))
            for stored in _FILES:
                if (scratch / stored).exists():
                    shutil.copy(scratch / stored, folder)
            transfer.adopt(
                ws.journal, str(scratch / "journal"), roots={manifest.root: checkout.work_root}
            )
            store.save(ws.state, state)
    return state


def _extract(path: str, folder: Path) -> tuple[Manifest, RunState]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise UsageError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes")
            archive.extractall(folder)
        manifest = Manifest.parse((folder / _MANIFEST).read_bytes(), path)
        return manifest, store.parse((folder / store.STATE).read_bytes(), path)
    except FileNotFoundError:
        raise UsageError(f"there is no run archive at {path}") from None
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, TypeError):
        raise UsageError(f"{path} is not a file that `--carry` wrote, or it is damaged") from None
