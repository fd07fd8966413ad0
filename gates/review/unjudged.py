"""Notes on the parts of a change that the gate could not read."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator

from casel.gates.contents import Contents, matcher
from casel.gates.review.parsed_change import ParsedChange
from casel.gates.verdicts.plain_text import listing
from casel.sandboxes.git.folders import common_folder
from casel.sandboxes.git.objects import SUBMODULE

_OTHER_LANGUAGES = {
    *(".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".cs", ".java", ".kt", ".scala", ".swift", ".m"),
    *(".rb", ".php", ".pl", ".lua", ".r", ".jl", ".ex", ".exs", ".erl", ".hs", ".ml", ".clj"),
    *(".dart", ".zig", ".sh", ".bash", ".ps1", ".sql", ".vue", ".svelte", ".pyx", ".ipynb"),
}
_POINTER = b"version https://git-lfs.github.com/spec/"


def notes(code: ParsedChange) -> Iterator[str]:
    change, tree = code.change, code.change.candidate
    present = [path for path in change.paths if path in tree.entries]
    groups = defaultdict(list)
    for edit in code.edits:
        if edit.new.problem:
            groups[f"not judged as new code, as the file {edit.new.problem}"].append(edit.new.path)
    groups["not judged as new code, being generated, vendored, a link or one too many"] = (
        code.left_out
    )
    groups["not judged as new code, as casel has no patterns for the language"] = [
        path for path in present if os.path.splitext(path)[1].lower() in _OTHER_LANGUAGES
    ]
    groups["what changed inside a submodule was not judged"] = [
        path for path in present if tree.entries[path].mode == SUBMODULE
    ]
    groups["the checks saw Git LFS pointers, not the files' content"] = _lfs_pointers(tree)
    yield from (f"{reason}: {listing(paths)}" for reason, paths in groups.items() if paths)


def _lfs_pointers(tree: Contents) -> list[str]:
    found: dict[str, None] = {}
    for attributes in (p for p in tree.entries if os.path.basename(p) == ".gitattributes"):
        rows = [line.split() for line in tree.text(attributes).split("\n")]
        patterns = [row[0] for row in rows if "filter=lfs" in row[1:]]
        try:
            is_named = matcher(patterns)
        except ValueError:
            continue  # git ignores it too
        folder = attributes.removesuffix(".gitattributes")
        inside = (path for path in tree.entries if patterns and path.startswith(folder))
        found |= dict.fromkeys(path for path in inside if is_named(path.removeprefix(folder)))
    tree.preload(found)
    return [path for path in found if _lacks_content(tree, path)]


def _lacks_content(tree: Contents, path: str) -> bool:
    """It is a pointer that git-lfs could not replace when the tree was checked out."""
    if not tree.read(path).startswith(_POINTER):
        return False
    id = tree.text(path).partition("oid sha256:")[2][:64]
    stored = f"{common_folder(tree.root)}/lfs/objects/{id[:2]}/{id[2:4]}/{id}"
    return not (shutil.which("git-lfs") and os.path.isfile(stored))
