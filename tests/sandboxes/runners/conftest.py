from pathlib import Path

import pytest

from support import repository


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A container starts much more slowly than bubblewrap."""
    for item in items:
        if item.path.parent == Path(__file__).parent and "docker" in item.name:
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "app", {"a.txt": "one\n"})


@pytest.fixture
def run(backend, root):
    """Run a command, with `settings` as the `[sandbox]` table."""

    def run(command, settings="", **options):
        if settings:
            (root / "casel.toml").write_text(f"[sandbox]\n{settings}\n")
        return backend.open(root).execute(command, **options)

    return run


@pytest.fixture
def put(home):
    """Write a file, at a path from the home folder. One that starts with `#!` is a program."""

    def put(name, text):
        (path := home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)
        return path

    return put
