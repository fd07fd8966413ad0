"""Start the resident process, after a call that had to do without it."""

import os
import sys

from casel.cli.resident.client import START_VARIABLES, Resident
from casel.harness import home
from casel.sandboxes import daemon, debug
from casel.sandboxes.errors import CaselError


def start(resident: Resident) -> None:
    """The call is over, so nothing here may change its result."""
    try:
        state = home.state_folder(home.find_root())
        if not os.path.isdir(state):
            return
        folder = daemon.folder_of(home.state_home(), os.path.basename(resident.folder))
        module = ["-P", "-m", "casel.cli.resident.server"]
        argv = [sys.executable, *resident.options, *module, folder, resident.root, state]
        # It outlives this caller, so it gets none of the caller's secrets.
        env = {key: value for key, value in os.environ.items() if key.startswith(START_VARIABLES)}
        daemon.start(folder, argv, {**env, "CASEL_HOME": home.state_home()})
    except (OSError, CaselError) as error:
        debug.log("resident", "not started: %s", error)
