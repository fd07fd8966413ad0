import tomllib
from pathlib import Path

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
