"""Do one job in a fresh clone. All that it needs comes in the task, and its keys do not."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from casel.gates.verdicts import notes
from casel.harness import home
from casel.harness.text import one_line
from casel.sandboxes import errors
from casel.sandboxes.files import remove_tree
from casel.sandboxes.git.repository import Repository

BUNDLED = "refs/casel/job"
ARCHIVE, SCRIPT = "run.casel", "script.jsonl"
RESULT, TIMELINE, REPORT, BUNDLE = "result.json", "timeline.jsonl", "report.html", "result.bundle"
# Ends the job's process group when the pipe on its input closes. The kernel closes that pipe
# even for a worker that was killed outright, so no job goes on spending alone.
_END_WITH_WORKER = 'exec 3<&0 </dev/null; (read _ <&3; kill 0) & exec "$@" 3<&-'


class Task(NamedTuple):
    bundle: bytes  # holds the commit as BUNDLED
    arguments: tuple[str, ...]  # for casel; `files` are in the folder above the clone
    files: Mapping[str, bytes]


class Reply(NamedTuple):
    exit_status: int
    result: Mapping[str, Any]  # what casel printed; empty where it gave an error
    error: str = ""
    files: Mapping[str, bytes] = {}


def perform(task: Task, pipe: int) -> Reply:
    """The job is ended when the writing end of `pipe` closes."""
    with _scratch() as folder:
        try:
            commit = check_out(task.bundle, folder / "project")
        except errors.CaselError as error:
            return Reply(errors.USAGE, {}, str(error))
        for file, content in task.files.items():
            (folder / file).write_bytes(content)
        status, stderr = _casel(folder, pipe, RESULT, *task.arguments)
        try:
            result = json.loads((folder / RESULT).read_bytes())
        except ValueError:
            cause = stderr.strip().rpartition("\n")[2].removeprefix("casel: ")
            return Reply(status, {}, one_line(cause, 400) or f"casel ended with status {status}")
        _collect(folder, pipe, commit, result.get("branch", ""))
        paths = (folder / file for file in (RESULT, TIMELINE, REPORT, BUNDLE, ARCHIVE))
        return Reply(status, result, "", {p.name: p.read_bytes() for p in paths if p.exists()})


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    """The job shares the worker's CASEL_HOME, for its holdout tests, and leaves nothing in it."""
    folder = Path(tempfile.mkdtemp(prefix="casel-job-")).resolve()
    try:
        yield folder
    finally:
        remove_tree(home.state_folder(str(folder / "project")))
        remove_tree(str(folder))


def check_out(bundle: bytes, project: Path) -> str:
    """Make a repository with no remote whose `main` is the bundled commit."""
    repo = Repository.create(project, "main")
    file = project / ".git" / "job.bundle"
    file.write_bytes(bundle)
    commit = repo.remotes.read_bundle(str(file))[BUNDLED]
    file.unlink()
    repo.refs.update("HEAD", commit)
    repo.index.check_out(commit)
    return commit


def _collect(folder: Path, pipe: int, commit: str, branch: str) -> None:
    _casel(folder, pipe, TIMELINE, "log", "--json")
    if branch:
        _casel(folder, pipe, os.devnull, "report", "--output", str(folder / REPORT))
    repo = Repository(folder / "project")
    if refs := repo.refs.all("refs/heads", notes.REF, not_merged_into=commit):
        repo.remotes.write_bundle(str(folder / BUNDLE), [*refs, f"^{commit}"])


def _casel(folder: Path, pipe: int, output: str, *arguments: str) -> tuple[int, str]:
    """Run casel in the clone. Returns its status and the end of its standard error."""
    with open(folder / output, "wb") as stdout, tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(
            ["sh", "-c", _END_WITH_WORKER, "sh", sys.executable, "-Pm", "casel.cli", *arguments],
            cwd=folder / "project",
            env={**os.environ, "GITHUB_ACTIONS": "", "CASEL_NOTIFY": "0"},
            stdin=pipe,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        status = process.wait()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        stderr.seek(max(stderr.seek(0, os.SEEK_END) - 2000, 0))
        return status, stderr.read().decode(errors="replace")
