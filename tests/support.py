"""What tests of all packages share."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CASEL = str(Path(sys.executable).with_name("casel"))
IMAGE = os.environ.get("CASEL_TEST_IMAGE", "casel-test")


def need(available, what):
    """A missing backend or tool fails in CI, and skips on a user's machine."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_program(name):
    need(shutil.which(name), f"`{name}` on PATH")


def need_docker():
    need_program("docker")
    found = subprocess.run(["docker", "image", "inspect", IMAGE], capture_output=True)
    need(found.returncode == 0, f"a Docker engine with the image {IMAGE}")


def need_overlay():
    need_program("bwrap")
    probe = subprocess.run(["bwrap", "--unshare-all", "--bind", "/", "/", "true"])
    need(probe.returncode == 0, "user namespaces for bubblewrap")


def sh(cwd, script):
    done = subprocess.run(["bash", "-ec", script], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


def casel(cwd, *args, input="", timeout=180):
    done = subprocess.run(
        [CASEL, *map(str, args)],
        cwd=cwd,
        input=input,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
    )
    assert "unexpected error" not in done.stderr, Path(
        os.environ["CASEL_HOME"], "error.log"
    ).read_text()
    return done


def casel_json(cwd, command, *args, **options):
    done = casel(cwd, command, "--json", *args, **options)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def repository(path, files):
    """A repository on `main` whose one commit holds `files`."""
    for name, text in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    sh(path, "git init -q -b main && git add -A && git commit -qm start")
    return path
