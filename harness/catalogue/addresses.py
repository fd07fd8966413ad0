"""The network addresses in a command's words."""

from collections.abc import Iterable

from casel.harness.shell.scope import is_known

_LOOPBACK = ("localhost", "127.0.0.1", "0.0.0.0", "[::1]", ":")


def is_loopback(address: str) -> bool:
    host = address.split("://", 1)[-1].partition("/")[0]
    return any(host == name or host.startswith(name.rstrip(":") + ":") for name in _LOOPBACK)


def is_remote(word: str) -> bool:
    """Whether this is the URL of another machine."""
    scheme, found, _ = word.partition("://")
    return bool(found) and not scheme.startswith(("file", "sqlite")) and not is_loopback(word)


def port_of(address: str) -> int | None:
    """None where only running would tell."""
    authority = address.split("://", 1)[-1].partition("/")[0].partition("?")[0]
    _, has_port, port = authority.rpartition("]")[2].partition(":")
    if not has_port:
        if address.startswith("https://"):
            return 443
        return 80
    if port.isdecimal() and len(port) <= 5:
        return int(port)
    return None


def urls_in(words: Iterable[str]) -> list[str]:
    """The scheme, host and port of each HTTP URL, also in `git+https://…` or `name @ https://…`."""
    found: list[str] = []
    for piece in (piece for word in words if "://" in word for piece in word.split()):
        head, _, rest = piece.partition("://")
        authority = rest.partition("/")[0].rpartition("@")[2]
        if authority and is_known(authority):
            schemes = (scheme for scheme in ("http", "https") if head.endswith(scheme))
            found += (f"{scheme}://{authority}" for scheme in schemes)
    return found
