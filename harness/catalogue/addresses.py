"""Whether an address in a command is on this machine."""

_LOOPBACK = ("localhost", "127.0.0.1", "0.0.0.0", "[::1]", ":")


def is_loopback(address: str) -> bool:
    host = address.split("://", 1)[-1].partition("/")[0]
    return any(host == name or host.startswith(name.rstrip(":") + ":") for name in _LOOPBACK)


def is_remote(word: str) -> bool:
    """Whether this is the URL of another machine."""
    scheme, found, _ = word.partition("://")
    return bool(found) and not scheme.startswith(("file", "sqlite")) and not is_loopback(word)
