"""The servers that URLs name."""

import re
from typing import NamedTuple

_URL = r"""(?i)(https?)://(?:[^/\s"']*@)?(\[[0-9a-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?"""


class Origin(NamedTuple):
    host: str
    port: int
    tls: bool

    @property
    def is_loopback(self) -> bool:
        return self.host in ("localhost", "127.0.0.1", "::1")


def origins_in(text: str) -> list[Origin]:
    """Of the HTTP URLs anywhere in the text."""
    if "://" not in text:
        return []
    found = []
    for scheme, host, port in re.findall(_URL, text):
        tls = scheme.lower() == "https"
        number = int(port or (443 if tls else 80))
        if 0 < number < 65536:
            found.append(Origin(plain_host(host), number, tls))
    return found


def plain_host(host: str) -> str:
    return host.lower().strip("[]").rstrip(".")
