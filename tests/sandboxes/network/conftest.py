import os

import pytest

from servers import http_server


@pytest.fixture(autouse=True)
def no_package_settings(monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "UV_", "NPM_", "COREPACK_")) or "PROXY" in name.upper():
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with http_server() as running:
        yield running


@pytest.fixture
def upstream(monkeypatch):
    """The user's own proxy. It answers for every host itself, so nothing leaves the machine."""
    with http_server() as running:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, running.url.replace("//", "//me:s%40cret@"))
        yield running
