"""Run a command as a plain process, which nothing confines."""

from collections.abc import Sequence
from functools import partial

from casel.sandboxes import protections
from casel.sandboxes.base import HOST_PLATFORM, Command, Mount, Result, source_of
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners import probe, process
from casel.sandboxes.runners.environment import inherited
from casel.sandboxes.runners.hints import with_unconfined_hints


class Plain:
    confined = False
    can_mount = False
    unenforced = protections.ALL
    platform = HOST_PLATFORM

    def __init__(
        self, folders: Folders | None = None, obstacle: str = "", *, is_chosen: bool = False
    ) -> None:
        """With `folders`, it is the workspace's backend, and announces why that is no sandbox."""
        self._folders = folders
        self._obstacle = obstacle
        self._is_chosen = is_chosen

    def run(self, command: Command, mounts: Sequence[Mount]) -> Result:
        cwd = source_of(command.cwd, mounts)
        env = {**inherited(command), **command.env}
        if cwd != command.cwd or "PWD" not in env:
            env["PWD"] = cwd
        child = process.start(command.argv, cwd, env, command)
        with process.if_casel_dies("kill", "-9", f"-{child.pid}"):
            stop = partial(process.kill_session, child.pid)
            pids = partial(process.in_session, child.pid)
            result = process.finish(child, command, stop, confined=False, pids=pids)
        if self._folders and probe.must_announce(self._folders, self._obstacle, self._is_chosen):
            note = f"commands are NOT confined: {self._obstacle}; `casel doctor` has the remedy"
            result = result._replace(notes=(note, *result.notes))
        return with_unconfined_hints(command, result, env)
