"""What the checks need from beyond the tree: dependencies, ignored files and the toolchain."""

import fnmatch
import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from casel.gates.checks.digests import digest, digest_of_files
from casel.harness.settings import Settings
from casel.sandboxes import git
from casel.sandboxes.files import is_within
from casel.sandboxes.git.repository import Repository

# Elsewhere an ignored `vendor` is only code that the tree lacks.
_VENDORING = ("go.mod", "composer.json", "Gemfile", "Cargo.toml")
_INSTALL_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", "modules.txt")
_TOOLS = ("python", "python3", "node", "cargo", "rustc", "go", "java", "cc")
_VARIABLES = ("PYTHONPATH", "NODE_PATH", "NODE_ENV", "RUSTFLAGS", "RUSTUP_TOOLCHAIN", "TZ")
_SITES = "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep='\\n')"


class ExternalInputs:
    def __init__(self, root: str, rules: Settings, platform: str, on_host: bool) -> None:
        self._platform = platform
        self._root = root
        self._rules = rules
        self._on_host = on_host  # the checks use this machine's programs, not an image's
        main, _, name = git.common_folder(root).rpartition("/")
        # A fresh worktree has no dependencies of its own, and borrows the main checkout's.
        self.dependency_sources = [root]
        if name == ".git" and main != root:
            self.dependency_sources.append(main)

    @cached_property
    def ignored(self) -> dict[str, str]:
        """Each ignored path of the user's checkouts, with where it is."""
        return {
            path: os.path.realpath(os.path.join(source, path))
            for source in reversed(self.dependency_sources)
            for path in Repository(source).index.ignored()
        }

    @cached_property
    def dependencies(self) -> dict[str, str]:
        if self._rules.gate.setup:
            return {}
        found: dict[str, str] = {}
        for path, source in sorted(self.ignored.items()):
            installed = _holds_packages(os.path.basename(path), Path(source))
            environment = self._on_host and os.path.isfile(f"{source}/pyvenv.cfg")
            if (installed or environment) and not any(is_within(path, other) for other in found):
                found[path] = source
        return found

    @cached_property
    def extra_files(self) -> dict[str, str]:
        """The ignored files that `carry` under [gate] names, with where they are."""
        return {
            os.path.normpath(path): os.path.join(source, path)
            for source in reversed(self.dependency_sources)
            for pattern in self._rules.gate.carry
            for path in glob.glob(pattern, root_dir=source, recursive=True, include_hidden=True)
            if not is_within(path, ".git") and os.path.exists(os.path.join(source, path))
        }

    def left_out(self, output: str) -> list[str]:
        """The ignored files that a failing check may have missed."""
        words = set(re.findall(r"[\w-]+", output))
        return [
            path
            for path, source in self.ignored.items()
            if path not in self.extra_files and os.path.isfile(source) and "__pycache__" not in path
            if (name := os.path.basename(path)).startswith(".env") or Path(name).stem in words
        ]

    @cached_property
    def user_checkouts(self) -> list[str]:
        """The checkouts that an editable install may point at. The first is the workspace."""
        others = [worktree.folder for worktree in Repository(self._root).worktrees.all()]
        return list(dict.fromkeys([*self.dependency_sources, *filter(self.is_imported, others)]))

    def is_imported(self, checkout: str) -> bool:
        """Whether Python's path leads into this checkout."""
        return bool(re.search(re.escape(checkout) + r"([/'\":\n]|$)", self._python_paths))

    @cached_property
    def _python_paths(self) -> str:
        patterns = ("*.pth", "__editable__*.py", "_editable_impl_*.py")
        files = [file for site in self._sites for name in patterns for file in site.glob(name)]
        texts = [os.fsdecode(file.read_bytes()) for file in files if file.is_file()]
        return "\n".join([*texts, os.environ.get("PYTHONPATH", "")])

    @cached_property
    def _sites(self) -> list[Path]:
        """The folders of installed Python packages."""
        sites = [
            site for source in self.dependencies.values() for site in site_packages(Path(source))
        ]
        python = self._on_host and (shutil.which("python") or shutil.which("python3"))
        if not python:
            return sites
        prefix = Path(python).absolute().parent.parent
        if (prefix / "pyvenv.cfg").exists():
            sites += site_packages(prefix)
        elif not any(prefix.is_relative_to(source) for source in self.dependency_sources):
            # With -S it runs none of the installed code, which has no sandbox here.
            asked = subprocess.run([python, "-ISc", _SITES], cwd=self._root, capture_output=True)
            sites += map(Path, os.fsdecode(asked.stdout).splitlines())
        return [site for site in dict.fromkeys(sites) if site.is_dir()]

    def is_installed_as_copy(self, folders: list[str], more: list[Path]) -> bool:
        """After `pip install .`, tests would import the project as it was then."""
        urls = {Path(folder).as_uri() for folder in folders}
        for site in (*self._sites, *more):
            for record in site.glob("*.dist-info/direct_url.json"):
                text = record.read_text(errors="replace")
                if any(f'"{url}"' in text for url in urls) and not re.search(
                    r'"editable": ?true', text
                ):
                    return True
        return False

    @cached_property
    def fingerprint(self) -> str:
        """Changes with what is installed or copied in. It has no times, so CI machines share it."""
        patterns = (*_VARIABLES, *self._rules.sandbox.env)
        return digest(
            self._platform,
            {path: list(_installed(Path(source))) for path, source in self.dependencies.items()},
            {path: digest_of_files(source) for path, source in self.extra_files.items()},
            [sorted(set(os.listdir(site)) - {"__pycache__"}) for site in self._sites],
            self._python_paths,
            [
                (os.path.realpath(path), os.path.getsize(path))
                for tool in _TOOLS
                if self._on_host and (path := shutil.which(tool))
            ],
            {n: v for n, v in os.environ.items() if any(fnmatch.fnmatch(n, p) for p in patterns)},
        )


def site_packages(environment: Path) -> list[Path]:
    return sorted(environment.glob("lib/python*/site-packages"))


def _holds_packages(name: str, folder: Path) -> bool:
    is_vendored = name == "vendor" and any(folder.with_name(n).exists() for n in _VENDORING)
    return folder.is_dir() and (name == "node_modules" or is_vendored)


def _installed(folder: Path) -> Iterator[str]:
    yield from sorted(name for name in os.listdir(folder) if not name.startswith("."))
    yield from (digest_of_files(str(folder / name)) for name in _INSTALL_RECORDS)
