"""Commands in real sandboxes, with servers of the test's own."""

import io
import json
import tarfile
import zipfile

import pytest

from backends import CONFINED, on
from casel.harness.pipeline.policy import policy_for
from casel.harness.settings.load import parse
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError
from casel.sandboxes.hosts import Hosts
from servers import http_server
from support import casel_json, need_overlay, need_program, repository

GET = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1], timeout=30).read().decode())"


@pytest.fixture
def project(tmp_path, request):
    def with_settings(sandbox="", **files):
        files = {"casel.toml": f"[sandbox]\n{sandbox}\n", "get.py": GET, **files}
        return repository(tmp_path / "project", files)

    if "backend" not in request.fixturenames:
        need_overlay()
    return with_settings


@on(*CONFINED)
def test_hosts_are_reached_blocked_and_journaled(backend, project, upstream):
    workspace = backend.open(project('network = ["a.example"]'))
    command = "python3 get.py http://a.example/; python3 get.py http://b.example/ 2> /dev/null; env"
    outcome = workspace.execute(command)
    assert outcome.stdout.startswith("hello\n") and "cret" not in outcome.stdout
    assert "OFFLINE" not in outcome.stdout
    assert outcome.hosts == workspace.outcome(outcome.id).hosts
    assert outcome.hosts == Hosts(reached=("a.example",), blocked=("b.example",))
    assert len(outcome.notes) == 1 and '"b.example"' in outcome.notes[0]
    assert workspace.execute("python3 -V").hosts == Hosts()


@pytest.mark.parametrize(("setting", "status"), [("", 0), ("network = false", 1)])
@pytest.mark.slow
def test_unknown_code_may_download_unless_the_network_is_off(
    project, upstream, monkeypatch, setting, status
):
    monkeypatch.setenv("PIP_INDEX_URL", "http://index.example/simple")
    found = casel_json(project(setting), "exec", "-c", "python3 get.py http://index.example/a")
    reached = [] if status else ["index.example"]
    assert (found[0], found[1]["hosts"]) == (status, {"reached": reached, "blocked": []})
    assert found[1]["undoable"] and len(upstream.seen) == len(reached)


@pytest.mark.slow
def test_a_settings_file_in_the_workspace_opens_no_host(project, upstream):
    root = project(**{".npmrc": "registry=http://a.example/\n"})
    outcome = Workspace.open(root).execute("python3 get.py http://a.example/")
    assert outcome.hosts.blocked == ("a.example",) and not upstream.seen


def test_a_server_inside_the_sandbox_is_reached_directly(project, upstream):
    wait = "for _ in $(seq 200); do python3 get.py http://localhost:8123/get.py && break; done"
    outcome = Workspace.open(project()).execute(f"python3 -m http.server 8123 & {wait}; kill $!")
    assert GET in outcome.stdout and outcome.hosts == Hosts()


@on("overlay", "docker")
@pytest.mark.slow
def test_the_users_index_on_loopback_is_open_for_downloads_only(backend, project, server, home):
    (home / ".npmrc").write_text(f"registry={server.url}/\n")
    workspace = backend.open(project(**{"post.py": GET.replace("timeout=30", "b'a'")}))
    outcome = workspace.execute(f"python3 get.py {server.url}; python3 post.py {server.url}")
    assert outcome.stdout == "hello\n" and "403" in outcome.stderr and outcome.undoable
    assert [seen.method for seen in server.seen] == ["GET"]


@pytest.mark.parametrize("value", ["'a.example'", "[1]", "['https://a.example']", "['']", "['a*']"])
def test_a_wrong_setting_is_named(value):
    with pytest.raises(UsageError, match=r"sandbox\.network` should be .* or |network lists hosts"):
        parse(f"[sandbox]\nnetwork = {value}".encode())


@pytest.mark.parametrize(
    ("command", "has_proxy"),
    [("./build.sh", True), ("npx rimraf dist", True), ("ls", False), ("curl -I a.example", False)],
)
def test_only_a_command_that_may_need_the_proxy_gets_one(project, command, has_proxy):
    workspace = Workspace.open(project())
    policy = policy_for(workspace.settings, workspace.route(command).assessment, dry_run=False)
    assert bool(policy.proxy) == has_proxy


def wheel():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as file:
        file.writestr("tiny.py", "print('imported')")
        file.writestr(
            "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n"
        )
        file.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        file.writestr("tiny-1.dist-info/RECORD", "")
    name = "tiny-1-py3-none-any.whl"
    return {"/tiny/": f'<a href="/{name}">{name}</a>'.encode(), f"/{name}": content.getvalue()}


@pytest.mark.slow
@pytest.mark.parametrize("installer", ["pip", "uv pip"])
def test_python_installs_from_an_index_that_the_text_names(project, installer):
    with http_server(wheel()) as index:
        install = f"{installer} install -q --target lib -i {index.url} tiny"
        outcome = Workspace.open(project()).execute(f"{install} && python3 lib/tiny.py")
    assert outcome.stdout == "imported\n", outcome.stderr
    assert outcome.hosts == Hosts(reached=("127.0.0.1",))


@pytest.mark.slow
@pytest.mark.parametrize("then", ["", " && node node_modules/tiny"], ids=["alone", "then-run"])
def test_npm_installs_from_the_users_registry_through_the_users_proxy(
    project, home, monkeypatch, then
):
    need_program("npm")
    manifest = {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as file:
        for name, text in (("package.json", json.dumps(manifest)), ("index.js", "")):
            (entry := tarfile.TarInfo(f"package/{name}")).size = len(text)
            file.addfile(entry, io.BytesIO(text.encode()))
    version = {**manifest, "dist": {"tarball": "http://npm.example/tiny.tgz"}}
    listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    (home / ".npmrc").write_text("registry=http://npm.example/\naudit=false\nupdate-notifier=false")
    root = project(**{"package.json": "{}"})
    files = {"/tiny": json.dumps(listing).encode(), "/tiny.tgz": archive.getvalue()}
    with http_server(files) as company:
        monkeypatch.setenv("HTTP_PROXY", company.url)
        outcome = Workspace.open(root).execute(f"npm install tiny{then}")
    assert (root / "node_modules/tiny/index.js").exists(), outcome.stderr
    assert outcome.hosts == Hosts(reached=("npm.example",))
