"""The variables of a git command. The caller's GIT_* variables stay out, but for those below."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from casel.sandboxes.files import is_within

IDENTITY = {
    "GIT_AUTHOR_NAME": "casel",
    "GIT_AUTHOR_EMAIL": "casel@localhost",
    "GIT_COMMITTER_NAME": "casel",
    "GIT_COMMITTER_EMAIL": "casel@localhost",
}
_FIXED = {
    "GIT_NO_REPLACE_OBJECTS": "1",  # `git replace` could swap the content of any id
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_SETTINGS_FILES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
# What a command needs to reach a remote, or to sign, in the user's name.
_OF_THE_USER = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_PROXY", "GIT_HTTP", *IDENTITY)


def for_git(editable: Iterable[str], *, as_user: bool) -> dict[str, str]:
    """No program is looked up in the `editable` folders, as an activated `.venv` would have it."""
    wanted: tuple[str, ...] = _SETTINGS_FILES
    found = {}
    if as_user:
        wanted += _OF_THE_USER
    else:
        found.update(IDENTITY)
    found.update((name, text) for name, text in os.environ.items() if name.startswith(wanted))
    path = [
        entry
        for entry in os.get_exec_path()
        if os.path.isabs(entry) and not is_in_any(entry, editable)
    ]
    return {**found, **_FIXED, "PATH": os.pathsep.join(path)}


def settings_from_variables() -> list[tuple[str, str]]:
    """Those in GIT_CONFIG_KEY_0, GIT_CONFIG_VALUE_0 and so on."""
    count = os.environ.get("GIT_CONFIG_COUNT", "")
    if not count.isdecimal():
        return []
    return [
        (os.environ[f"GIT_CONFIG_KEY_{n}"], os.environ.get(f"GIT_CONFIG_VALUE_{n}", ""))
        for n in range(min(int(count), len(os.environ)))
        if os.environ.get(f"GIT_CONFIG_KEY_{n}")
    ]


def callers_settings(*, as_user: bool) -> list[tuple[str, str]]:
    """Those given by variables or by `git -c`. Without `safe.directory`, git may not start."""
    pairs = settings_from_variables()
    if given := os.environ.get("GIT_CONFIG_PARAMETERS"):
        import shlex

        for word in shlex.split(given):
            key, has_value, value = word.partition("=")
            pairs.append((key, value if has_value else "true"))
    return [pair for pair in pairs if as_user or pair[0].lower() == "safe.directory"]


def for_settings(settings: Iterable[tuple[str, str]]) -> Mapping[str, str]:
    """Unlike `git -c`, these can hold a key that has `=` in it."""
    found = {}
    for number, (key, value) in enumerate(settings):
        found[f"GIT_CONFIG_KEY_{number}"] = key
        found[f"GIT_CONFIG_VALUE_{number}"] = value
        found["GIT_CONFIG_COUNT"] = str(number + 1)
    return found


def editable_folders(*starts: str) -> list[str]:
    """The checkouts around these folders and around the current one: commands can write there."""
    home, found = os.path.realpath(os.path.expanduser("~")), {}
    with suppress(FileNotFoundError):  # an action deleted the shell's folder
        starts += (os.getcwd(),)
    for folder in map(os.path.realpath, starts):
        while not is_within(home, folder):
            if os.path.lexists(f"{folder}/.git"):
                found[folder] = True
            folder = os.path.dirname(folder)
    return list(found)


def is_in_any(path: str, folders: Iterable[str]) -> bool:
    """As it is written, or once its links are followed."""
    forms = (os.path.normpath(path), os.path.realpath(path))
    return any(is_within(form, folder) for folder in folders for form in forms)
