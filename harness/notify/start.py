"""The caller's side: start a sender for each new request, and do not wait for it."""

import os
import sys
from contextlib import suppress

from casel.harness import home
from casel.harness.journal.timeline import Journal
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import is_within, write_file
from casel.sandboxes.git.folders import checkouts, common_folder


def announce(journal: Journal, root: str, id: str) -> None:
    """At most once for each request. Without a settings file it costs one look for that."""
    if not os.path.lexists(home.user_settings_file()) or os.environ.get("CASEL_NOTIFY") == "0":
        return
    import subprocess

    try:
        request = journal.request(id)
        if not request or request.state != "waiting" or not _claim(journal, id):
            return
        sender = (sys.executable, "-P", "-m", "casel.harness.notify.send", journal.folder, root, id)
        with open(_failure_file(), "ab") as crash:
            # The shell leaves at once, so the sender is no child of this process.
            subprocess.run(
                ["/bin/sh", "-c", '"$@" &', "sh", *sender],
                cwd="/",
                env=environment(root),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=crash,
                start_new_session=True,
                check=True,
            )
    except (OSError, CaselError, subprocess.SubprocessError) as error:
        note_result(f"it could not be started for {id}: {error}")


def failure() -> str:
    """Why the last notification failed; nothing once one has succeeded."""
    with suppress(OSError), open(_failure_file(), errors="replace") as file:
        if os.path.lexists(home.user_settings_file()) and (
            lines := file.read().strip().splitlines()
        ):
            return f"the notify command failed: {lines[-1]}; `casel notify` tries it again"
    return ""


def note_result(problem: str) -> None:
    with suppress(OSError):
        write_file(_failure_file(), f"{problem}\n".encode(errors="replace"))


def writable_by_agents(root: str) -> list[str]:
    """The repository's worktrees."""
    with suppress(OSError):
        return [root, *checkouts(common_folder(root))]
    return [root]


def environment(root: str) -> dict[str, str]:
    """The caller's, less what leads into the repository, where an agent could put a program."""
    folders = writable_by_agents(root) if root else []

    def is_safe(name: str, part: str) -> bool:
        if not os.path.isabs(part):
            return name != "PATH"
        return not any(is_within(p, top) for p in (part, os.path.realpath(part)) for top in folders)

    passed = {}
    for name, value in os.environ.items():
        if parts := [part for part in value.split(":") if is_safe(name, part)]:
            passed[name] = ":".join(parts)
    return {**passed, "CASEL_HOME": home.state_home(), "CASEL_NOTIFY": "0"}


def _claim(journal: Journal, id: str) -> bool:
    with journal.database.transaction():
        is_new = journal.fact("notified", id) is None
        journal.learn("notified", {(id,): ""})
    return is_new


def _failure_file() -> str:
    return os.path.join(home.state_home(), "notify-failure.txt")
