"""Keep from commands the locale that Python chose for itself."""

import os


def restore() -> None:
    """In the C locale, Python sets LC_CTYPE as it starts, which changes what sed or grep match.

    Call it only as a process starts. Without /proc, the variable stays.
    """
    try:
        with open("/proc/self/environ", "rb") as file:
            pairs = (entry.partition(b"=") for entry in file.read().split(b"\0"))
    except OSError:
        return
    given = next((value for name, _, value in pairs if name == b"LC_CTYPE"), None)
    if given is None:
        os.environb.pop(b"LC_CTYPE", None)
    else:
        os.environb[b"LC_CTYPE"] = given
