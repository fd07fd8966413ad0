"""The paths of the workspace that a command's text names."""

import os
from collections.abc import Iterator
from itertools import islice

from casel.harness.analysis.result import Analysis
from casel.harness.shell.scope import is_known, locate

_MAX_CANDIDATES = 500
_MAX_WORD = 4096


def named_paths(analysis: Analysis) -> tuple[str, ...]:
    """From the root: what it is known to write, and each word that is the name of something."""
    prefix = analysis.locations.root.rstrip("/") + "/"
    existing = filter(os.path.lexists, islice(_candidates(analysis), _MAX_CANDIDATES))
    paths = dict.fromkeys([*analysis.outputs, *analysis.inputs, *existing])
    inside = (path for path in paths if path.startswith(prefix) and is_known(path))
    return tuple(path.removeprefix(prefix) for path in inside)


def _candidates(analysis: Analysis) -> Iterator[str]:
    for call, _ in analysis.calls:
        for word in (*call.words, call.input or ""):
            # A string in inline code counts too, as in `python -c "connect('dev.db')"`.
            strings = word[:_MAX_WORD].replace('"', "'").split("'")[1::2]
            for text in (word[:_MAX_WORD], *strings):
                name = text.rpartition("=")[2].removeprefix("sqlite:///").removeprefix("file:")
                if name and "\n" not in name:
                    yield locate(name, call.scope.cwd)
