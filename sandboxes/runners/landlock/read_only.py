"""A program that runs another where it can change only a temporary folder, and reach nothing.

casel's git calls start filters and merge drivers with it. The arguments are the paths to deny,
`--`, the paths to show inside those, `--`, and the command.
"""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence

from casel.sandboxes.errors import BROKEN
from casel.sandboxes.runners.landlock import kernel
from casel.sandboxes.runners.landlock.domain import Domain
from casel.sandboxes.runners.landlock.socket_calls import Openings
from casel.sandboxes.runners.path_rules import Access, PathRules
from casel.sandboxes.runners.process import Process, shell_status


def main(words: list[str]) -> int:
    first = words.index("--")
    second = words.index("--", first + 1)
    denied, shown, argv = words[:first], words[first + 1 : second], words[second + 1 :]
    if not (abi := kernel.landlock_abi()):
        return BROKEN
    with tempfile.TemporaryDirectory(prefix="casel-", dir="/tmp") as folder:
        access: dict[str, Access] = {"/": "read", **dict.fromkeys(denied, "deny")}
        access |= dict.fromkeys(map(os.path.realpath, [*shown, "."]), "read")
        access[os.path.realpath(folder)] = "write"

        def start(prefix: Sequence[str]) -> Process:
            env = {**os.environ, "TMPDIR": folder}
            return subprocess.Popen([*prefix, *argv], env=env, start_new_session=True)

        with Domain(PathRules(access), Openings(), abi).started(start) as child:
            return shell_status(child.wait())


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main(sys.argv[1:]))
