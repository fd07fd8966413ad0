"""Withhold the tokens in the repository's own git settings, without changing what is applied.

git replaces that file whenever a branch is renamed or a remote added, so it cannot be mounted
over. The view gets it with a placeholder for each token, and the tokens return afterwards.
"""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from casel.sandboxes.base import Mount
from casel.sandboxes.files import is_within, look
from casel.sandboxes.runners.git_settings import TOKEN_WORDS
from casel.sandboxes.runners.secrets import without_secrets
from casel.sandboxes.system import system

_MAX_BYTES = 1 << 20


@contextmanager
def tokens_withheld(view: Sequence[Mount], config: str) -> Iterator[bool]:
    """Yields whether there were any. A view that works in place keeps them."""
    top = next((mount for mount in view if is_within(config, mount.target)), None)
    written = top and _written_folder(top)
    if not top or not written:
        yield False
        return
    rest = config.removeprefix(top.target)
    original = _content(top.source + rest)
    masked, tokens = _masked(original)
    if not tokens or os.path.realpath(top.source + rest) != os.path.realpath(top.source) + rest:
        yield False
        return
    status, place = os.stat(top.source + rest), written + rest
    if not os.path.isdir(folder := os.path.dirname(place)):
        os.makedirs(folder)
        os.chmod(folder, stat.S_IMODE(os.stat(os.path.dirname(top.source + rest)).st_mode))
    _write(place, masked, status)
    try:
        yield True
    finally:
        is_there = os.path.realpath(place) == os.path.realpath(written) + rest
        is_same = (
            is_there and _content(place) == masked and os.stat(place).st_mode == status.st_mode
        )
        if is_same and top.access == "copy" and not _is_made_anew(folder):
            os.unlink(place)  # so that it is no change of the command's
        _restore(written, tokens)


def _is_made_anew(folder: str) -> bool:
    """Then the overlay no longer shows the workspace's file in it."""
    return "user.overlay.opaque" in system.attribute_names(folder)


def _written_folder(mount: Mount) -> str | None:
    if mount.access == "copy" and mount.layer:
        return f"{mount.layer}/upper"
    if mount.access == "write" and mount.source != mount.target:
        return mount.source
    return None


def _masked(content: bytes) -> tuple[bytes, dict[bytes, bytes]]:
    tokens: dict[bytes, bytes] = {}

    def placeholder(token: re.Match[bytes]) -> bytes:
        tokens[name := b"withheld-by-casel-%03d" % len(tokens)] = token[0]
        return name

    lines = content.replace(b"\\\n", b"\0").split(b"\n")
    for number, line in enumerate(lines):
        # The file can list thousands of branches, which need no closer look.
        if any(word in line.lower() for word in TOKEN_WORDS) and without_secrets(line) != line:
            line = re.sub(rb"(?<=://)(?!git@)[^/\s]*(?=@)", placeholder, line)
            if not without_secrets(line).strip():
                line = re.sub(rb"(?<==)[^\r]*", placeholder, line, count=1)
            lines[number] = line
    tokens = {name: token.replace(b"\0", b"\\\n") for name, token in tokens.items()}
    return b"\n".join(lines).replace(b"\0", b"\\\n"), tokens


def _restore(top: str, tokens: dict[bytes, bytes]) -> None:
    """Also in copies: a command may have moved git's folder, or set up a submodule."""
    for folder, _, names in os.walk(top):
        if "config" in names:
            content = restored = _content(path := f"{folder}/config")
            for name, token in reversed(tokens.items()):  # a later one may hold an earlier one
                restored = restored.replace(name, token)
            if restored != content:
                _write(path, restored, os.stat(path))


def _content(path: str) -> bytes:
    found = look(path)
    if not found or not stat.S_ISREG(found.st_mode) or found.st_size > _MAX_BYTES:
        return b""
    if not os.access(path, os.R_OK):
        return b""
    with open(path, "rb") as file:
        return file.read()


def _write(path: str, content: bytes, like: os.stat_result) -> None:
    if os.path.exists(path):
        os.chmod(path, 0o600)
    with open(path, "wb") as file:
        file.write(content)
    os.chmod(path, stat.S_IMODE(like.st_mode))
    os.utime(path, ns=(like.st_atime_ns, like.st_mtime_ns))
