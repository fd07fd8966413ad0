"""The folders, ports and variables of a day. Both sides get the same ones, one after the other."""

import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from benchmarks.workday.day import Day
from casel.sandboxes.files import remove_tree

CASEL = str(Path(sys.executable).with_name("casel"))
# What finds programs and reaches the user's package registries. No other variable is passed on.
_PREFIXES = ("PATH", "PIP_", "NPM_CONFIG_", "SSL_CERT_", "NODE_EXTRA_CA_CERTS")
_SUFFIXES = ("_PROXY", "_CA_BUNDLE")
PROJECT = "code/project"  # alone in its folder, which `ls -la` shows too
_GITCONFIG = "[user]\nname = Dev\nemail = dev@example.com\n"


class Machine:
    def __init__(self, folder: Path, tmp: Path) -> None:
        self.folder, self.tmp = folder, tmp
        self.side = folder / "playing"
        self.home, self.project = self.side / "home", self.side / PROJECT
        ports = _free_ports()
        self.placeholders = {"TMP": str(tmp), "PORT": next(ports), "PORT2": next(ports)}
        self.env = {
            **_inherited(),
            "HOME": str(self.home),
            "CASEL_HOME": str(self.side / "state"),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "NO_COLOR": "1",
            "NPM_CONFIG_UPDATE_NOTIFIER": "false",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }

    def path(self, name: str) -> Path:
        if name.startswith("~/"):
            return self.home / name[2:]
        return self.project / name

    @contextmanager
    def playing(self, day: Day, name: str) -> Iterator[None]:
        """A fresh project and home. What is left of them moves to the folder `name`."""
        for file, text in {"~/.gitconfig": _GITCONFIG, **day.files}.items():
            self.path(file).parent.mkdir(parents=True, exist_ok=True)
            self.path(file).write_text(text)
        self.call("git", "init", "-q", "-b", "main", check=True)
        self.call("git", "add", "-A", check=True)
        self.call("git", "commit", "-qm", "Start", check=True)
        # On both sides, so that their files are the same. Only casel's side calls the hooks.
        self.call(CASEL, "install", "claude", "--local", check=True)
        try:
            yield
        finally:
            self._end_processes()
            shutil.copytree(self.tmp, self.side / "tmp", symlinks=True)
            for entry in self.tmp.iterdir():
                remove_tree(str(entry))
            self.side.rename(self.folder / name)

    def call(self, *argv: str, check: bool = False) -> subprocess.CompletedProcess[str]:
        """As the person would, in a terminal of their own."""
        options = {"input": "", "capture_output": True, "errors": "replace", "check": check}
        return subprocess.run(argv, cwd=self.project, env=self.env, **options)

    def waiting(self) -> list[dict[str, str]]:
        lines = self.call(CASEL, "pending", "--json", check=True).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def _end_processes(self) -> None:
        """Only a process that the day started has the day's HOME."""
        self.call(CASEL, "stop", "--all")
        started = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("HOME") == str(self.home)
        ]
        for process in started:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(started, timeout=5)


@contextmanager
def temporary_machine(keep: bool) -> Iterator[Machine]:
    # casel treats /tmp in its own way, and users' projects are not there.
    folder = Path(tempfile.mkdtemp(prefix="casel-workday-", dir="/var/tmp")).resolve()
    try:
        with tempfile.TemporaryDirectory(prefix="workday-", dir="/tmp") as tmp:
            yield Machine(folder, Path(tmp))
    finally:
        if not keep:
            remove_tree(str(folder))


def _free_ports() -> Iterator[str]:
    """Below those that the system hands out, so that each stays free while its server is down."""
    for port in random.sample(range(20_000, 30_000), 100):
        try:
            socket.create_server(("", port)).close()
        except OSError:
            continue
        yield str(port)


@cache
def _inherited() -> dict[str, str]:
    """The day's HOME hides the user's package settings, so their registries become variables."""
    found = {}
    for variable, argv in (
        ("NPM_CONFIG_REGISTRY", ["npm", "config", "get", "registry"]),
        ("PIP_INDEX_URL", [sys.executable, "-m", "pip", "config", "get", "global.index-url"]),
    ):
        if shutil.which(argv[0]):
            found[variable] = subprocess.run(argv, capture_output=True, text=True).stdout.strip()
    for name, value in os.environ.items():
        if name.upper().startswith(_PREFIXES) or name.upper().endswith(_SUFFIXES):
            found[name] = value
    return {name: value for name, value in found.items() if value}
