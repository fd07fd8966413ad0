"""Read casel.toml."""

import os
import pickle
import zlib

from casel.harness.settings import Settings
from casel.harness.settings.limit import read_limited as read_limited
from casel.sandboxes.files import write_file

FILE = "casel.toml"


def parse(content: bytes, name: str = FILE) -> Settings:
    from casel.harness.settings.validate import read_toml

    return read_toml(Settings, content, name)


def load(root: str, cache_folder: str) -> Settings:
    """The workspace's settings. Validation is slow to import, so it runs only after a change."""
    path = os.path.join(root, FILE)
    if not os.path.lexists(path):
        return Settings()
    content = read_limited(path)
    key = _schema_version() + content
    cache = os.path.join(cache_folder, "settings.cache")
    try:
        with open(cache, "rb") as file:
            if pickle.load(file) == key:
                cached: Settings = pickle.load(file)
                return cached
    except (OSError, EOFError, pickle.UnpicklingError):
        pass
    settings = parse(content)
    if os.path.isdir(cache_folder):
        write_file(cache, pickle.dumps(key) + pickle.dumps(settings))
    return settings


def _schema_version() -> bytes:
    """Changes when casel is upgraded, which may change the schema or a default."""
    with os.scandir(os.path.dirname(__file__)) as entries:
        times = sorted(entry.stat().st_mtime_ns for entry in entries if entry.is_file())
    return zlib.crc32(repr(times).encode()).to_bytes(4)
