"""Edits that change what runs or rules outside the sandbox."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from casel.harness.effects import Risk, skills
from casel.harness.effects import protected_names as names
from casel.harness.effects.edit_set import EditSet
from casel.harness.effects.protected_targets import Targets
from casel.harness.home import state_folder
from casel.harness.journal.changes import without_folders
from casel.harness.journal.paths import in_git, is_installed
from casel.harness.journal.store import Edit, Version
from casel.sandboxes import git
from casel.sandboxes.files import is_within
from casel.sandboxes.names import folded

# Any other key of git's settings might name a program, so it is held.
_INERT_KEYS = (
    *("user.", "color.", "advice.", "init.defaultbranch", "extensions.", "pull.", "push.", "log."),
    *("fetch.", "rebase.", "rerere.", "status.", "index.", "lfs.repositoryformatversion"),
    "branch.",
    *("core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates"),
    *("core.autocrlf", "core.eol", "core.ignorecase", "core.precomposeunicode", "core.symlinks"),
    *("core.sparsecheckout", "core.quotepath", "core.safecrlf", "core.whitespace", "core.abbrev"),
    *("merge.conflictstyle", "merge.ff", "diff.algorithm", "diff.renames", "commit.gpgsign"),
    *("commit.verbose", "tag.gpgsign", "gc.auto", "core.untrackedcache", "core.longpaths"),
)
_INERT_ENDINGS = (".fetch", ".active", ".promisor", ".partialclonefilter", ".tagopt", ".mirror")


def what_is_controlled(root: str, path: str) -> str | None:
    """What the file at this path from the workspace's root controls, if anything."""
    by_name = names.controlled_by_name(path)
    return by_name or Targets(root, state_folder(root), [path]).controlled_by(path)


def protected_changes(effects: EditSet) -> Iterator[Risk]:
    edits = [edit for edit in map(without_folders, effects.edits) if _changes_content(edit)]
    if not edits:
        return
    targets = Targets(effects.root, effects.journal.folder, (edit.path for edit in edits))
    for edit in edits:
        what = names.controlled_by_name(edit.path)
        if not what and _changes_programs_of_skill(effects, edit):
            what = names.SKILL
        if what == names.GIT_SETTINGS:
            yield from _of_gits_own_file(effects, edit)
        elif what:
            if edit.path not in effects.caches and not _is_routine(effects, targets, edit):
                yield Risk(edit.path, f"changes {what}")
        else:
            what = targets.controlled_by(edit.path)
            if not what and _is_link(edit.new):
                what = targets.controlled_under(edit.path)
            if what:
                yield from _of_target(effects, targets, edit, what)


def _changes_content(edit: Edit) -> bool:
    """A file that is written again as it was, as by an installer of hooks, changes nothing."""
    old, new = (v and (stat.S_IFMT(v.mode), v.mode & stat.S_IXUSR, v.digest) for v in edit[1:])
    return old != new


def _changes_programs_of_skill(effects: EditSet, edit: Edit) -> bool:
    if not skills.is_skill(edit.path) or edit.path in effects.caches:
        return False
    read = effects.journal.store.read
    old, new = (read(v.digest, skills.MAX_BYTES) if v else b"" for v in (edit.old, edit.new))
    return skills.program_settings(old) != skills.program_settings(new)


def _is_link(version: Version | None) -> bool:
    return version is not None and stat.S_ISLNK(version.mode)


def _of_gits_own_file(effects: EditSet, edit: Edit) -> Iterator[Risk]:
    found = in_git(folded(edit.path))
    assert found
    if not found.name.startswith("config"):
        if edit.new and (edit.old or _names_other_folder(effects, edit.path, edit.new)):
            yield Risk(edit.path, "points git at another repository")
    elif edit.new:
        yield from _of_settings(effects, edit)
    elif found.name == "config" and not found.worktree:
        # The loss of a whole repository is judged with its history.
        head = effects.by_path.get(f"{os.path.dirname(edit.path)}/HEAD")
        if not head or head.new:
            yield Risk(edit.path, f"deletes {names.GIT_SETTINGS}")


def _names_other_folder(effects: EditSet, path: str, pointer: Version) -> bool:
    """Whether it leads git to a folder whose hooks and settings no name gives away."""
    text = os.fsdecode(effects.journal.store.read(pointer.digest, 4096)).strip()
    folder = os.path.dirname(os.path.join(effects.root, path))
    target = os.path.normpath(os.path.join(folder, text.removeprefix("gitdir: ")))
    return ".git" not in target.split("/") and not is_within(
        target, git.common_folder(effects.root)
    )


