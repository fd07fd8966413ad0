"""The package hosts that the user has configured, from each tool's variables, files and answers.

Nothing that a command could have written counts: no file, and no program, of the workspace.
"""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from casel.sandboxes import debug
from casel.sandboxes.files import is_within, stamp_of_settings, write_file
from casel.sandboxes.folders import Folders
from casel.sandboxes.hosts import PackageTool
from casel.sandboxes.network.origins import Origin, origins_in

_MAX_BYTES = 1_000_000
_ANSWER_SECONDS = 15
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_PROXY_SETTINGS = ("proxy", "https-proxy", "https_proxy")
# The URL of a setting with one of these words is no source of packages.
_OTHER_SETTINGS = ("proxy", "publish", "author", "xmlns", "schemalocation")


class PackageHosts:
    def __init__(
        self, tools: Sequence[PackageTool], env: Mapping[str, str], folders: Folders
    ) -> None:
        self._tools = tools
        self._env = env
        self._folders = folders

    def on_loopback(self, named: Sequence[str]) -> list[Origin]:
        """Among these URLs too. Quick enough for every command: no tool is asked."""
        texts = [*named, *self._settings]
        texts = [text for text in texts if any(name in text for name in _LOOPBACK_NAMES)]
        return [origin for text in texts for origin in _sources_in(text) if origin.is_loopback]

    def all(self) -> list[Origin]:
        origins = [origin for text in self._settings for origin in _sources_in(text)]
        if any(tool.name == "pip" for tool in self._tools):
            origins += _default_python_index()
        return origins + [origin for tool in self._tools for origin in self._answer(tool)]

    def proxy(self) -> str:
        """The URL of a proxy that a package tool's file names, or nothing."""
        texts = (text for text in self._settings if "proxy" in text.lower())
        for line in (line for text in texts for line in text.splitlines()):
            name, _, value = line.partition("=")
            if name.strip().lower() in _PROXY_SETTINGS and "://" in value:
                return value.strip().strip("\"'")
        return ""

    @cached_property
    def _settings(self) -> list[str]:
        return list(self._read_settings())

    def _read_settings(self) -> Iterator[str]:
        urls = {name.upper(): value for name, value in self._env.items() if "://" in value}
        for tool in self._tools:
            for name, value in urls.items():
                if any(_fits(name, pattern) for pattern in tool.variables):
                    yield value
            for path in self._files(tool):
                if os.path.isfile(path) and not self._is_in_workspace(path):
                    with suppress(OSError), open(path, errors="replace") as file:
                        yield file.read(_MAX_BYTES)

    def _files(self, tool: PackageTool) -> Iterator[str]:
        for path in tool.files:
            start, slash, rest = path.partition("/")
            if start.startswith(("~", "$")):
                start = self._env.get(start.replace("~", "$HOME")[1:], "")
                if not start.startswith("/"):
                    continue
            yield start + slash + rest

    def _is_in_workspace(self, path: str) -> bool:
        return any(is_within(form, self._folders.root) for form in (path, os.path.realpath(path)))

    def _answer(self, tool: PackageTool) -> list[Origin]:
        """Asked again only when the tool, its files or its variables change."""
        import shutil
        from hashlib import sha256

        env, files = self._trusted_environment(), list(self._files(tool))
        program = shutil.which(tool.ask[0], path=env["PATH"]) if tool.ask else None
        if not program or any(map(self._is_in_workspace, [program, *files, env.get("HOME", "/")])):
            return []
        own = {name: value for name, value in env.items() if tool.name.upper() in name.upper()}
        stamps = [(path, stamp_of_settings(path)) for path in (program, *files)]
        key = sha256(ascii((tool.ask, sorted(own.items()), stamps)).encode()).hexdigest()
        cache = os.path.join(self._folders.make("package-hosts"), f"{tool.name}.json")
        with suppress(OSError, ValueError, KeyError, TypeError), open(cache, "rb") as file:
            if (stored := json.load(file))["key"] == key:
                return [Origin(host, port, tls) for host, port, tls in stored["origins"]]
        origins = _ask([program, *tool.ask[1:]], env)
        rows = [[origin.host, origin.port, origin.tls] for origin in origins]
        with suppress(OSError):
            write_file(cache, json.dumps({"key": key, "origins": rows}).encode())
        return origins

    def _trusted_environment(self) -> dict[str, str]:
        """The tools run outside the sandbox, so they must load nothing that a command wrote."""
        root = self._folders.root
        env = {name: value for name, value in self._env.items() if root not in value}
        folders = filter(self._is_trusted, self._env.get("PATH", "").split(":"))
        env["COREPACK_ENABLE_NETWORK"] = "0"  # or asking yarn would first download it
        return {**env, "HOME": self._env.get("HOME", "/"), "PATH": ":".join(folders)}

    def _is_trusted(self, folder: str) -> bool:
        is_of_a_project = "node_modules" in folder or os.path.exists(f"{folder}/../pyvenv.cfg")
        if is_of_a_project or not folder.startswith("/") or self._is_in_workspace(folder):
            return False
        return not is_within(os.path.realpath(folder), os.path.realpath("/tmp"))


def _default_python_index() -> list[Origin]:
    """uv and Poetry use it too, on machines that may have no pip to ask."""
    from pip._internal.models.index import PyPI

    return list(origins_in(f"{PyPI.url} https://{PyPI.file_storage_domain}"))


def _fits(name: str, pattern: str) -> bool:
    """fnmatch would compile each pattern, for every command."""
    start, star, end = pattern.partition("*")
    if not star:
        return name == pattern
    return name.startswith(start) and name.endswith(end)


def _ask(argv: list[str], env: Mapping[str, str]) -> list[Origin]:
    try:
        with debug.timed("network", "ask %r", argv):
            done = subprocess.run(
                argv,
                cwd="/",
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_ANSWER_SECONDS,
            )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return list(_sources_in(done.stdout.decode(errors="replace")))


def _sources_in(settings: str) -> Iterator[Origin]:
    for line in settings.lower().splitlines():
        name = line.partition("://")[0].replace("goproxy", "").lstrip("\ufeff \t")
        is_comment = name.startswith(("#", ";", "//", "<!--"))
        if not is_comment and not any(word in name for word in _OTHER_SETTINGS):
            yield from origins_in(line)
