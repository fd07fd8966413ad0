"""Every place from which Claude Code takes hooks. casel allows nothing beside one that it finds."""

import os
from collections.abc import Iterable, Iterator, Sequence
from glob import escape, glob
from itertools import pairwise

from casel.agents.hosts import hook_files
from casel.agents.hosts.hook_files import Hook, settings_in, table
from casel.agents.hosts.host import Host
from casel.harness.effects.skills import front_matter

SHARED, LOCAL = ".claude/settings.json", ".claude/settings.local.json"
_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
_SKILLS = ("skills/*/SKILL.md", "commands/*.md", "commands/*/*.md")
_SUBAGENTS = ("agents/*.md", "agents/*/*.md")
_SDKS = ("sdk-ts", "sdk-py")  # their programs give hooks as callbacks, which no file shows


def files(root: str, start: str) -> list[str]:
    settings = _settings_files(root, start)
    return [*_of_plugins(_plugins(map(settings_in, settings))), *settings]


def of_session(host: Host, folders: Sequence[str], session: str, subagent: bool) -> Iterator[Hook]:
    """Those that `files` lacks. `folders` are the root, where it started, and where it is now."""
    root, start, _ = folders
    flags = _flags(session)
    settings = list(map(settings_in, _settings_files(root, start)))
    plugins = [os.path.join(start, value) for flag, value in flags if flag == "--plugin-dir"]
    for flag, value in flags:
        if flag == "--settings" and not value.lstrip().startswith("{"):
            settings.append(settings_in(file := os.path.join(start, value)))
            yield from hook_files.in_file(host, file)
        elif flag in ("--settings", "--agents"):
            settings.append(given := hook_files.parsed(value))
            for one in (given, *map(table, given.values())):
                yield from hook_files.in_settings(host, flag, one)
    plugins += _plugins(settings)
    for file in _of_plugins(plugins):
        yield from hook_files.in_file(host, file)
    added = [os.path.join(start, value) for flag, value in flags if flag == "--add-dir"]
    projects = [f"{above}/.claude" for one in (*folders, *added) for above in _up_from(one)]
    for folder in dict.fromkeys([_users_folder(), *projects, *plugins]):
        if os.path.isdir(folder):
            yield from _in_front_matter(host, folder, _SKILLS + _SUBAGENTS * subagent)
    if _is_caller(session) and (sdk := os.environ.get("CLAUDE_CODE_ENTRYPOINT")) in _SDKS:
        yield Hook("the program that runs Claude Code", str(sdk), is_read=False)


def _users_folder() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")


def _settings_files(root: str, start: str) -> list[str]:
    """In a subfolder or a linked worktree, it reads only the local one of the top's two files."""
    found = [f"{_users_folder()}/settings.json", f"{start}/{SHARED}", f"{start}/{LOCAL}"]
    found += [f"{top}/{LOCAL}" for top in (root, _main_checkout(root))]
    found += [f"{_users_folder()}/remote-settings.json"]
    for folder in _MANAGED:
        found += [f"{folder}/managed-settings.json"]
        found += hook_files.json_files(f"{folder}/managed-settings.d")
    return found


def _main_checkout(root: str) -> str:
    if not os.path.isfile(f"{root}/.git"):
        return root
    from casel.sandboxes.git.folders import common_folder  # its package is slow to import

    return os.path.dirname(common_folder(root))


def _plugins(settings: Iterable[dict[str, object]]) -> Iterator[str]:
    """The folders of those that are enabled."""
    listed = settings_in(f"{_users_folder()}/plugins/installed_plugins.json")
    if not (installed := table(listed.get("plugins"))):
        return
    enabled: dict[str, object] = {}
    for one in settings:
        enabled |= table(one.get("enabledPlugins"))
    for name, copies in installed.items():
        for copy in copies if isinstance(copies, list) else [copies]:
            if enabled.get(name) and (folder := table(copy).get("installPath")):
                yield str(folder)


def _of_plugins(folders: Iterable[str]) -> Iterator[str]:
    for folder in folders:
        yield f"{folder}/hooks/hooks.json"
        yield (manifest := f"{folder}/.claude-plugin/plugin.json")
        named = settings_in(manifest).get("hooks")
        for path in named if isinstance(named, list) else [named]:
            if isinstance(path, str):
                yield os.path.normpath(f"{folder}/{path}")


def _in_front_matter(host: Host, folder: str, patterns: Iterable[str]) -> Iterator[Hook]:
    """A skill's hooks last from its first use to the session's end, and no event tells of it."""
    for pattern in patterns:
        for file in sorted(glob(f"{escape(folder)}/{pattern}")):
            if host.before_tool in front_matter(hook_files.any_text(file)):
                yield Hook(file, file, is_read=False)


def _up_from(folder: str) -> Iterator[str]:
    while folder != (above := os.path.dirname(folder)):
        yield folder
        folder = above


def _is_caller(session: str) -> bool:
    """Otherwise the variables are those of an outer Claude Code."""
    return os.environ.get("CLAUDE_CODE_SESSION_ID") == session


def _flags(session: str) -> list[tuple[str, str]]:
    """Each word of Claude Code's command line, with the next."""
    pid = os.environ.get("CLAUDE_PID", "")
    if not (_is_caller(session) and pid.isdecimal()):
        return []
    words = []
    for word in _command_line(int(pid)):
        words += word.split("=", 1) if word.startswith("--") else [word]
    return list(pairwise(words))


def _command_line(pid: int) -> list[str]:
    if os.path.exists(path := f"/proc/{pid}/cmdline"):  # psutil is slow to import
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).split("\0")
    import psutil

    try:
        return psutil.Process(pid).cmdline()
    except psutil.Error:
        return []
