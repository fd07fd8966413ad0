"""The user's own proxy, from HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY."""

import base64
import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from casel.sandboxes.network.origins import Origin, plain_host


class UnusableProxyError(Exception):
    """The message names the variable, and never its value, which may hold a password."""


class Upstream(NamedTuple):
    host: str
    port: int
    headers: list[tuple[bytes, bytes]]  # its login, if it has one


def upstream_for(origin: Origin, env: Mapping[str, str]) -> Upstream | None:
    names = ("https_proxy" if origin.tls else "http_proxy", "all_proxy")
    name = next((form for name in names for form in (name, name.upper()) if env.get(form)), None)
    exceptions = env.get("no_proxy") or env.get("NO_PROXY") or ""
    if not name or origin.is_loopback or _is_excepted(origin, exceptions):
        return None
    try:
        url = urlsplit(env[name] if "://" in env[name] else f"http://{env[name]}")
        port = url.port or 80
    except ValueError:
        raise UnusableProxyError(f"{name} is not a URL") from None
    if url.scheme != "http" or not url.hostname:
        raise UnusableProxyError(f"casel can follow {name} only to an http:// proxy")
    if url.username is None:
        return Upstream(url.hostname, port, [])
    login = basic_login(unquote(url.username), unquote(url.password or ""))
    return Upstream(url.hostname, port, [(b"Proxy-Authorization", login)])


def basic_login(user: str, password: str) -> bytes:
    return b"Basic " + base64.b64encode(f"{user}:{password}".encode())


def _is_excepted(origin: Origin, exceptions: str) -> bool:
    for entry in exceptions.replace(",", " ").split():
        name = plain_host(entry.removesuffix(f":{origin.port}")).lstrip("*.")
        if entry == "*" or f".{origin.host}".endswith(f".{name}"):
            return True
        with suppress(ValueError):
            if ipaddress.ip_address(origin.host) in ipaddress.ip_network(name, strict=False):
                return True
    return False
