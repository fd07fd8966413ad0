"""Hashes that name stored results."""

import hashlib
import json
from pathlib import Path


def digest(*parts: object) -> str:
    """A named tuple counts by the fields that differ from their defaults, so it can gain one."""
    return hashlib.sha256(json.dumps(_plain(parts), sort_keys=True).encode()).hexdigest()


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return value
    if fields := getattr(value, "_fields", None):
        defaults = getattr(value, "_field_defaults", {})
        return {
            name: _plain(item)
            for name, item in zip(fields, value, strict=True)
            if name not in defaults or item != defaults[name]
        }
    return [_plain(item) for item in value]


def digest_of_files(path: str) -> str:
    """Of a file, or of all files in a folder."""
    top = Path(path)
    hashes = []
    for file in [top, *sorted(top.rglob("*"))]:
        if file.is_file():
            with file.open("rb") as source:
                content = hashlib.file_digest(source, "sha256").hexdigest()
            hashes.append((str(file.relative_to(top)), content))
    return digest(hashes)
