"""Stored results and verdicts: one JSON file for each key."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_MOST_FILES = 400
# A failure may have come from the machine, such as a database that was down.
_FAILURE_SECONDS = 3600


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str) -> Any:
        try:
            stored = json.loads((self._folder / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        if stored["expires"] and stored["expires"] < time.time():
            return None
        return stored["value"]

    def put(self, key: str, value: Any, *, passed: bool) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        stored = {"expires": 0 if passed else time.time() + _FAILURE_SECONDS, "value": value}
        draft = self._folder / f"{os.urandom(8).hex()}.new"
        draft.write_text(json.dumps(stored))
        draft.replace(self._folder / f"{key}.json")
        if len(files := list(self._folder.iterdir())) > _MOST_FILES:
            with suppress(FileNotFoundError):  # another gate is doing the same
                for file in sorted(files, key=os.path.getmtime)[: _MOST_FILES // 4]:
                    file.unlink()
