"""What programs on PATH and virtual environments need, wherever it is installed."""

import os
import sys
from contextlib import suppress

from casel.sandboxes.base import Mount
from casel.sandboxes.files import is_within
from casel.sandboxes.runners import user_files
from casel.sandboxes.runners.mount_table import MountTable

_SHARED = ("/", "/tmp", "/var/tmp", "/run")
_SHARED_IN_HOME = ("", "/.local", "/.local/share", "/.local/state", "/.config")
_CREDENTIAL_NAMES = ("credentials", "token", "tokens", "auth", "secrets", ".env")


def show_toolchains(table: MountTable, homes: list[str]) -> None:
    shared = {*_SHARED, *(home + end for home in homes for end in _SHARED_IN_HOME)}
    on_path = [os.path.normpath(p) for p in os.get_exec_path() if p.startswith("/")]
    named = (os.environ.get(name, "") for name in user_files.TOOLCHAIN_VARIABLES.split())
    for path in (sys.base_prefix, *named):
        if path.startswith("/") and os.path.normpath(path) not in shared:
            table.show(path)
    for folder in dict.fromkeys(on_path):
        if folder not in shared:
            table.show(_installation(folder, shared, homes))
    venvs = [os.path.dirname(folder) for folder in on_path]
    venvs += [f"{mount.target}/{name}" for mount in table.view[:1] for name in (".venv", "venv")]
    programs = [f"{venv}/bin/python" for venv in venvs]
    for folder in dict.fromkeys(on_path):
        if folder == "/usr/local/bin" or any(is_within(folder, home) for home in homes):
            programs += links_in(folder)
    for program in filter(os.path.islink, programs):
        if os.path.exists(program) and not table.shows(real := table.follow(program)):
            _show_program(table, real, shared, homes)


def show_writable_shims(table: MountTable) -> None:
    """pyenv and the like rewrite theirs after each install, and fail it if they cannot."""
    for folder in dict.fromkeys(os.get_exec_path()):
        if folder.startswith("/") and folder.endswith("/shims") and os.path.isdir(folder):
            real = table.follow(folder)
            table.add(Mount(real, real, "copy"))


def links_in(folder: str) -> list[str]:
    """Those that lead out of the folder."""
    with suppress(OSError), os.scandir(folder) as entries:
        return [e.path for e in entries if e.is_symlink() and "/" in os.readlink(e.path)]
    return []


def _installation(folder: str, shared: set[str], homes: list[str]) -> str:
    """Beside a `bin` alone lies a tool's own data, which may hold its keys."""
    prefix = os.path.dirname(folder)
    if prefix in shared or any(is_within(home, prefix) for home in homes):
        return folder
    if folder.endswith("/node_modules/.bin"):  # it holds only links into the packages
        return prefix
    has_libraries = any(os.path.isdir(f"{prefix}/{name}") for name in ("lib", "libexec"))
    return prefix if has_libraries else folder


def _show_program(table: MountTable, program: str, shared: set[str], homes: list[str]) -> None:
    """With the files beside it, unless those are a tool's settings."""
    folder = os.path.dirname(program)
    packages, found, _ = program.partition("/node_modules/")
    holds_settings = os.path.dirname(folder) in (*homes, *(f"{home}/.config" for home in homes))
    if found:
        table.show(f"{packages}/node_modules")
    elif folder in shared or holds_settings or not os.access(folder, os.R_OK):
        table.show(program)
    else:
        table.show(shown := _installation(folder, shared, homes))
        for name in os.listdir(shown):
            stem, extension = os.path.splitext(name)
            is_data = extension in ("", ".json", ".toml", ".yaml", ".yml", ".txt")
            if stem in _CREDENTIAL_NAMES and is_data and not os.access(f"{shown}/{name}", os.X_OK):
                table.hide(os.path.realpath(f"{shown}/{name}"))
