"""Copied to a folder on PYTHONPATH as a pytest plugin, which keeps only the chosen tests.

It runs in the project's own Python, so it uses nothing of casel and no recent syntax.
"""

import os
from typing import Any


def _chosen(config: Any) -> "list[str]":
    """Ids of tests and paths of files. None, if this pytest has another root than they are from."""
    with open(os.path.join(os.path.dirname(__file__), "chosen"), encoding="utf-8") as file:
        chosen = file.read().split("\n")
    return chosen if all(os.path.isfile(_file(config, name)) for name in chosen) else []


def _file(config: Any, name: str) -> str:
    return os.path.join(str(config.rootdir), name.partition("::")[0])


def pytest_sessionstart(session: Any) -> None:
    config = session.config
    config.args = sorted({_file(config, name) for name in _chosen(config)}) or config.args


def pytest_collection_modifyitems(config: Any, items: "list[Any]") -> None:
    # Without their parameters, which may differ from run to run.
    chosen = {name.partition("[")[0] for name in _chosen(config)}
    items[:] = [
        item
        for item in items
        if not chosen or chosen & {item.nodeid.partition(end)[0] for end in ("[", "::")}
    ]
