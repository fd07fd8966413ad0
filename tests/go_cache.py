"""Go with a warm build cache. With an empty one, each sandbox would build Go's whole library."""

import os
import subprocess

import pytest

from support import need_program

# Taken before HOME is replaced.
_CACHE = os.environ.get("GOCACHE") or os.path.expanduser("~/.cache/go-build")


@pytest.fixture(scope="session")
def warm_go_cache(tmp_path_factory):
    need_program("go")
    module = tmp_path_factory.mktemp("go")
    (module / "go.mod").write_text("module warm\n")
    (module / "a_test.go").write_text('package a\nimport "testing"\nfunc TestA(*testing.T) {}\n')
    env = {**os.environ, "GOCACHE": _CACHE}
    subprocess.run(["go", "test", "-cover"], cwd=module, env=env, check=True, capture_output=True)
    return _CACHE


@pytest.fixture
def go(warm_go_cache, monkeypatch):
    monkeypatch.setenv("GOCACHE", warm_go_cache)
