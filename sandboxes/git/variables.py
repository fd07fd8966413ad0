"""The settings that the caller gave git through variables."""

import os


def settings_from_variables() -> list[tuple[str, str]]:
    """Those in GIT_CONFIG_KEY_0, GIT_CONFIG_VALUE_0 and so on."""
    count = os.environ.get("GIT_CONFIG_COUNT", "")
    if not count.isdecimal():
        return []
    return [
        (os.environ[f"GIT_CONFIG_KEY_{n}"], os.environ.get(f"GIT_CONFIG_VALUE_{n}", ""))
        for n in range(min(int(count), len(os.environ)))
        if os.environ.get(f"GIT_CONFIG_KEY_{n}")
    ]


def safe_directories() -> tuple[str, ...]:
    """As for `git -c`. CI containers say so that a checkout of another user may be used."""
    settings = settings_from_variables()
    return tuple(f"{key}={value}" for key, value in settings if key.lower() == "safe.directory")
