"""Everyday work runs confined, with no prompt and no setting beyond `ports`."""

import functools
import json
import socket
import subprocess
import sys
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from backends import on
from checkouts import until
from support import need_program, repository, sh

pytestmark = on("overlay", "worktree")


@pytest.fixture
def registry(tmp_path):
    """A folder, and the address at which it is served."""
    (folder := tmp_path / "registry").mkdir()
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def run(workspace, command):
    outcome = workspace.execute(command, timeout=120)
    assert (outcome.status, outcome.exit_code, outcome.confined) == ("committed", 0, True), outcome
    return outcome.stdout


@pytest.mark.slow
def test_uv(backend, tmp_path, registry, monkeypatch):
    need_program("uv")
    folder, address = registry
    monkeypatch.setenv("UV_DEFAULT_INDEX", address)  # `uv run` reaches only package hosts
    with zipfile.ZipFile(folder / "runner-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("runner.py", "def main(): print('all passed')")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: runner\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\nrunner = runner:main\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"runner-1.dist-info/{name}", text)
    project = f"""
        [project]
        name = "app"
        version = "1"
        requires-python = ">={sys.version_info[0]}.{sys.version_info[1]}"
        dependencies = ["runner @ {address}/runner-1-py3-none-any.whl"]
    """
    root = repository(tmp_path / "app", {"pyproject.toml": project, ".gitignore": ".venv/"})
    workspace = backend.open(root)
    run(workspace, "uv sync")
    assert run(workspace, "uv run runner") == "all passed\n"
    assert sh(root, ".venv/bin/runner") == "all passed\n"


@pytest.mark.slow
def test_npm(backend, tmp_path, registry):
    need_program("npm")
    folder, address = registry
    (folder / "package").mkdir()
    (folder / "package/package.json").write_text('{"name": "seven", "version": "1.0.0"}')
    (folder / "package/index.js").write_text("module.exports = 7")
    sh(folder, "tar czf seven.tgz package")
    package = {
        "scripts": {"test": "node -p \"require('seven') * 6\""},
        "dependencies": {"seven": f"{address}/seven.tgz"},
    }
    files = {"package.json": json.dumps(package), ".gitignore": "node_modules/"}
    root = repository(tmp_path / "app", {**files, ".npmrc": "audit=false\nupdate-notifier=false"})
    workspace = backend.open(root)
    run(workspace, "npm install")
    run(workspace, "npm ci")
    assert run(workspace, "npm test").endswith("42\n")


def test_make_is_incremental_and_notices_an_undo(backend, tmp_path):
    rules = "all: a.o b.o\n%.o: %.c\n\tcp $< $@\n"
    files = {"Makefile": rules, "a.c": "a\n", "b.c": "b\n", ".gitignore": "*.o"}
    workspace = backend.open(root := repository(tmp_path / "app", files))
    run(workspace, "make")
    assert "cp" not in run(workspace, "make")
    edit = workspace.execute("echo more >> a.c")
    built = run(workspace, "make")
    assert "cp a.c" in built and "cp b.c" not in built
    workspace.undo(edit.id)
    assert "cp a.c" in run(workspace, "make")
    assert (root / "a.o").read_text() == "a\n"


def test_tests_against_redis(backend, tmp_path):
    need_program("redis-server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    files = {
        "casel.toml": f"[sandbox]\nports = [{port}]",
        "Makefile": f"test:\n\t@redis-cli -p {port} incr visits\n",
    }
    root = repository(tmp_path / "app", files)
    serve = ["redis-server", "--port", str(port), "--bind", "127.0.0.1", "--save", ""]
    with subprocess.Popen(serve, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        try:
            until(lambda: sh(root, f"redis-cli -p {port} ping || true") == "PONG\n")
            assert run(backend.open(root), "make -s test") == "1\n"
            assert sh(root, f"redis-cli -p {port} get visits") == "1\n"
        finally:
            server.terminate()
