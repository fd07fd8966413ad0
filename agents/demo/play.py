"""The demo: a real run in a new repository, whose model and person follow tracker.toml."""

import json
import os
import shlex
import shutil
import sys
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from casel.agents.models import scripted
from casel.agents.runs import start, store
from casel.agents.runs.run import Observer, Person
from casel.agents.state import RunState, Source
from casel.harness.actions import Request
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository

_MARK = ".casel-demo"


def python() -> str:
    """The tracker needs only the standard library, so casel's own interpreter will do."""
    own = os.path.realpath(sys.executable)
    on_path = shutil.which("python3")
    if on_path and os.path.realpath(on_path) == own:
        return "python3"
    return shlex.quote(own)


@cache
def story() -> dict[str, Any]:
    text = Path(__file__).with_name("tracker.toml").read_text(encoding="utf-8")
    return tomllib.loads(text)


def _with_python(json_or_toml: str) -> str:
    return json_or_toml.replace("$PYTHON", json.dumps(python(), ensure_ascii=False)[1:-1])


def replies() -> bytes:
    return "".join(_with_python(json.dumps(reply)) + "\n" for reply in story()["reply"]).encode()


def create(folder: str) -> None:
    """Make the project as a user would have it before the run: rules, and no code."""
    root = Path(folder).absolute()
    if not (root / _MARK).exists():
        if root.exists() and (not root.is_dir() or any(root.iterdir())):
            raise UsageError(f"{folder} exists and is not an empty folder: name a new one")
        try:
            root.mkdir(parents=True, exist_ok=True)
            (root / _MARK).touch()
        except OSError as error:
            raise UsageError(f"{folder} cannot be made: {error.strerror}") from None
    elif (root / ".git").is_dir() and Repository(root).refs.commit("HEAD"):
        return
    for name, text in story()["files"].items():
        (root / name).write_text(_with_python(text), encoding="utf-8")
    for stale in root.glob("*.git/**/*.lock"):
        stale.unlink()
    remote = Repository.create(root / "remote.git", "main", bare=True)
    repo = Repository.create(root, "main")
    if not repo.config.values("remote.origin.url"):
        repo.config.add("remote.origin.url", remote.folder)
    repo.index.add(story()["files"])
    commit = repo.objects.commit(repo.index.write_tree(), [], "Set the mission and the milestones")
    repo.refs.update("HEAD", commit)


def play(ws: Workspace, observer: Observer) -> RunState:
    if store.names(ws.state):
        known = store.load(ws.state)
        # The journal outlives a folder that was deleted and made again.
        if known.source.demo and Repository(ws.root).refs.commit(known.ref):
            return start.resume(ws, known.id, observer, person(observer))
    # Its commands are fixed and harmless, so the demo may run where nothing confines them.
    backend = None if ws.sandbox.runner.confined else "worktree"
    state = start.plan(ws, Source(script=True, demo=True), backend=backend)
    return start.begin(ws, state, scripted.parse(replies(), "the demo"), observer, person(observer))


def person(observer: Observer) -> Person:
    """Answers the one question and approves the one push. Anything else is left waiting."""

    def settle(ws: Workspace, request: Request, _seconds: float | None = None) -> None:
        words = story()["person"]
        if request.kind == "question":
            observer.notify(f"the scripted person answers: {words['answer']}")
            ws.answer(request.id, words["answer"])
        elif request.summary == words["approve"]:
            observer.notify(f"the scripted person types: casel approve {request.id}")
            ws.approve(request.id)

    return settle
