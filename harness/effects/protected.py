"""Edits that change what runs or rules outside the sandbox."""

import os
from collections.abc import Iterator

from casel.harness.effects import Risk
from casel.harness.effects.edit_set import EditSet
from casel.harness.journal.changes import without_folders
from casel.harness.journal.paths import in_git
from casel.harness.journal.store import Edit, Store
from casel.sandboxes import git

_AGENT_SETTINGS = (
    *("/.claude/settings.json", "/.claude/settings.local.json", "/.claude/hooks/", "/.codex/"),
    *("/.mcp.json", "/.cursor/hooks.json", "/.cursor/mcp.json", "/.cursor/cli.json"),
    *("/.gemini/settings.json", "/.aider.conf.yml", "/opencode.json", "/.vscode/tasks.json"),
    *("/.vscode/mcp.json", "/.github/hooks/"),
)
_HOOK_FOLDERS = ("/.husky/", "/.githooks/")
_HOOK_NAMES = ("pre-", "post-", "commit-msg", "prepare-commit-msg", "reference-transaction")
# Any other key of git's settings might name a program, so it is held.
_INERT_KEYS = (
    *("user.", "color.", "advice.", "init.", "extensions.", "pull.", "push.", "fetch.", "log."),
    *("rebase.", "rerere.", "status.", "index.", "lfs.repositoryformatversion", "branch."),
    *("core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates"),
    *("core.autocrlf", "core.eol", "core.ignorecase", "core.precomposeunicode", "core.symlinks"),
    *("core.sparsecheckout", "core.quotepath", "core.safecrlf", "core.whitespace", "core.abbrev"),
    *("merge.conflictstyle", "merge.ff", "diff.algorithm", "diff.renames", "commit.gpgsign"),
    *("commit.verbose", "tag.gpgsign", "gc.auto", "core.untrackedcache", "core.longpaths"),
)
_INERT_ENDINGS = (".fetch", ".active", ".promisor", ".partialclonefilter", ".tagopt", ".mirror")


def what_is_controlled(root: str, path: str) -> str | None:
    """What a path from the workspace's root controls, if anything. Case may not matter on disk."""
    if found := in_git(path.lower()):
        if found.name.startswith("hooks") and not found.name.endswith(".sample"):
            return "a git hook"
        if found.name in ("config", "config.worktree", "commondir", ""):
            return "git's settings"
        return None
    slashed = f"/{path.lower()}"
    if slashed.endswith("/casel.toml") and "/" not in path:
        return "casel's own rules"
    if slashed.endswith(("/.claude", "/.codex")) or any(
        name in slashed if name.endswith("/") else slashed.endswith(name)
        for name in _AGENT_SETTINGS
    ):
        return "an agent's settings"
    return "a git hook" if slashed.startswith(_HOOK_FOLDERS) else None


def protected_changes(effects: EditSet) -> Iterator[Risk]:
    store = effects.journal.store
    deleted = {edit.path for edit in effects.edits if not edit.new}
    for edit in map(without_folders, effects.edits):
        what = (edit.old or edit.new) and what_is_controlled(effects.root, edit.path)
        if not what:
            continue
        found = in_git(edit.path)
        if found and not edit.new and found.name and not found.name.startswith("hooks"):
            # The loss of a whole repository is judged with its history.
            if found[1:] == ("", "config") and f"{found.repository}/HEAD" not in deleted:
                yield Risk(edit.path, f"deletes {what}")
            continue
        if found and found.name.startswith("config"):
            if keys := _risky_keys(effects.root, store, edit):
                yield Risk(edit.path, f"changes {what}", keys)
        elif found and found.name in ("", "commondir"):
            if edit.old and edit.new:
                yield Risk(edit.path, "points git at another repository")
        elif edit.path not in effects.caches:
            yield Risk(edit.path, f"changes {what}")
    yield from _in_hooks_path(effects)


def _risky_keys(root: str, store: Store, edit: Edit) -> tuple[str, ...]:
    def settings(digest: str) -> set[str]:
        done = git.call(root, "config", "-z", "--list", "--file", store.path(digest))
        unreadable = {"(not readable by git)\n"}
        return unreadable if done.returncode else set(os.fsdecode(done.stdout).split("\0")[:-1])

    old, new = (settings(version.digest) if version else set() for version in edit[1:])
    had = {setting.partition("\n")[0] for setting in old}
    risky = []
    for setting in sorted(old ^ new):
        key, _, value = setting.partition("\n")
        # A new remote is harmless; moving one would send the person's next push elsewhere.
        address = key.endswith(".url") and key.startswith(("remote.", "submodule."))
        harmless = address and (key not in had or setting in old) and "::" not in value
        harmless |= key == "core.worktree" and (not edit.old or "/modules/" in edit.path)
        if not (harmless or key.startswith(_INERT_KEYS) or key.endswith(_INERT_ENDINGS)):
            risky.append(f"{'+' if setting in new else '-'} {key} = {value}")
    return tuple(risky)


def _in_hooks_path(effects: EditSet) -> Iterator[Risk]:
    """Hooks may live in any folder that `core.hooksPath` names."""
    named = [e.path for e in effects.work if os.path.basename(e.path).startswith(_HOOK_NAMES)]
    if named:
        found = git.call(effects.root, "config", "--local", "core.hooksPath").stdout
        folder = os.path.normpath(os.path.join(effects.root, os.fsdecode(found).strip()))
        for path in named:
            if found and os.path.dirname(f"{effects.root}/{path}") == folder:
                yield Risk(path, "changes a git hook")
