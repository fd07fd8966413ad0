"""Keep a new virtual environment from depending on a Python that only the sandbox has.

uv downloads interpreters into the home folder, where a command's writes are never applied. Those
builds run from any path, so the environment gets a copy of its own.
"""

import os
from collections.abc import Iterator
from contextlib import suppress

from casel.sandboxes.files import is_within, remove_tree, with_parents, write_file
from casel.sandboxes.runners.mount_table import MountTable

_COPY = ".python"
_MAX_DEPTH = 3
_PASSED_OVER = (".git", "node_modules")


def copy_into_environments(table: MountTable, home: str) -> list[str]:
    """Returns a note for each environment that was changed."""
    data = os.environ.get("XDG_DATA_HOME") or f"{home}/.local/share"
    downloads = os.environ.get("UV_PYTHON_INSTALL_DIR") or f"{data}/uv/python"
    private = table.private_path(downloads)
    if not private or not os.path.isdir(private) or not table.view:
        return []
    view = table.view[0]
    written = f"{view.layer}/upper" if view.access == "copy" else view.source
    notes = []
    for place in _environments(written):
        seen_at = view.target + place.removeprefix(written)
        if _copy_interpreter(table, downloads, place, seen_at):
            notes.append(
                f"the Python of {os.path.relpath(seen_at, view.target)} was downloaded in the "
                f"sandbox, so the environment has a copy of its own, in {_COPY}"
            )
    return notes


def _environments(folder: str, depth: int = 0) -> Iterator[str]:
    if os.path.isfile(f"{folder}/pyvenv.cfg"):
        yield folder
    elif depth < _MAX_DEPTH:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in list(entries):
                if entry.is_dir(follow_symlinks=False) and entry.name not in _PASSED_OVER:
                    yield from _environments(entry.path, depth + 1)


def _copy_interpreter(table: MountTable, downloads: str, place: str, seen_at: str) -> bool:
    import shutil

    link = f"{place}/bin/python"
    if os.path.islink(f"{place}/bin") or not os.path.islink(link):
        return False
    program = table.with_real_home(seen := os.path.normpath(os.readlink(link)))
    if not is_within(program, downloads):
        return False
    if os.path.exists(program):
        if program != seen:  # the user's own, reached through the private home
            _relink(table, place, program, "", "")
        return False
    named = next(path for path in with_parents(program) if os.path.dirname(path) == downloads)
    source = table.private_path(named) or ""
    if os.path.islink(source):  # such as 3.13, for the latest 3.13.x
        source = table.private_path(os.path.join(downloads, os.readlink(source))) or ""
    # A command chose these links, and casel must not copy the user's files for it.
    if not os.path.isdir(source) or not table.stays_private(named, source):
        return False
    remove_tree(f"{place}/{_COPY}")
    shutil.copytree(source, f"{place}/{_COPY}", symlinks=True)
    _relink(table, place, f"../{_COPY}{program.removeprefix(named)}", named, f"{seen_at}/{_COPY}")
    return True


def _relink(table: MountTable, place: str, program: str, old: str, new: str) -> None:
    """Give the environment this Python, and replace a folder in its settings."""
    os.unlink(link := f"{place}/bin/python")
    os.symlink(program, link)
    if not os.path.islink(settings := f"{place}/pyvenv.cfg"):
        with open(settings, "rb") as file:
            text = table.with_real_home(os.fsdecode(file.read()))
        write_file(settings, os.fsencode(text.replace(old, new)))
