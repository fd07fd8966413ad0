"""What a path is, going by its name: git's own, a tool's cache, or someone's file."""

from typing import NamedTuple

# Caches whether or not git ignores them.
_TOOL_CACHES = frozenset(
    ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".eslintcache")
)
# Nobody's work unless it is committed, even where .gitignore has missed it.
_INSTALLED = frozenset(("node_modules", ".venv", ".tox", ".nox", ".coverage", ".DS_Store"))
# Caches and build output only where git ignores them.
_BUILT_NAMES = _INSTALLED | frozenset(
    (
        *("build", "dist", "target", "out", "obj", "bin", "_build", "_site", "venv", ".eggs"),
        *(".cache", "coverage", "htmlcov", "cmake-build-debug", "cmake-build-release"),
        *(".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".vite", ".angular"),
        *(".gradle", ".dart_tool", ".build", "Pods", "DerivedData", "CMakeFiles", ".nyc_output"),
        *("coverage.xml", "junit.xml", ".pnpm-store", "bower_components"),
        *(".import_linter_cache", ".zig-cache", "zig-out", "dist-newstyle", ".stack-work"),
    )
)
_BUILT_FOLDERS = _BUILT_NAMES | _TOOL_CACHES
_BUILT_ENDINGS = (
    *(".pyc", ".pyo", ".o", ".obj", ".a", ".so", ".dylib", ".dll", ".class", ".d", ".log"),
    *(".tsbuildinfo", ".gcda", ".gcno"),
)
# Programs keep their data and results in these folders too, and no build brings those back.
_MIXED_FOLDERS = frozenset(("build", "dist", "out", "bin", "target"))
_DATA_ENDINGS = ("/.env", ".db", ".sqlite", ".sqlite3", ".ckpt", ".pt", ".safetensors")
_IN_GIT = frozenset(
    ("objects", "refs", "logs", "hooks", "info", "index", "HEAD", "config", "packed-refs")
) | {"worktrees", "modules", "reftable", "lfs", "branches"}
# Git's notes to itself. Any later git command rewrites them, and nothing depends on them.
_GIT_NOTES = ("ORIG_HEAD", "FETCH_HEAD", "COMMIT_EDITMSG", "AUTO_MERGE", "info/refs", "gc.log")
_PROSE_ENDINGS = (".md", ".markdown", ".rst", ".adoc")
_PROSE_NAMES = (
    *("LICENSE", "LICENCE", "COPYING", "NOTICE", "AUTHORS", "CHANGELOG", "CHANGES", "README"),
)
_TEST_DATA = frozenset(("test", "tests", "testdata", "fixtures", "__fixtures__", "__tests__"))


class GitPath(NamedTuple):
    repository: str  # the folder with its objects and refs
    worktree: str  # "worktrees/NAME/" for a linked worktree's own files
    name: str  # such as "index" or "refs/heads/main"; empty for the folder itself

    @property
    def is_main_head(self) -> bool:
        """The file that comes and goes with the whole repository."""
        return self.name == "HEAD" and not self.worktree


def on_disk(root: str, path: str) -> str:
    """An edit's path starts at the workspace's root, unless it is absolute, as one in /tmp is."""
    return path if path[:1] == "/" else f"{root}/{path}"


def is_temporary(path: str) -> bool:
    """Whether an edit's path is in one of the user's temporary folders."""
    return path[:1] == "/"


def parent_of(path: str) -> str:
    """Empty at the top."""
    return path.rpartition("/")[0]


def in_git(path: str) -> GitPath | None:
    if (".git" not in path and not path.startswith("../")) or is_temporary(path):
        return None
    parts = path.split("/")
    if ".git" in parts:
        start = parts.index(".git") + 1
    elif parts[0] == "..":
        start = _first_of_git(parts, 1)
    else:
        return None
    while parts[start:][:1] == ["modules"] and len(parts) > start + 2:
        start = _first_of_git(parts, start + 2)
    own = 2 if parts[start:][:1] == ["worktrees"] and len(parts) > start + 2 else 0
    worktree = "".join(f"{part}/" for part in parts[start : start + own])
    return GitPath("/".join(parts[:start]), worktree, "/".join(parts[start + own :]))


def _first_of_git(parts: list[str], start: int) -> int:
    return next((n for n in range(start, len(parts)) if parts[n] in _IN_GIT), len(parts) - 1)


def is_git_object(path: str) -> bool:
    found = in_git(path)
    return bool(found and found.name.startswith(("objects/", "lfs/objects/")))


def is_git_index(path: str) -> bool:
    found = in_git(path)
    return bool(found and found.name == "index")


def is_tool_cache(path: str) -> bool:
    return not _TOOL_CACHES.isdisjoint(path.split("/"))


def is_prose(path: str) -> bool:
    """Written for people. A program may still read it."""
    *folders, name = path.split("/")
    is_text = name.endswith(_PROSE_ENDINGS) or name.removesuffix(".txt") in _PROSE_NAMES
    return is_text and _TEST_DATA.isdisjoint(folders)


def is_installed(path: str) -> bool:
    parts = path.split("/")
    return any(part in _INSTALLED or part.endswith((".egg-info", ".pyc")) for part in parts)


def looks_built(path: str) -> bool:
    if path.startswith(("../", ".git/")):
        return False
    parts = path.split("/")
    if _BUILT_FOLDERS.isdisjoint(parts) and ".egg-info" not in path:
        return path.endswith(_BUILT_ENDINGS)
    built = {part for part in parts if part in _BUILT_FOLDERS or part.endswith(".egg-info")}
    if path.endswith(_DATA_ENDINGS):
        built -= _MIXED_FOLDERS
    return bool(built) or path.endswith(_BUILT_ENDINGS)


def is_incidental(path: str) -> bool:
    """Whoever wrote it last may keep it: it is never a conflict."""
    if found := in_git(path):
        reflog = found.name.startswith("logs/") and found.name != "logs/refs/stash"
        return reflog or found.name in _GIT_NOTES
    return is_tool_cache(path)
