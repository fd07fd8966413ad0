"""Run one command on a checkout, so that only the checkout's code can be imported."""

import json
import math
import os
import shlex
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from casel.gates.checks import import_redirect
from casel.gates.checks.checkout import Checkout
from casel.gates.checks.dependencies import Dependencies
from casel.gates.checks.inputs import ExternalInputs, site_packages
from casel.gates.checks.reports import MAX_BYTES
from casel.gates.contents import Contents
from casel.gates.coverage.addition import Addition
from casel.sandboxes.base import Command, Mount, Result, Runner, SandboxPolicy, Stream
from casel.sandboxes.errors import UsageError
from casel.sandboxes.files import is_within, remove_tree

# With these, whoever calls the gate could choose which tests run, or which build is used.
_TEST_SELECTING = (
    *("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_CURRENT_TEST", "PYTHONOPTIMIZE", "BASH_ENV"),
    *("PYTHONPYCACHEPREFIX", "NODE_OPTIONS", "NODE_TEST_CONTEXT", "GOFLAGS", "MAVEN_ARGS"),
    *("MAKEFLAGS", "GNUMAKEFLAGS", "MFLAGS", "MAKEFILES", "CARGO_TARGET_DIR", "CARGO_TERM_QUIET"),
)
_PATH_LISTS = ("PATH", "PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV")
_REPORTS = "/tmp/casel-report"
_KEPT_OF_LONG_OUTPUT = 100_000


class OutOfTimeError(Exception):
    """The caller's deadline came first. That says nothing about the check."""


class Ending(NamedTuple):
    result: Result
    output: str  # both streams, with the checkout's path left out
    is_cut: bool
    reports: Path  # holds what the command wrote to {junit}
    is_redirected: bool  # Python could not have imported the user's checkout


class Shell(NamedTuple):
    runner: Runner
    checkout: Checkout
    dependencies: Dependencies
    inputs: ExternalInputs
    contents: Contents
    deadline: float = math.inf  # by `time.monotonic`

    @property
    def folder(self) -> str:
        """Where commands see the checkout."""
        if self.runner.can_mount:
            return self.inputs.user_checkouts[0]
        return str(self.checkout.files)

    @contextmanager
    def run(
        self,
        script: str,
        timeout: float,
        policy: SandboxPolicy,
        errexit: bool,
        addition: Addition | None = None,
    ) -> Iterator[Ending]:
        received, size = bytearray(), 0

        def listen(_: Stream, data: bytes) -> None:
            nonlocal size
            size += len(data)
            received.extend(data)
            if size > MAX_BYTES:
                del received[:-_KEPT_OF_LONG_OUTPUT]

        # A confined command gets it as a mount, which Docker on a Mac takes only from the home.
        inside = self.checkout.folder if self.runner.can_mount else None
        scratch = Path(tempfile.mkdtemp(prefix="casel-report-", dir=inside))
        try:
            seen_as = _REPORTS if self.runner.can_mount else scratch
            text = self._prelude(policy)
            if addition:
                (scratch / "added").mkdir()
                text += addition.prelude(scratch / "added", f"{seen_as}/added", self.folder)
            text += script.replace("{junit}", shlex.quote(f"{seen_as}/junit.xml"))
            argv = ("bash", "-eo" if errexit else "-o", "pipefail", "-c", text)
            env = self._environment(script, scratch)
            if (left := self.deadline - time.monotonic()) < min(timeout, 1):
                raise OutOfTimeError
            seconds = min(timeout, left)
            command = Command(argv, self.folder, env, seconds, listener=listen, policy=policy)
            result = self.runner.run(command, self._mounts(scratch))
            if result.timed_out and seconds < timeout:
                raise OutOfTimeError
            if addition:
                addition.finish(scratch / "added")
            redirected = self.runner.can_mount or (scratch / "python/loaded").exists()
            output = self.relative(received.decode(errors="replace"))
            yield Ending(result, output, size > MAX_BYTES, scratch, redirected)
        finally:
            remove_tree(str(scratch))

    def relative(self, text: str) -> str:
        """So that a test has the same name in every checkout."""
        return text.replace(f"file://{self.folder}/", "").replace(f"{self.folder}/", "")

    def _prelude(self, policy: SandboxPolicy) -> str:
        unset = [n for n in _TEST_SELECTING if not any(fnmatchcase(n, p) for p in policy.env)]
        lines = ["exec 2>&1", " ".join(["unset", *unset])]
        if "Cargo.toml" in self.contents.entries:
            # A folder that other trees share would hold builds newer than these sources.
            lines.append('export CARGO_TARGET_DIR="$PWD/target"')
        return "; ".join(lines) + "; "

    def _mounts(self, scratch: Path) -> list[Mount]:
        borrowed = self.checkout.files / ".git/borrowed"
        if not self.runner.can_mount:
            if not os.path.lexists(borrowed) and not borrowed.parent.is_symlink():
                borrowed.symlink_to(self.checkout.objects)
            files = str(self.checkout.files)
            objects = str(self.checkout.objects)
            return [
                Mount(files, files),
                Mount(str(scratch), str(scratch)),
                *(Mount(path, path, "read") for path in (objects, *self.inputs.user_checkouts)),
            ]
        mounts = []
        for checkout in sorted(self.inputs.user_checkouts, key=len):
            mounts.append(Mount(str(self.checkout.files), checkout))
            mounts.append(Mount(str(self.checkout.objects), f"{checkout}/.git/borrowed", "read"))
            for path, source in self.dependencies.mounted(self.contents).items():
                mounts.append(Mount(source, f"{checkout}/{path}", "copy"))
        return [*mounts, Mount(str(scratch), _REPORTS)]

    def _environment(self, script: str, scratch: Path) -> dict[str, str]:
        env = {"CASEL_AGENT": "1", "CARGO_TERM_COLOR": "never", "BASH_ENV": ""}
        python = [os.environ.get("PYTHONPATH", "")]
        if not self.runner.can_mount:
            if named := [checkout for checkout in self.inputs.user_checkouts if checkout in script]:
                raise UsageError(
                    f"a check names {named[0]}, so without mounts it would test that folder "
                    "and not the tree: use a relative path"
                )
            redirect = import_redirect.Redirect(self.inputs.user_checkouts, self.folder)
            for name in filter(os.environ.__contains__, _PATH_LISTS):
                env[name] = ":".join(self._moved(redirect, p) for p in os.environ[name].split(":"))
            python = [_write_redirect(scratch / "python", redirect), env.get("PYTHONPATH", "")]
        made = [
            site
            for path in self.dependencies.kept
            for site in site_packages(self.checkout.files / path)
        ]
        if self.inputs.is_installed_as_copy([*self.inputs.user_checkouts, self.folder], made):
            has_src_layout = "src" in self.contents.folders
            python.append(f"{self.folder}/src" if has_src_layout else self.folder)
        if len(python) > 1:
            env["PYTHONPATH"] = ":".join(filter(None, python))
        return env

    def _moved(self, redirect: import_redirect.Redirect, path: str) -> str:
        """An environment that was not copied, such as a conda prefix, stays where it is."""
        if not os.path.isabs(path):
            return path
        moved = redirect.moved(path)
        is_ignored = any(is_within(path, source) for source in self.inputs.ignored.values())
        if is_ignored and not os.path.exists(moved):
            return path
        return moved


def _write_redirect(folder: Path, redirect: import_redirect.Redirect) -> str:
    folder.mkdir()
    shutil.copy(import_redirect.__file__, folder / "sitecustomize.py")
    (folder / "redirect.json").write_text(json.dumps(vars(redirect)))
    return str(folder)
