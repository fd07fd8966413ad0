"""A project's instructions for agents, as they were when the run began."""

import posixpath
import re
from functools import lru_cache

from casel.sandboxes.git.objects import LINK, SUBMODULE, TreeEntry
from casel.sandboxes.git.repository import Repository

NAMES = ("AGENTS.md", "CLAUDE.md")
_AT_ROOT = (*NAMES, ".claude/CLAUDE.md")
_IMPORT = re.compile(r"(?<!\S)@([\w./-]*\w)")
_MAX_FILES = 10  # for one folder, with what they import


@lru_cache(maxsize=2)
def entries(root: str, commit: str) -> dict[str, TreeEntry]:
    return Repository(root).objects.tree_entries(commit)


@lru_cache(maxsize=1)
def folders(root: str, commit: str) -> list[str]:
    """Those below the root that have instructions of their own."""
    paths = (path for path in entries(root, commit) if path not in _AT_ROOT)
    return sorted({posixpath.dirname(path) for path in paths if posixpath.basename(path) in NAMES})


@lru_cache(maxsize=64)
def of_folder(root: str, commit: str, folder: str = "") -> str:
    """Each text once: CLAUDE.md is often a link to AGENTS.md, a copy, or `@AGENTS.md`.

    Links and imports are followed within the commit, and so never to a file outside the project.
    """
    files, objects = entries(root, commit), Repository(root).objects
    queue = [posixpath.join(folder, name) for name in (NAMES if folder else _AT_ROOT)]
    texts: dict[str, str] = {}
    for path in queue:
        if path not in files or files[path].mode == SUBMODULE or len(texts) == _MAX_FILES:
            continue
        content = objects.blob(files[path].id).decode("utf-8-sig", errors="replace")
        text = content.replace("\r\n", "\n").strip()
        if files[path].mode == LINK:
            named = [text]
        else:
            named = _IMPORT.findall(text)
            texts.setdefault(text, path)
        for name in named:
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            if target not in queue:
                queue.append(target)
    return "\n\n".join(f"From {path}:\n{text}" for text, path in texts.items() if text)
