"""Find the version modules that installing a Python project writes, and that git ignores."""

import glob
import os
import re

from casel.gates.contents import Contents, matcher
from casel.sandboxes.git.repository import Repository

# The settings of setuptools-scm, hatch-vcs, PDM and versioningit that name the file.
_SETTING = re.compile(
    r"""\b(?:write_to|version[-_]file|path|file)["']?\s*[=:]\s*["']?([\w./-]+\.py)\b"""
)
_USUAL_NAMES = ("_version.py", "version.py", "__version__.py", "_scm_version.py")


def version_modules(project: Contents) -> tuple[str, ...]:
    """As globs for `carry`. One that is named in the settings counts even before it is written."""
    index = Repository(project.root).index
    named = set()
    for path in filter(matcher(["pyproject.toml", "setup.py", "setup.cfg"]), project.entries):
        for name in _SETTING.findall(project.text(path)):
            # PDM's path starts inside `src`.
            named |= {os.path.join(os.path.dirname(path), top, name) for top in ("", "src")}
    present = {path for path in index.ignored() if os.path.basename(path) in _USUAL_NAMES}
    candidates = [
        path
        for path in {os.path.normpath(path) for path in named} | present
        if os.path.dirname(path) in project.folders | {""} and not project.holds(path)
    ]
    ignored = index.ignored_among(candidates) if candidates else set()
    written = {path for path in ignored if os.path.exists(os.path.join(project.root, path))}
    return tuple(sorted(map(glob.escape, written or ignored)))
