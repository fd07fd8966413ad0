"""Which variables a command inherits. One that might be a secret is withheld."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase

from casel.sandboxes.base import Command
from casel.sandboxes.files import is_within
from casel.sandboxes.git.variables import settings_from_variables
from casel.sandboxes.runners import git_settings
from casel.sandboxes.runners.secrets import is_readable_text, is_secret, without_logins

_TOOL_PREFIXES = (
    *("PATH_", "HOME_", "USER_", "LOGNAME_", "SHELL_", "LANG", "LC_", "TERM", "TZ_", "COLOR"),
    *("XDG_", "PYTHON", "PYTEST_", "PYENV_", "PIP_", "UV_", "VIRTUAL_ENV", "CONDA_", "NODE_"),
    *("NPM_CONFIG_", "NVM_", "COREPACK_", "PNPM_", "YARN_", "CARGO_", "RUST", "GOPATH", "GOROOT"),
    *("GOPROXY", "GOFLAGS", "GOTOOLCHAIN", "CGO_", "JAVA_", "MAVEN_", "GRADLE_", "GEM_", "MAKE"),
    *("CMAKE_", "CC_", "CXX", "CFLAGS", "CPPFLAGS", "LDFLAGS", "LD_", "PKG_CONFIG", "DJANGO_SET"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY", "GIT_COMMITTER_", "GIT_AUTHOR_"),
    "BASH_FUNC_",
)
_PACKAGE_PREFIXES = ("PIP_", "UV_", "NPM_CONFIG_", "YARN_", "COREPACK_", "CARGO_", "GOPROXY")
# A container gets the settings files that these name, at the same paths.
_SETTINGS_PATHS = (
    *("GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME", "NPM_CONFIG_USERCONFIG", "npm_config_userconfig"),
    *("PIP_CONFIG_FILE", "UV_CONFIG_FILE", "CONDARC", "RIPGREP_CONFIG_PATH"),
)
# Values that look random and are no secret.
_ID_SUFFIXES = ("_SHA", "_COMMIT", "_REVISION", "_VERSION", "HOSTNAME", "_EPOCH")
# These would point the command at the real repository, or at the person's editor.
_MISLEADING = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"),
    *("GIT_PREFIX", "PWD", "OLDPWD", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"),
)
# Their settings are passed on one by one, in GIT_CONFIG_PARAMETERS.
_GIT_CONFIG = ("GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_", "GIT_CONFIG_PARAMETERS")
# As settings, not variables, so that an editor which the command names for git still wins.
_GIT_SETTINGS = (
    ("core.editor", "true"),
    ("sequence.editor", 'edit() { eval "$(git var GIT_EDITOR)" \\"\\$1\\"; }; edit'),
    # Detached upkeep would be killed half way, and its locks applied.
    ("gc.autoDetach", "false"),
    ("maintenance.autoDetach", "false"),
)
_UNATTENDED = {
    "EDITOR": "true",
    "VISUAL": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
}


def inherited(command: Command) -> dict[str, str]:
    text = " ".join(command.argv)
    sockets = [os.path.expanduser(os.path.expandvars(path)) for path in command.policy.sockets]
    passed = {}
    for name, value in os.environ.items():
        if name in _MISLEADING or name.startswith(_GIT_CONFIG):
            continue
        if is_harmless(name, value, text) or _is_allowed(command, name) or value in sockets:
            passed[name] = value
        elif name.upper().startswith(_PACKAGE_PREFIXES):
            # Without its index, an installer would take a public package of the same name.
            address = without_logins(value)
            if not is_secret(name, address):
                passed[name] = address
    return {**passed, **_UNATTENDED, "GIT_CONFIG_PARAMETERS": _git_parameters(command)}


def withheld(given: Mapping[str, str]) -> list[str]:
    """The caller's variables that are missing from `given`, or have lost a login."""
    return [
        name
        for name, value in os.environ.items()
        if name not in (*_MISLEADING, "PATH", "SHELL", "TMPDIR")
        and not name.startswith(_GIT_CONFIG)
        if name not in given or (given[name] != value and given[name] == without_logins(value))
    ]


def is_harmless(name: str, value: str, command_text: str) -> bool:
    if is_secret(name, value):
        return False
    return (
        _is_of_a_tool(name)
        or name.endswith(_ID_SUFFIXES)
        # Withholding a variable that the command names would change what it means.
        or f"${name}" in command_text
        or f"${{{name}" in command_text
        or (value.startswith(("/", "./", "../", "~/")) and not {"=", "+"} & set(value))
        or is_readable_text(value)
    )


def _is_of_a_tool(name: str) -> bool:
    return f"{name.upper()}_".startswith(_TOOL_PREFIXES)


def _is_allowed(command: Command, name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in command.policy.env)


def _git_parameters(command: Command) -> str:
    with_secrets = git_settings.may_use_credentials(command.policy)
    with_secrets |= _is_allowed(command, "GIT_CONFIG_COUNT")
    settings = [
        (key, value)
        for key, value in settings_from_variables()
        if with_secrets or not _is_secret_setting(key, value)
    ]
    words = [f"{_quoted(key)}={_quoted(value)}" for key, value in settings]
    # Set by an outer `git -c`, as when casel runs in a hook or an alias.
    outer = os.environ.get("GIT_CONFIG_PARAMETERS", "").strip()
    if outer and (with_secrets or not is_secret(outer, outer)):
        words.append(outer)
    return " ".join([*words, *(_quoted(f"{key}={value}") for key, value in _GIT_SETTINGS)])


def _is_secret_setting(key: str, value: str) -> bool:
    if key.lower() == "user.signingkey":
        return False
    return is_secret(key.rpartition(".")[2], value) or without_logins(key) != key


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


def without_host_paths(command: Command, env: Mapping[str, str], root: str) -> dict[str, str]:
    """A container has other programs in other places."""

    def is_host_path(name: str, value: str) -> bool:
        if not value.startswith(("/", "~", ".")) or _is_allowed(command, name):
            return False
        if name in _SETTINGS_PATHS:
            return False
        if _is_of_a_tool(name) and name != "PYTHONPATH":
            return True
        path = os.path.join(root, os.path.expanduser(value.partition(":")[0]))
        return path != "/" and os.path.exists(path) and not is_within(path, root)

    passed = {name: value for name, value in env.items() if not is_host_path(name, value)}
    passed.pop("PATH", None)  # even if the settings pass every variable
    return {**passed, "LANG": "C.UTF-8"}
