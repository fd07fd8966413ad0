"""The sender: give one request to the `notify` command, and note how that went."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress

from casel.harness import home
from casel.harness.actions import Event, Request
from casel.harness.journal.timeline import Journal
from casel.harness.messages import next_step
from casel.harness.notify import start
from casel.harness.settings import user
from casel.harness.text import one_line
from casel.sandboxes.errors import CaselError, FailedError, UsageError
from casel.sandboxes.files import is_within

SECONDS = 30
_TITLES = {"question": "a question", "review": "a review", "merge": "a merge", "test": "a test"}


def message(request: Request, root: str) -> dict[str, str]:
    """No value has a control character, and `title` and `text` never start like a flag."""
    summary, reason = one_line(request.summary, 500), one_line(request.reason, 500)
    what = _TITLES.get(request.kind, "an action")
    title = f"casel: {what} waits"
    if root:
        title += f" in {one_line(os.path.basename(root), 80)}"
    command = next_step(request)
    return {
        "id": request.id,
        "kind": request.kind,
        "summary": summary,
        "reason": reason,
        "worktree": one_line(root, 4096),
        "next": command,
        "title": title,
        "text": f"{what.capitalize()} waits: {summary}\n{reason}\n{command}",
    }


def send(request: Request, root: str, seconds: float = SECONDS) -> bool:
    """False if no command is set. Raises CaselError if it fails."""
    if not (argv := _command(root)):
        return False
    fields = message(request, root)
    variables = {f"CASEL_{key.upper()}": value for key, value in fields.items()}
    # Files, since a process that it leaves behind would keep a pipe open.
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stderr:
        stdin.write(json.dumps(fields).encode() + b"\n")
        stdin.seek(0)
        try:
            process = subprocess.Popen(
                argv,
                cwd=home.state_home(),
                env={**start.environment(root), **variables},
                stdin=stdin,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            raise FailedError(f"{argv[0]} cannot be started ({error.strerror})") from None
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise FailedError(f"it was stopped after {seconds:g} seconds") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        stderr.seek(max(stderr.seek(0, os.SEEK_END) - 300, 0))
        said = one_line(stderr.read().decode(errors="replace"), 300)
    if status:
        raise FailedError(f"it exited with status {status}" + (f" ({said})" if said else ""))
    return True


def _command(root: str) -> list[str]:
    notify = user.load().notify
    if not notify:
        return []
    if isinstance(notify, str):
        argv, words = ["/bin/sh", "-c", notify], notify.split()
        with suppress(ValueError):
            words = shlex.split(notify)
    else:
        argv = words = [os.path.expanduser(notify[0]), *notify[1:]]
    folders = start.writable_by_agents(root) if root else []
    for word in (home.user_settings_file(), *words):
        path = os.path.join(home.state_home(), os.path.expandvars(os.path.expanduser(word)))
        names = (os.path.normpath(path), os.path.realpath(path))
        if any(is_within(name, top) for name in names for top in folders):
            raise UsageError(f"it was not run, as an agent in {root} can change {word}")
    return argv


def _main(state: str, root: str, id: str) -> None:
    journal = Journal(state)
    request = journal.request(id)
    if not request or request.state != "waiting":
        return
    try:
        send(request, root)
    except CaselError as error:
        start.note_result(one_line(str(error), 600))
        summary = f"the notify command failed for {id}"
        journal.log(Event("notify", summary, status="failed", reason=str(error)))
    else:
        start.note_result("")


if __name__ == "__main__":
    _main(*sys.argv[1:])
