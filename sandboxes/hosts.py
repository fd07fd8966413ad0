"""The hosts that a command may reach through the proxy, and those that it tried."""

from collections.abc import Sequence
from typing import NamedTuple


class PackageTool(NamedTuple):
    """Where a package manager downloads from, and where the user can change that."""

    name: str
    hosts: Sequence[str] = ()  # its defaults
    variables: Sequence[str] = ()  # in upper case; one `*` may stand for any text
    files: Sequence[str] = ()  # each starts with `/`, `~` or `$VARIABLE`
    ask: Sequence[str] = ()  # a command that prints its settings


class ProxyPolicy(NamedTuple):
    """The hosts that one command may reach through the proxy."""

    hosts: tuple[str, ...] = ()  # that the settings list, for any request
    package_tools: Sequence[PackageTool] = ()  # whose hosts it may download from
    package_urls: tuple[str, ...] = ()  # and those that its text gives to an installer
    only_records: bool = False  # it has the host's network too, so nothing is blocked


class Hosts(NamedTuple):
    """Those that a command tried through the proxy."""

    reached: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()
