"""Which API to speak, where, and with which key."""

import os
from urllib.parse import SplitResult, parse_qsl, urlsplit

from casel.agents.models.api import Api, Endpoint
from casel.sandboxes.errors import UsageError

APIS = ("chat", "responses", "anthropic")
_VENDORS = {"OPENAI": "https://api.openai.com/v1", "ANTHROPIC": "https://api.anthropic.com"}


def find(api: str, base_url: str, model: str) -> Endpoint:
    """`api` and `base_url` are the user's flags, and may be empty."""
    if api and api not in APIS:
        raise UsageError(f"the API {api!r:.40} is not one of {', '.join(APIS)}")
    api = api or _default_api(base_url, model)
    vendor = "ANTHROPIC" if api == "anthropic" else "OPENAI"
    url = _split(base_url or os.environ.get(f"{vendor}_BASE_URL") or _VENDORS[vendor])
    key_name = f"{vendor}_API_KEY"
    key, is_vendor = os.environ.get(key_name, "").strip(), _is_at(url, vendor)
    if is_vendor and not key:
        raise UsageError(f"{key_name} is not set: set it, or name a local server with --base-url")
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{key_name} holds characters that no key has")
    # The SDKs add a path to the URL, which would land after a query such as Azure's.
    plain = url._replace(query="", fragment="").geturl().rstrip("/")
    return Endpoint(api, plain, dict(parse_qsl(url.query)), key, key_name, is_vendor)


def _default_api(base_url: str, model: str) -> str:
    base_url = base_url or os.environ.get("OPENAI_BASE_URL", "")
    if not base_url and model.startswith("claude-"):
        return "anthropic"
    url = _split(base_url or _VENDORS["OPENAI"])
    if _is_at(url, "ANTHROPIC"):
        return "anthropic"
    # OpenAI's current models refuse to reason and call tools over Chat Completions.
    return "responses" if _is_at(url, "OPENAI") else "chat"


def _is_at(url: SplitResult, vendor: str) -> bool:
    return url.hostname == urlsplit(_VENDORS[vendor]).hostname


def _split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise UsageError(f"the base URL {url!r} must look like http://localhost:8080/v1")


def connect(endpoint: Endpoint) -> Api:
    """Each SDK takes most of a second to import, so only the one that is used is."""
    if endpoint.api == "anthropic":
        from casel.agents.models.anthropic import Messages

        return Messages(endpoint)
    if endpoint.api == "responses":
        from casel.agents.models.responses import Responses

        return Responses(endpoint)
    from casel.agents.models.chat import Chat

    return Chat(endpoint)
