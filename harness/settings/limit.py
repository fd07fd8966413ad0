"""The limit on the size of a TOML file that casel reads."""

from casel.sandboxes.errors import UsageError

MAX_BYTES = 1_000_000


def read_limited(path: str) -> bytes:
    """One byte more than the limit at most, so that `read_toml` can refuse it quickly."""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
