import pytest

from casel.agents.models import endpoint
from casel.sandboxes.errors import UsageError


@pytest.mark.parametrize(
    ("flags", "api", "key"),
    [
        (("", "", "gpt"), "responses", "open"),
        (("chat", "", "gpt"), "chat", "open"),
        (("", "", "claude-x"), "anthropic", "anthro"),
        (("", "https://api.anthropic.com/v1", "x"), "anthropic", "anthro"),
        (("", "http://localhost:1/v1", "claude-x"), "chat", "open"),
    ],
)
def test_the_api_follows_from_the_server_and_gets_only_its_own_key(monkeypatch, flags, api, key):
    monkeypatch.setenv("OPENAI_API_KEY", "open")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthro")
    found = endpoint.find(*flags)
    assert (found.api, found.key) == (api, key)


@pytest.mark.parametrize(
    ("api", "url", "words"),
    [
        ("", "", "OPENAI_API_KEY"),
        ("anthropic", "", "ANTHROPIC_API_KEY"),
        ("gemini", "", "not one of"),
        ("", "localhost:1", "URL"),
        ("chat", "http://a:b/", "URL"),
    ],
)
def test_a_missing_key_or_a_bad_address_is_named_before_any_call(api, url, words):
    with pytest.raises(UsageError, match=words):
        endpoint.find(api, url, "m")
