"""Load what calls need, and notice when it is no longer what is on the disk.

Nothing that is loaded here may depend on a caller's variables, folder or settings.
"""

import contextlib
import os
import pkgutil
import sys
import time
from collections.abc import Iterator
from fnmatch import fnmatchcase
from importlib import import_module

from casel.cli.dispatch import parser_for
from casel.cli.resident import client
from casel.harness.actions import Action, Situation
from casel.harness.catalogue.load import package_tools
from casel.harness.router.edit_features import Before, FileEdit, features
from casel.harness.router.route import Router
from casel.harness.settings import Settings
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners.container import leftovers
from casel.sandboxes.runners.secrets import without_secrets

_PACKAGES = ("casel.sandboxes", "casel.harness", "casel.agents.hosts")
# A module that needs any other library, or one of the heavy ones, is loaded by the call using it.
_LIBRARIES = ("casel", "psutil", "tree_sitter", "tree_sitter_bash")
_HEAVY = ("asyncio", "ssl", "logging", "http", "xml", "multiprocessing")
_SAMPLES = (
    "git status",
    "sed -i s/a/b/ notes.txt > log.txt",
    'cd src && FOO="$HOME" npm test 2>&1 | tail -20',
    "for f in *.py; do python -c 'print(1)' \"$f\"; done; rm -rf build; git push origin main",
)


class Sources:
    """The stamps of casel's files, of Python and of its folders of libraries."""

    def __init__(self, started_ns: int) -> None:
        paths = [sys.executable, *(path for path in sys.path if path.endswith("-packages"))]
        for name in (*_PACKAGES, "casel.gates", "casel.cli"):
            for top in import_module(name).__path__:
                paths += _files_under(top)
        self._stamps = {path: _stamp(path) for path in paths}
        for path, stamp in self._stamps.items():
            if stamp and started_ns <= stamp[1] <= time.time_ns():
                self._stamps[path] = None  # it may have been read before this edit

    def forget_unloaded(self) -> None:
        loaded = {vars(module).get("__file__") for module in list(sys.modules.values())}
        for path in list(self._stamps):
            if path.endswith(".py") and path not in loaded:
                del self._stamps[path]

    def have_changed(self) -> bool:
        return any(_stamp(path) != stamp for path, stamp in self._stamps.items())


def _files_under(top: str) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name != "__pycache__"]
        if "__init__.py" not in files:  # a folder of data, to which a file may be added
            yield folder
        yield from (os.path.join(folder, name) for name in files)


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_ctime_ns


class _TooHeavy(BaseException):
    """Not an ImportError, which a module might take as a reason to do without the library."""


class _LightImportsOnly:
    def find_spec(self, name: str, *_: object) -> None:
        top = name.partition(".")[0]
        is_light = top in sys.stdlib_module_names or top in _LIBRARIES or top.startswith("_")
        # The standard library also tries names that exist only in other Pythons.
        if top in _HEAVY or (not is_light and top != "org"):
            raise _TooHeavy


def load_modules() -> None:
    for name in client.COMMANDS:
        parser_for(name)
    sys.meta_path.insert(0, finder := _LightImportsOnly())
    try:
        for package in _PACKAGES:
            _load_package(package)
        _load_package("casel.gates.verification.routing")
    finally:
        sys.meta_path.remove(finder)


def _load_package(name: str) -> None:
    with contextlib.suppress(_TooHeavy, Exception):  # a broken module fails the calls that need it
        module = import_module(name)
        for found in pkgutil.iter_modules(vars(module).get("__path__", ())):
            if found.name != "__main__":
                _load_package(f"{name}.{found.name}")


def load_docker_if_used(folders: Folders) -> None:
    """Its SDK takes longer to import than a command takes, and is too large to load for all."""
    if os.path.isdir(leftovers.folder_of(folders.sandbox)):
        with contextlib.suppress(Exception):
            import_module("casel.sandboxes.runners.container.runner")


def warm_up() -> None:
    """Load the catalogue and the shell's grammar, and compile the patterns that calls use."""
    parser_for("exec").parse_args(["-c", "true"])
    parser_for("exec").parse_args(["--", "true"])
    parser_for("hook").parse_args(["claude"])
    nowhere = "/nonexistent"
    router = Router(Settings(), nowhere)
    for command in _SAMPLES:
        router.route(Action(command=command), Situation(nowhere, {}))
    features([FileEdit(f"a.{kind}", "x = 1", "x = y") for kind in ("py", "go")], Before())
    for tool in package_tools():
        for pattern in tool.variables:
            fnmatchcase("", pattern)
    without_secrets(b"index = https://user@example.com/sk-/key\n")
