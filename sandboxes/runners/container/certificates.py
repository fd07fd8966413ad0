"""The certificate authorities that the user's variables name, as a company's proxy needs."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from casel.sandboxes.base import Mount
from casel.sandboxes.files import path_key, stamp_of, write_file
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners.user_files import CERTIFICATE_VARIABLES

_FOLDER = "/run/casel-certificates"
_CERTIFICATE = re.compile(rb"-+BEGIN [A-Z ]*CERTIFICATE-+[^-]*-+END [A-Z ]*CERTIFICATE-+")


def for_container(folders: Folders, passed: Mapping[str, str]) -> dict[str, str]:
    """Those of the variables that are not `passed` already. They name files in `mount`.

    These are copies, as an engine in a virtual machine sees few of the host's folders.
    """
    variables = {}
    for name in CERTIFICATE_VARIABLES.split():
        if name not in passed and os.path.isfile(file := os.environ.get(name, "")):
            with suppress(PermissionError):
                copy = f"{path_key(repr(stamp_of(os.stat(file))))[-16:]}.pem"
                if not os.path.exists(place := f"{mount(folders).source}/{copy}"):
                    found = _CERTIFICATE.findall(Path(file).read_bytes())  # and no key beside them
                    write_file(place, b"\n".join([*found, b""]))
                variables[name] = f"{_FOLDER}/{copy}"
    return variables


def mount(folders: Folders) -> Mount:
    return Mount(folders.make("certificates"), _FOLDER, "read")
