"""Which variables a command inherits. One that might be a key is withheld."""

import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from casel.sandboxes.base import Command

_SECRET_WORDS = (
    *("KEY", "TOKEN", "SECRET", "PASS", "CRED", "AUTH", "COOKIE", "SESSION", "PRIVATE", "WEBHOOK"),
    *("SIGNATURE", "JWT", "BEARER", "_DSN_", "_PAT_", "_PWD_", "_PW_", "_SK_", "_PIN_", "_OTP_"),
)
_FAMILIAR_STARTS = (
    *("PATH_", "HOME_", "USER_", "LOGNAME_", "SHELL_", "LANG", "LC_", "TERM", "TZ_", "COLOR"),
    *("XDG_", "PYTHON", "PYTEST_", "PYENV_", "PIP_", "UV_", "VIRTUAL_ENV", "CONDA_", "NODE_"),
    *("NPM_CONFIG_", "NVM_", "COREPACK_", "PNPM_", "YARN_", "CARGO_", "RUST", "GOPATH", "GOROOT"),
    *("GOPROXY", "GOFLAGS", "GOTOOLCHAIN", "CGO_", "JAVA_", "MAVEN_", "GRADLE_", "GEM_", "MAKE"),
    *("CMAKE_", "CC_", "CXX", "CFLAGS", "CPPFLAGS", "LDFLAGS", "LD_", "PKG_CONFIG", "DJANGO_SET"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY", "GIT_COMMITTER_"),
)
# A password in a URL, or a well-known shape of key.
_SECRET_VALUE = r"://[^/\s]*@|-----BEGIN|\b(sk|ghp|gho|github_pat|glpat|xox[a-z])[-_]\w|AKIA\w{12}"
# A path, a number or version, or one short word.
_PLAIN_VALUE = r"|[.~]{0,2}/[^=+]*|v?[\d.]{1,10}|[A-Za-z_]{1,12}"
# These would point the command at the real repository, or at the person's editor.
_MISLEADING = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"),
    *("GIT_PREFIX", "GIT_CONFIG_COUNT", "PWD", "OLDPWD", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"),
)
# As settings, not variables, so that an editor which the command names for git still wins.
_GIT_SETTINGS = (
    "core.editor=true",
    'sequence.editor=edit() { eval "$(git var GIT_EDITOR)" \\"\\$1\\"; }; edit',
    # Detached upkeep would be killed half way, and its locks applied.
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
)
_UNATTENDED = {
    "EDITOR": "true",
    "VISUAL": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_CONFIG_PARAMETERS": " ".join(f"'{setting}'" for setting in _GIT_SETTINGS),
}
# Without these, package managers retry for minutes against a missing network.
OFFLINE = {
    "UV_OFFLINE": "1",
    "npm_config_offline": "true",
    "CARGO_NET_OFFLINE": "true",
    "PIP_RETRIES": "0",
}


def inherited(command: Command) -> dict[str, str]:
    text = " ".join(command.argv)
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in _MISLEADING
        and (
            is_harmless(name, value, text)
            or any(fnmatchcase(name, pattern) for pattern in command.policy.env)
        )
    }
    return {**kept, **_UNATTENDED}


def is_harmless(name: str, value: str, command_text: str) -> bool:
    if name.startswith("GIT_AUTHOR_"):
        return True
    spaced = f"_{name.upper()}_"
    if any(word in spaced for word in _SECRET_WORDS) or re.search(_SECRET_VALUE, value):
        return False
    return (
        spaced[1:].startswith(_FAMILIAR_STARTS)
        # Withholding a variable that the command names would change what it means.
        or f"${name}" in command_text
        or f"${{{name}" in command_text
        or re.fullmatch(_PLAIN_VALUE, value) is not None
    )


def without_host_paths(env: Mapping[str, str]) -> dict[str, str]:
    """A container has other programs in other places."""
    return {name: value for name, value in env.items() if not value.startswith(("/", "~", "."))} | {
        "LANG": "C.UTF-8"
    }
