import pytest

from casel.agents.github.api import TOKEN, GitHub
from github_stand_in import serving


@pytest.fixture
def github(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as stand_in:
        yield stand_in


@pytest.fixture
def client(github, monkeypatch):
    """Gives the API as one job of the example workflow has it."""

    def of(job):
        monkeypatch.setenv(TOKEN, f"ghs_{job}")
        return GitHub()

    return of
