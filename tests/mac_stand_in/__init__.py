"""Run on Linux the code that casel runs on a Mac.

`build` makes a copy of casel that takes the system for macOS and finds no /proc. The stand-ins in
this folder answer for the C library, `sandbox-exec` and `netstat`.
"""

import importlib
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import need_linux, need_overlay, need_program

_HERE = Path(__file__).parent
# As macOS prints them: the port after a dot, and a socket's path in the ninth column.
_NETSTAT = r"""#!/bin/sh
ss -Hltn | awk '{ sub(/.*:/, "", $4); print "tcp46  0  0  *." $4 "  *.*  LISTEN " }'
awk '$8 ~ /^\// { path = $0; sub(/^[^\/]*/, "", path); print "9f stream 0 0 8c 0 0 0 " path }' \
  /proc/net/unix
"""


def build_library(folder):
    library = folder / "libsystem.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, _HERE / "libsystem.c"], check=True)
    return library


def build(folder, library):
    """Afterwards, PYTHONPATH=folder selects the copy, and SANDBOX_EXEC another stand-in."""
    start = [sys.executable, "-IS", _HERE / "sandbox_exec.py", library, shutil.which("bwrap")]
    programs = {
        "sandbox-exec": f'#!/bin/sh\nexec {shlex.join(map(str, start))} "$@"\n',
        "netstat": _NETSTAT,
    }
    for name, text in programs.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    replacements = {
        "sys.platform": "'darwin'",
        '"/proc': '"/no-proc',
        "ctypes.CDLL(None": f'ctypes.CDLL("{library}"',
        '"/usr/bin/sandbox-exec"': f'os.environ.get("SANDBOX_EXEC", "{folder}/sandbox-exec")',
        '"/usr/sbin/netstat"': f'"{folder}/netstat"',
    }
    for package in ("cli", "harness", "sandboxes"):
        (source,) = importlib.import_module(f"casel.{package}").__path__
        for file in Path(shutil.copytree(source, folder / "casel" / package)).rglob("*.py"):
            text = changed = file.read_text()
            for old, new in replacements.items():
                changed = changed.replace(old, new)
            if changed != text:
                file.write_text(changed)
    return folder


@pytest.fixture(scope="session")
def libsystem(tmp_path_factory):
    need_linux()
    need_program("cc")
    return build_library(tmp_path_factory.mktemp("libsystem"))


@pytest.fixture(scope="session")
def casel_as_on_a_mac(tmp_path_factory, libsystem):
    need_overlay()
    need_program("ss")
    return build(tmp_path_factory.mktemp("mac"), libsystem)


@pytest.fixture
def mac(request, monkeypatch):
    """The programs that the test starts run as on a Mac. On a real one, nothing stands in."""
    if sys.platform != "darwin":
        monkeypatch.setenv("PYTHONPATH", str(request.getfixturevalue("casel_as_on_a_mac")))
