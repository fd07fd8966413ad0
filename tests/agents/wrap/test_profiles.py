import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from casel.agents.wrap import profiles
from casel.harness.settings import Settings
from casel.harness.settings.load import parse
from casel.sandboxes.errors import UsageError
from support import casel


@pytest.fixture(autouse=True)
def without_servers(monkeypatch):
    for profile in profiles.known(Settings()).values():
        for variable in profile.urls:
            monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize("name", profiles.known(Settings()))
def test_each_built_in_profile_opens_a_host_and_a_key(name):
    policy = profiles.policy_for(Settings(), name)
    assert policy.proxy.hosts
    assert policy.env
    assert not policy.network


def test_a_projects_profile_adds_to_the_built_in_one():
    text = b'[profile.aider]\ninclude = ["own"]\n[profile.own]\ninclude = ["aider"]\nports = [9]'
    policy = profiles.policy_for(parse(text), profiles.name_for(parse(text), "/opt/bin/aider"))
    assert (policy.ports, policy.writable) == ((9,), ("~/.aider",))
    assert profiles.name_for(parse(text), "bash") == ""


def test_network_false_leaves_only_the_models_host():
    proxy = profiles.policy_for(parse(b"[sandbox]\nnetwork = false"), "openai").proxy
    assert (proxy.hosts, proxy.package_tools) == (("api.openai.com",), ())


@pytest.mark.parametrize(
    ("url", "host", "ports"),
    [
        ("https://me:key@llm.example.com/v1", "llm.example.com:443", ()),
        ("http://[fd00::1]:8000", "[fd00::1]:8000", ()),
        ("http://localhost:11434/v1", "api.openai.com", (11434,)),
    ],
)
def test_the_server_that_a_variable_names_is_opened(monkeypatch, url, host, ports):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    policy = profiles.policy_for(Settings(), "openai")
    assert (policy.proxy.hosts[-1], policy.ports) == (host, ports)


def test_mistakes_are_named(monkeypatch):
    with pytest.raises(UsageError, match="no profile is named 'adier'; there are aider"):
        profiles.policy_for(Settings(), "adier")
    with pytest.raises(UsageError, match="network lists hosts"):
        parse(b'[profile.own]\nnetwork = ["https://example.com"]')
    monkeypatch.setenv("OPENAI_BASE_URL", "localhost:x")
    with pytest.raises(UsageError, match="OPENAI_BASE_URL"):
        profiles.policy_for(Settings(), "openai")


class Model(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(418, "model-answered")


@pytest.mark.slow
def test_an_agent_gets_its_server_key_and_folder_and_no_other(project, home, monkeypatch):
    for name in (".aider", ".codex"):
        (home / name).mkdir()
        (home / name / "login").write_text(f"login-of{name}\n")
    script = "curl -s $OPENAI_API_BASE; env; cat ~/.*/login; echo saved > ~/.aider/new"
    with HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("OPENAI_API_BASE", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("OPENAI_API_KEY", "key-of-the-model")
        monkeypatch.setenv("DEPLOY_TOKEN", "key-of-another")
        shown = casel(project, "wrap", "--profile", "aider", "--", "bash", "-c", script).stdout
        server.shutdown()
    assert all(text in shown for text in ("model-answered", "key-of-the-model", "login-of.aider"))
    assert "key-of-another" not in shown
    assert "login-of.codex" not in shown
    assert (home / ".aider/new").exists()
