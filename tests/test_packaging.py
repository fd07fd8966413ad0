import tomllib
from pathlib import Path

import pytest

from backends import on
from support import casel

ROOT = Path(__file__).parents[1]


def test_every_package_is_installed():
    """One that pyproject.toml does not list is left out of the wheel."""
    setup = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join(["casel", *file.parent.relative_to(ROOT).parts])
        for folder in setup["package-dir"].values()
        for file in (ROOT / folder).rglob("__init__.py")
    }
    assert set(setup["packages"]) == found


@pytest.mark.slow
@on("landlock")
def test_a_python_that_was_built_on_an_old_linux(checkout, backend, resident, home, monkeypatch):
    """As conda-forge's 3.11.0 was."""
    (home / "sitecustomize.py").write_text(
        "import fcntl, os, resource\ndel os.O_PATH, fcntl.F_SETPIPE_SZ, resource.prlimit\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(home))
    done = casel(checkout, "exec", "-c", "touch made && chmod +x made && kill -0 $$", fresh=True)
    assert done.returncode == 0, done.stderr
    assert (checkout / "made").stat().st_mode & 0o100
