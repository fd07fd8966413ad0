import os
import re
import subprocess
import sys

import pytest

from casel.harness.catalogue.load import package_tools
from casel.sandboxes.folders import Folders
from casel.sandboxes.hosts import PackageTool
from casel.sandboxes.network.origins import Origin, origins_in
from casel.sandboxes.network.package_hosts import PackageHosts
from support import need_program

ACME = PackageTool("acme", files=["~/.acmerc", "$ACME_CONFIG"], ask=["acme", "config"])


@pytest.fixture
def found(tmp_path):
    (root := tmp_path / "work").mkdir()

    def origins(*tools):
        folders = Folders(str(root), str(tmp_path / "state"), str(tmp_path))
        return PackageHosts(tools, os.environ, folders).all()

    return origins


def program(folder, monkeypatch):
    folder.mkdir(parents=True)
    (folder / "acme").write_text('#!/bin/sh\necho >> ~/asked; echo "index = https://a.example/"')
    (folder / "acme").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")


def test_variables_and_files_name_hosts_but_comments_and_proxies_do_not(found, home, monkeypatch):
    monkeypatch.setenv("GOPROXY", "https://go.example,http://go.example:3000|direct")
    monkeypatch.setenv("npm_config_registry", "https://me:made-up@NPM.example/")
    monkeypatch.setenv("API_URL", "https://api.example")
    lines = ["\ufeff# https://old.example", "@team:registry=https://proxy.example/", ""]
    lines += ["https-proxy=http://company.example:3128", "init-author-url=https://me.example"]
    (home / ".npmrc").write_text("\r\n".join(lines))
    tools = [tool._replace(ask=()) for tool in package_tools() if tool.name in ("go", "npm")]
    assert set(found(*tools)) == {
        Origin("go.example", 443, True),
        Origin("go.example", 3000, False),
        Origin("npm.example", 443, True),
        Origin("proxy.example", 443, True),
    }


def test_a_tool_is_asked_again_only_after_its_settings_change(found, home, monkeypatch):
    program(home / "bin", monkeypatch)
    assert found(ACME) == found(ACME) == [Origin("a.example", 443, True)]
    assert (home / "asked").read_text() == "\n"
    (home / ".acmerc").touch()
    found(ACME)
    monkeypatch.setenv("ACME_COLOR", "1")
    found(ACME)
    assert (home / "asked").read_text() == "\n" * 3


def test_nothing_in_the_workspace_names_a_host_or_is_run(found, home, tmp_path, monkeypatch):
    program(tmp_path / "work/bin", monkeypatch)
    assert found(ACME) == []
    program(home / "bin", monkeypatch)
    (settings := tmp_path / "work/acmerc").write_text("index = https://b.example/\n")
    (home / ".acmerc").symlink_to(settings)
    monkeypatch.setenv("ACME_CONFIG", str(settings))
    assert found(ACME) == []
    assert not (home / "asked").exists()


@pytest.mark.slow
def test_npm_tells_of_a_file_that_only_it_knows(found, home, monkeypatch):
    need_program("npm")
    (home / "global").write_text("registry=https://npm.example/\n")
    monkeypatch.setenv("npm_config_globalconfig", str(home / "global"))
    npm = next(tool for tool in package_tools() if tool.name == "npm")
    assert Origin("npm.example", 443, True) in found(npm)


@pytest.mark.slow
def test_the_default_indexes_are_those_that_the_tools_name(found, monkeypatch):
    need_program("npm")
    monkeypatch.delenv("COREPACK_NPM_REGISTRY", raising=False)
    help = subprocess.check_output([sys.executable, "-m", "pip", "download", "-h"], text=True)
    index = re.search(r"\(default\s+(https://\S+)\)", help)[1]
    registry = subprocess.check_output(["npm", "config", "get", "registry"], cwd="/", text=True)
    defaults = set(origins_in(f"{index} {registry}"))
    assert len(defaults) == 2
    assert defaults < set(found(*(tool for tool in package_tools() if tool.name in ("pip", "npm"))))
