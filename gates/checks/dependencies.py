"""Give a checkout its dependencies, and keep them for as long as they hold."""

import json
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from casel.gates.checks.checkout import DEPENDENCY_RECORD, Checkout, is_cargo_target
from casel.gates.checks.digests import digest
from casel.gates.checks.inputs import ExternalInputs
from casel.gates.contents import Contents, matcher
from casel.gates.verdicts.results import CheckResult
from casel.harness.settings.gate import GateSettings
from casel.sandboxes.files import is_within

LOCK_FILES = (
    *("*.lock", "*.lockb", "*.lockfile", "*-lock.json", "*-lock.y*ml", "pylock*.toml"),
    *("npm-shrinkwrap.json", "go.sum", "go.work.sum"),
)
_MANIFESTS = (
    *("*requirements*.txt", "*constraints*.txt", "requirements/", "environment.y*ml"),
    *("package.json", ".npmrc", "pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "patches/"),
    *("Cargo.toml", "go.mod", "pom.xml", "*.gradle*", "Gemfile", "composer.json"),
)
_BUILD_OUTPUT = (
    *("dist", "build", "out", "lib", "bin", "target", ".next", "*generated*", "*.o", "*.a", "*.so"),
    *("*.jar", "*.py", "*.js", "*.ts", "*.go", "*.rs", "!*version.py", "!*.txt"),
)


class Dependencies:
    """The dependencies that lie in a checkout, and a record of what they were made from."""

    def __init__(
        self, checkout: Checkout, inputs: ExternalInputs, settings: GateSettings, mountable: bool
    ) -> None:
        self._checkout = checkout
        self._inputs = inputs
        self._settings = settings
        self._mountable = mountable  # a copy-on-write mount can stand in for a copy
        self._record = checkout.folder / DEPENDENCY_RECORD
        self.kept: list[str] = []

    def forget(self) -> None:
        self._record.unlink(missing_ok=True)

    def prepare(
        self, contents: Contents, parent: str, set_up: Callable[[], CheckResult]
    ) -> CheckResult | None:
        """Check the tree out with all that it needs. Returns the result of a setup that failed."""
        key = self._key(contents)
        kept = self._still_kept(key, contents)
        self.kept = kept or []
        if kept is None:
            self.forget()
        self.reset(contents, parent)
        if kept is not None and all(os.path.lexists(self._checkout.files / p) for p in kept):
            return None
        self.forget()
        if self._settings.setup:
            before = set(self._checkout.extras(contents)) - set(self.kept)
            if (result := set_up()).status == "failed":
                return result
            made = set(self._checkout.extras(contents)) - before
            self.kept = sorted(p for p in made if not _is_cache(contents, p))
            self.reset(contents, parent)
        elif not self._mountable:
            self.kept = [self._copy(*pair) for pair in self._borrowed(contents).items()]
        # What a setup built from the code holds for this tree alone.
        built = self._settings.setup and any(map(self._is_built, self.kept))
        record = {"key": key, "paths": self.kept, "tree": contents.tree if built else ""}
        (draft := self._record.with_suffix(".new")).write_text(json.dumps(record))
        draft.replace(self._record)
        return None

    def reset(self, contents: Contents, parent: str) -> None:
        is_cache = matcher(self._settings.cache)
        self._checkout.check_out(
            contents, lambda p: p in self.kept or is_cache(p) or is_cache(p + "/")
        )
        self._checkout.make_repository(contents, parent)
        for path, source in self._inputs.extra_files.items():
            if not contents.holds(path):
                copy = shutil.copytree if os.path.isdir(source) else shutil.copy
                copy(source, self._checkout.cleared(path))

    def mounted(self, contents: Contents) -> dict[str, str]:
        """The folders to show copy-on-write, so that no check changes them for the next."""
        if not self._mountable:
            return {}
        made = {path: self._checkout.files / path for path in self.kept}
        own = {p: str(full) for p, full in made.items() if full.is_dir() and not full.is_symlink()}
        return {**self._borrowed(contents), **own}

    def _borrowed(self, contents: Contents) -> dict[str, str]:
        return {
            path: source
            for path, source in self._inputs.dependencies.items()
            if not contents.holds(path) and os.path.dirname(path) in contents.folders | {""}
        }

    def _key(self, contents: Contents) -> str:
        inputs: object = self._borrowed(contents)
        if setup := self._settings.setup:
            is_lock = matcher([*LOCK_FILES, *_MANIFESTS])
            named = set(re.findall(r"\w[\w./-]*", setup))
            if "make" in named:
                named.add("Makefile")
            if "cmake" in named:
                named.update(filter(matcher(["CMakeLists.txt", "*.cmake"]), contents.entries))
            inputs = {p: entry for p, entry in contents.entries.items() if p in named or is_lock(p)}
        return digest(
            setup, inputs, self._inputs.fingerprint, self._inputs.user_checkouts, self._mountable
        )

    def _still_kept(self, key: str, contents: Contents) -> list[str] | None:
        if not self._record.exists():
            return None
        record = json.loads(self._record.read_text())
        holds = record["key"] == key and record["tree"] in ("", contents.tree)
        if not holds or any(map(contents.holds, record["paths"])):
            return None
        return list(record["paths"])

    def _is_built(self, path: str) -> bool:
        full = self._checkout.files / path
        is_program = full.is_file() and os.access(full, os.X_OK)
        return is_program or matcher(_BUILD_OUTPUT)(full.name)

    def _copy(self, path: str, source: str) -> str:
        """Links into the user's checkout, as `npm link` makes them, lead into this one instead."""
        target = self._checkout.cleared(path)
        shutil.copytree(source, target, symlinks=True)
        checkouts = sorted(self._inputs.user_checkouts, key=len, reverse=True)
        for link in filter(Path.is_symlink, list(target.rglob("*"))):
            leads = os.readlink(link)
            if top := next((top for top in checkouts if is_within(leads, top)), None):
                inside = self._checkout.files / os.path.relpath(leads, top)
                link.unlink()
                link.symlink_to(os.path.relpath(inside, link.parent))
        return path


def _is_cache(contents: Contents, path: str) -> bool:
    return os.path.basename(path) == "__pycache__" or is_cargo_target(contents, path)
