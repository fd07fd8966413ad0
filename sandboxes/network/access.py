"""Which hosts a command may reach through the proxy, and for what."""

import ipaddress
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from casel.sandboxes.hosts import ProxyPolicy
from casel.sandboxes.network.origins import Origin, origins_in

Zone = Literal["public", "private", "loopback", "link-local"]

_PUBLIC: tuple[Zone, ...] = ("public",)
_ANYWHERE: tuple[Zone, ...] = ("public", "private", "loopback", "link-local")
_PRIVATE_NETWORKS = [
    ipaddress.ip_network(network)
    for network in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
]


class Grant(NamedTuple):
    zones: tuple[Zone, ...]  # in which the host's address may lie
    downloads_only: bool  # it is a package host: plain HTTP is limited to GET and HEAD
    tls: bool = True  # False for a port that speaks plain HTTP, so that a tunnel to it is read too


def grants(
    policy: ProxyPolicy, configured: Callable[[], Sequence[Origin]], host: str, port: int
) -> Iterable[Grant]:
    """Each reason to allow the host. `configured` is slow, so it is asked last."""
    if policy.only_records:
        yield Grant(_ANYWHERE, downloads_only=False)
    for pattern in policy.hosts:
        name = _name_for_port(pattern.lower(), port)
        if name == host:
            yield Grant(_ANYWHERE, downloads_only=False)
        elif name == "*":
            yield Grant(_PUBLIC, downloads_only=False)
        elif name.startswith("*.") and host.endswith(name[1:]):
            yield Grant(("public", "private"), downloads_only=False)
    if port in (80, 443) and any(host in tool.hosts for tool in policy.package_tools):
        yield Grant(_PUBLIC, downloads_only=True, tls=port == 443)
    named = origins_in(" ".join(policy.package_urls))
    yield from _of_origins(named, host, port, ("public", "private", "loopback"))
    yield from _of_origins(configured(), host, port, _ANYWHERE)


def _name_for_port(pattern: str, port: int) -> str:
    return pattern.removesuffix(f":{port}").strip("[]").rstrip(".")


def _of_origins(
    origins: Sequence[Origin], host: str, port: int, zones: tuple[Zone, ...]
) -> Iterable[Grant]:
    for origin in origins:
        if origin.host == host and origin.port == port:
            yield Grant(zones, downloads_only=True, tls=origin.tls)
        elif origin.host == host and (origin.port, port) == (80, 443):  # a redirect to HTTPS
            yield Grant(zones, downloads_only=True)


def zone_of(address: str) -> Zone:
    """Raises ValueError for a name."""
    found = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(found, ipaddress.IPv6Address):
        found = found.ipv4_mapped or found
    if found.is_loopback or found.is_unspecified:
        return "loopback"
    if found.is_link_local or found.is_multicast:
        return "link-local"
    if any(found in network for network in _PRIVATE_NETWORKS):
        return "private"
    return "public"
