"""The files to which Claude Code and Codex point their agents: skills, plans, saved output."""

import os

from casel.sandboxes.runners import user_files
from casel.sandboxes.runners.mount_table import MountTable
from casel.sandboxes.runners.toolchains import links_in

_RECENT_SESSIONS = 2


def show_agent_files(table: MountTable, home: str, root: str, command_text: str) -> None:
    for variable, name, entries in user_files.AGENT_FILES:
        folder = os.environ.get(variable) or f"{home}/{name}"
        if not os.path.isabs(folder) or not os.path.isdir(folder):
            continue
        paths = [f"{folder}/{entry}" for entry in entries.split()]
        links = links_in(f"{folder}/skills")
        paths += links if table.over_host else map(os.path.realpath, links)
        paths += _saved_output(f"{folder}/projects", root, command_text)
        for path in paths:
            table.show(path)


def _saved_output(projects: str, root: str, command_text: str) -> list[str]:
    """Of this workspace's latest sessions, and of those that the command names.

    There can be thousands of sessions, and each folder that is shown costs a mount.
    """
    if not os.path.isdir(projects):
        return []
    own = "".join(c if c.isascii() and c.isalnum() else "-" for c in root)
    found = [f"{projects}/{own}/memory"]
    sessions = sorted(_sessions(f"{projects}/{own}"), key=lambda entry: -entry.stat().st_mtime)
    found += [f"{session.path}/tool-results" for session in sessions[:_RECENT_SESSIONS]]
    if "projects/" in command_text:
        for name in os.listdir(projects):
            if f"/{name}/" in command_text:
                named = (s for s in _sessions(f"{projects}/{name}") if s.name in command_text)
                found += [f"{session.path}/tool-results" for session in named]
                found.append(f"{projects}/{name}/memory")
    return found


def _sessions(project: str) -> list[os.DirEntry[str]]:
    if not os.path.isdir(project):
        return []
    with os.scandir(project) as entries:
        return [entry for entry in entries if entry.is_dir() and entry.name != "memory"]
