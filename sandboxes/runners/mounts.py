"""What a confined command sees of the host: all of it read-only, less what is listed here."""

import os
import pwd
import sys
from collections.abc import Iterator
from contextlib import suppress

from casel.sandboxes.base import Mount, SandboxPolicy
from casel.sandboxes.files import is_within, path_key
from casel.sandboxes.folders import Folders

TEMPORARY = ("/tmp", "/var/tmp")
_SYSTEM_KEYS = ("/etc/shadow", "/etc/gshadow", "/etc/ssl/private")

# In a home folder every dot entry is hidden, except for the three lists below.
_TOOLCHAINS = (
    *(".pyenv", ".rustup", ".nvm", ".volta", ".asdf", ".rbenv", ".sdkman", ".deno", ".ghcup"),
    *(".virtualenvs", ".nix-profile", ".tool-versions", ".local/bin", ".local/lib", ".local/pipx"),
    *(".local/share/pipx", ".local/share/mise", ".local/share/fnm", ".local/share/virtualenvs"),
    *(".gitignore", ".gitignore_global", ".gitattributes", ".gitmessage", ".gitconfig"),
    *(".gitconfig.local", ".config/git/config", ".config/git/ignore", ".config/git/attributes"),
)
_CACHES = (
    *(".cache", ".npm", ".cargo", ".m2", ".gradle", "go", ".bun", ".yarn", ".gem", ".conda"),
    *(".local/share/uv", ".local/share/pnpm"),
)
_SHOWN_WITHOUT_KEYS = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".condarc", ".pip/pip.conf", ".config/pip/pip.conf"),
    *(".config/uv/uv.toml", ".config/go/env", ".m2/settings.xml", ".gradle/gradle.properties"),
    ".cargo/config.toml",
)
_KEYS_IN_CACHES = (
    *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials"),
    *(".cache/huggingface/token", ".cache/huggingface/stored_tokens"),
    *(".m2/settings-security.xml", ".local/share/uv/credentials"),
)
_CACHE_VARIABLES = (
    *("XDG_CACHE_HOME", "UV_CACHE_DIR", "PIP_CACHE_DIR", "npm_config_cache", "CARGO_HOME"),
    *("GOPATH", "GOMODCACHE", "GOCACHE", "GRADLE_USER_HOME"),
)
_TOOLCHAIN_VARIABLES = (
    *("RUSTUP_HOME", "PYENV_ROOT", "JAVA_HOME", "GOROOT", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"),
    *("REQUESTS_CA_BUNDLE", "GIT_CONFIG_GLOBAL"),
)


def temporary_folders(folders: Folders) -> Iterator[Mount]:
    for target in TEMPORARY:
        yield Mount(folders.make("tmp", path_key(target)), target)


def homes() -> list[str]:
    """HOME first; the account's own home holds keys too."""
    found = [os.path.expanduser("~")]
    with suppress(KeyError):  # a container's user need not have an account
        found.append(pwd.getpwuid(os.getuid()).pw_dir)
    real = dict.fromkeys(os.path.realpath(home) for home in found)
    return [home for home in real if home != "/" and os.path.isdir(home)]


def host_mounts(
    folders: Folders, layers: str, policy: SandboxPolicy, workspace: list[str]
) -> list[Mount]:
    """Mounts to lay over a read-only `/`, parents first. `layers` keeps the caches' writes."""
    mounts = [] if policy.services else [_hide("/run")]
    mounts += temporary_folders(folders)
    for home in homes():
        mounts += [_hide(home), *_shown_in(home)]
    mounts += [_show(path) for path in _toolchains(workspace) if _is_hidden(path, mounts)]
    for path in _caches(folders):
        mounts.append(Mount(path, path, "copy", os.path.join(layers, path_key(path))))
    if policy.network or policy.services:
        mounts += [_show(path) for path in [os.path.realpath("/etc/resolv.conf")]]
    mounts += _settings_folder(folders)
    opened = policy_mounts(policy)
    sockets = _sockets()
    secrets = [folders.state_home, *_keys(), *([] if policy.services else sockets)]
    if policy.services:
        mounts += [_show(path) for path in sockets if _is_hidden(path, mounts)]
    mounts = [mount for mount in mounts if mount.access != "read" or os.path.exists(mount.source)]
    mounts = _parents_first(mounts + opened)
    wanted = {mount.target for mount in opened}
    mounts += [
        _hide(path)
        for path in secrets
        if path not in wanted and os.path.exists(path) and not _is_hidden(path, mounts)
    ]
    return _parents_first(mounts)


def policy_mounts(policy: SandboxPolicy) -> list[Mount]:
    def existing(paths: tuple[str, ...]) -> list[str]:
        return [path for path in map(os.path.expanduser, paths) if os.path.exists(path)]

    return [_show(path) for path in existing(policy.readable)] + [
        Mount(path, path) for path in existing(policy.writable)
    ]


def _hide(path: str) -> Mount:
    return Mount(path, path, "hide")


def _show(path: str) -> Mount:
    return Mount(path, path, "read")


def _parents_first(mounts: list[Mount]) -> list[Mount]:
    return sorted(mounts, key=lambda mount: mount.target.rstrip("/").count("/"))


def _is_hidden(path: str, mounts: list[Mount]) -> bool:
    near = (mount for mount in mounts if path.startswith(mount.target))
    over = _parents_first([mount for mount in near if is_within(path, mount.target)])
    return bool(over) and (over[-1].access == "hide" or over[-1].source != over[-1].target)


def _shown_in(home: str) -> Iterator[Mount]:
    """Other projects can be read. Loose files cannot: that is where downloaded keys lie."""
    if os.access(home, os.R_OK):
        with os.scandir(home) as entries:
            for entry in entries:
                plain = not entry.name.startswith(".") and entry.name != "snap"
                if plain and entry.is_dir(follow_symlinks=False):
                    yield _show(entry.path)
    for name in _TOOLCHAINS:
        yield _show(f"{home}/{name}")
    for name in _SHOWN_WITHOUT_KEYS:
        if not name.startswith(_CACHES_AS_PARENTS) and not _holds_keys(f"{home}/{name}"):
            yield _show(f"{home}/{name}")


_CACHES_AS_PARENTS = tuple(f"{name}/" for name in _CACHES)


def _holds_keys(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            text = file.read(1 << 16).lower()
    except OSError:
        return False
    in_url = any(b"://" in word and b"@" in word for word in text.split())
    return in_url or any(word in text for word in (b"token", b"pass", b"auth", b"secret", b"key"))


def _keys() -> Iterator[str]:
    yield from _SYSTEM_KEYS
    for home in homes():
        yield from (os.path.realpath(f"{home}/{name}") for name in _KEYS_IN_CACHES)
        for name in _SHOWN_WITHOUT_KEYS:
            if _holds_keys(f"{home}/{name}"):
                yield os.path.realpath(f"{home}/{name}")
        # A link may lead from the hidden home to a folder that is shown.
        for name in (".ssh", ".aws", ".gnupg", ".kube", ".docker", ".netrc"):
            if os.path.islink(f"{home}/{name}"):
                yield os.path.realpath(f"{home}/{name}")


def _toolchains(workspace: list[str]) -> Iterator[str]:
    """What programs on PATH and virtual environments need, wherever it is."""
    folders = [path for path in os.environ.get("PATH", "").split(":") if path.startswith("/")]
    venvs = [os.path.dirname(folder) for folder in folders]
    venvs += [f"{root}/{name}" for root in workspace for name in (".venv", "venv")]
    for venv in venvs:
        if os.path.islink(python := f"{venv}/bin/python"):
            folders += [os.path.dirname(os.path.realpath(python))]
            folders += [os.path.dirname(os.path.join(venv, "bin", os.readlink(python)))]
    own = homes()
    crowded = {*TEMPORARY, "/run", *(f"{home}{end}" for home in own for end in ("", "/.local"))}
    found = [sys.base_prefix, *(os.environ.get(name, "") for name in _TOOLCHAIN_VARIABLES)]
    for folder in map(os.path.normpath, folders):
        prefix = os.path.dirname(folder)
        installed = prefix not in crowded and not any(is_within(h, prefix) for h in own)
        # Beside a `bin` alone lies a tool's own data, which may hold its keys.
        found.append(prefix if installed and os.path.isdir(f"{prefix}/lib") else folder)
    yield from (path for path in dict.fromkeys(found) if path[:1] == "/" and path not in crowded)


def _caches(folders: Folders) -> Iterator[str]:
    named = [os.environ.get(name, "") for name in _CACHE_VARIABLES]
    own = homes()
    paths = [f"{home}/{name}" for home in own[:1] for name in _CACHES]
    paths += [f"{home}/.cargo" for home in own[1:] if os.path.isdir(f"{home}/.cargo")]
    paths += [path for path in named if path.startswith("/") and os.path.isdir(path)]
    for path in dict.fromkeys(paths):
        nested = any(other != path and is_within(path, other) for other in paths)
        # Overlays cannot hold their own layer.
        if not nested and not is_within(folders.sandbox, os.path.realpath(path)):
            yield path


def _settings_folder(folders: Folders) -> list[Mount]:
    """Many tools write state or telemetry here, and fail if they cannot."""
    return [
        Mount(folders.make("home", path_key(name)), f"{home}/{name}")
        for home in homes()[:1]
        for name in (".config", ".local/state")
    ]


def _sockets() -> list[str]:
    """A read-only mount does not stop `connect`, so each of the host's sockets is covered."""
    with open("/proc/net/unix", "rb") as table:
        rows = [line.rstrip(b"\n").split(None, 7) for line in table]
    paths = {os.fsdecode(row[7]) for row in rows if len(row) == 8 and row[7].startswith(b"/")}
    return sorted({os.path.realpath(path) for path in paths})
