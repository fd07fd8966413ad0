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

from casel.agents.runs import checkout, store
from casel.agents.runs.checkout import Checkout
from casel.agents.state import RunState
from casel.gates.verdicts import notes
from casel.gates.verdicts.verdict import Verdict
from casel.harness.workspace import Workspace
from casel.sandboxes import git
from casel.sandboxes.errors import UsageError

VERSION = 1
MAX_BYTES = 4_000_000_000
_FILES = (store.SCRIPT, store.RECORDING)


def check_target(path: str) -> None:
    """Find out before the night's work, not after it, whether the file can be written."""
    folder = os.path.dirname(os.path.abspath(path))
    if not os.path.isdir(folder) or not os.access(folder, os.W_OK) or os.path.isdir(path):
        raise UsageError(f"--carry {path} cannot be written: name a file in a folder that exists")
    if os.path.exists(path) and os.path.getsize(path) and not _is_carried_run(path):
        raise UsageError(f"{path} is not a file that `--carry` wrote, or it is damaged")


def check_unused(ws: Workspace, path: str) -> None:
    """A new run must not take the place of the only copy of an unfinished one."""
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
    return store.load(ws.state, state.id) if state.id in store.names(ws.state) else None


def _is_carried_run(path: str) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "carry.json" in archive.namelist()


def pack(ws: Workspace, state: RunState, path: str) -> None:
    folder, place = store.folder(ws.state, state.id), Checkout(ws, state)
    # A turn may have stopped half-way, so the files can be ahead of `state.tree`.
    files = place.files() if place.exists else state.tree
    head = place.head() or state.tip
    wanted = [head, state.tree, state.green, files, *([f"^{state.origin}"] if state.origin else [])]
    facts = {"version": VERSION, "root": place.work_root, "files": files, "head": head}
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        revisions = "".join(f"{revision}\n" for revision in wanted).encode()
        objects = git.raw(ws.root, "pack-objects", "-q", "--revs", "--stdout", data=revisions)
        (scratch / "objects.pack").write_bytes(objects)
        (scratch / "carry.json").write_text(json.dumps(facts))
        for kept in (store.STATE, *_FILES):
            if (folder / kept).exists():
                shutil.copy(folder / kept, scratch)
        ws.journal.export(state.id, str(scratch / "journal"))
        with zipfile.ZipFile(draft := f"{path}.draft", "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(scratch.rglob("*")):
                archive.write(file, file.relative_to(scratch))
        os.replace(draft, path)


def unpack(ws: Workspace, path: str) -> RunState:
    """Take the run in, unless this project has it already and no older."""
    with tempfile.TemporaryDirectory(dir=ws.state) as name:
        scratch = Path(name)
        facts, state = _extract(path, scratch)
        if state.in_place:
            raise UsageError(f"{path} holds a run made with --in-place, which cannot be carried")
        folder = store.folder(ws.state, state.id)
        known = _known(ws, state)
        if known and known.revision >= state.revision:
            return known
        if state.origin and not checkout.resolve(ws.root, state.origin):
            raise UsageError(
                f"this clone lacks the run's first commit: run `git fetch origin {state.origin}`"
            )
        with store.locked(ws.state, state.id):
            git.raw(ws.root, "unpack-objects", "-q", data=(scratch / "objects.pack").read_bytes())
            place = Checkout(ws, state)
            place.receive(facts["head"], facts["files"], known, ws.settings)
            for progress in state.milestones:
                if progress.status == "closed":
                    notes.write(ws.root, Verdict.from_json(progress.verdict))
            for kept in _FILES:
                if (scratch / kept).exists():
                    shutil.copy(scratch / kept, folder)
            ws.journal.adopt(str(scratch / "journal"), roots={facts["root"]: place.work_root})
            store.save(ws.state, state)
    return state


def _extract(path: str, folder: Path) -> tuple[dict[str, str], RunState]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise UsageError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes")
            archive.extractall(folder)
        facts = json.loads((folder / "carry.json").read_bytes())
        if facts["version"] != VERSION:
            raise UsageError(f"{path} has the format {facts['version']!r:.20}: upgrade casel")
        state = store.parse((folder / store.STATE).read_bytes(), path)
        return {key: str(facts[key]) for key in ("root", "files", "head")}, state
    except FileNotFoundError:
        raise UsageError(f"there is no carried run at {path}") from None
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, TypeError):
        raise UsageError(f"{path} is not a file that `--carry` wrote, or it is damaged") from None
