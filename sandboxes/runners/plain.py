"""Run a command as a plain process, which nothing confines."""

import os
import sys
from collections.abc import Sequence

from casel.sandboxes.base import Command, Mount, Result
from casel.sandboxes.files import is_within
from casel.sandboxes.runners import process
from casel.sandboxes.runners.environment import inherited
from casel.sandboxes.runners.hints import with_unconfined_hints


class Plain:
    confined = False
    platform = f"{sys.platform}-{os.uname().machine}"

    def run(self, command: Command, mounts: Sequence[Mount]) -> Result:
        cwd = command.cwd
        for mount in mounts:
            if mount.access == "write" and is_within(command.cwd, mount.target):
                cwd = mount.source + command.cwd.removeprefix(mount.target)
        env = {**inherited(command), **command.env}
        if cwd != command.cwd or "PWD" not in env:
            env["PWD"] = cwd
        child = process.start(command.argv, cwd, env, command)
        with process.if_casel_dies("kill", "-9", f"-{child.pid}"):
            result = process.finish(
                child, command, lambda: process.kill_session(child.pid), confined=False
            )
        return with_unconfined_hints(command, result, env)