def _of_target(effects: EditSet, targets: Targets, edit: Edit, what: str) -> Iterator[Risk]:
    """For a file that a hook or a setting leads to."""
    if edit.path in effects.caches:
        # Builds and installs write these all day. What a hook only calls is a tool like any other.
        is_tool = what in (names.HOOK_SCRIPT, names.AGENT_PROGRAM)
        if is_tool or (is_installed(edit.path) and not (edit.old and edit.new)):
            return
    if _is_routine(effects, targets, edit):
        return
    if what == names.GIT_SETTINGS:
        yield from _of_settings(effects, edit)
    else:
        yield Risk(edit.path, f"changes {what}")


def _is_routine(effects: EditSet, targets: Targets, edit: Edit) -> bool:
    if edit.new:
        return _is_known_copy(effects, edit)
    is_needed = in_git(edit.path) or targets.serves_the_workspace(edit.path)
    return not is_needed and _goes_with_its_checkout(effects, edit)


def _goes_with_its_checkout(effects: EditSet, edit: Edit) -> bool:
    """Whether a nested checkout is removed whole: then nothing is left to run there."""
    if not (checkout := effects.checkout_of(edit.path)):
        return False
    marker = effects.by_path.get(f"{checkout}.git")
    return marker is not None and not marker.new


def _is_known_copy(effects: EditSet, edit: Edit) -> bool:
    """Whether a checkout gains a file that is in force in another, as a new worktree does."""
    if edit.old or not edit.new:
        return False
    folder = os.path.dirname(edit.path)
    while folder and f"{folder}/.git" not in effects.by_path:
        if os.path.lexists(f"{effects.root}/{folder}/.git"):
            break
        folder = os.path.dirname(folder)
    name = os.path.relpath(edit.path, folder or ".")
    content = effects.journal.store.read(edit.new.digest)
    others = {os.path.dirname(git.common_folder(effects.root)), effects.root}
    for other in others - {os.path.normpath(os.path.join(effects.root, folder))}:
        # In place, the disk may hold a file that these very edits wrote; that one is held itself.
        if _content_at(f"{other}/{name}") == content:
            return True
    if not folder:
        return False
    from casel.sandboxes.git.repository import Repository

    return Repository(effects.root, hot_path=True).objects.file_at("HEAD", name) == content


def _content_at(path: str) -> bytes | None:
    with suppress(OSError):
        if os.path.islink(path):
            return os.fsencode(os.readlink(path))
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read()
    return None


def _of_settings(effects: EditSet, edit: Edit) -> Iterator[Risk]:
    if _is_link(edit.old) or _is_link(edit.new):
        yield Risk(edit.path, f"changes where {names.GIT_SETTINGS} are read from")
        return
    old, new = (_settings_in(effects, version) for version in edit[1:])
    had = {key for key, _ in old}
    risky = []
    for key, value in sorted(old ^ new):
        is_added = (key, value) in new
        is_of_remote = key.startswith(("remote.", "submodule."))
        # A new remote is harmless; moving one would send the person's next push elsewhere.
        address = is_of_remote and key.endswith(".url")
        harmless = address and not (is_added and key in had) and "::" not in value
        harmless |= key == "core.worktree" and (not edit.old or "/modules/" in edit.path)
        harmless |= is_of_remote and key.endswith(_INERT_ENDINGS)
        redirects = is_added and _redirects_a_branch(effects, key, value)
        if redirects or not (harmless or key.startswith(_INERT_KEYS)):
            risky.append(f"{'+' if is_added else '-'} {key} = {value}")
    if risky:
        yield Risk(edit.path, f"changes {names.GIT_SETTINGS}", tuple(risky))


def _redirects_a_branch(effects: EditSet, key: str, value: str) -> bool:
    """To a URL in the place of a remote. A new branch, as from `gh pr checkout`, may have one."""
    branch, _, name = key.removeprefix("branch.").rpartition(".")
    if name not in ("remote", "pushremote") or not (":" in value or "/" in value):
        return False
    created = (edit.path for edit in effects.edits if not edit.old)
    return not any(path.endswith(f"/refs/heads/{branch}") for path in created)


def _settings_in(effects: EditSet, version: Version | None) -> set[tuple[str, str]]:
    from casel.sandboxes.git.repository import Repository

    if not version:
        return set()
    config = Repository(effects.root, hot_path=True).config
    try:
        return {
            setting[:2] for setting in config.in_file(effects.journal.store.path(version.digest))
        }
    except git.GitError:
        return {("(not readable by git)", "")}
