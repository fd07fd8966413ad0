"""The image that a project's dev container names."""

import glob
import json
import os
import re

from casel.sandboxes.errors import UsageError

_PLACES = (".devcontainer/devcontainer.json", ".devcontainer.json")
_MAX_BYTES = 1 << 20
_REMEDY = "pass --image, or set `image` under [sandbox]"
_STRING = r'("(?:[^"\\\n]|\\.)*"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")
_VARIABLE = re.compile(r"\$\{(?:localEnv|env):([^:}]+)(?::([^}]*))?\}")


def image_of(root: str) -> str:
    name = _find(root)
    settings = _read(root, name)
    image = settings.get("image")
    if "dockerComposeFile" in settings:
        raise UsageError(
            f"{name} uses Compose, and casel starts no services: to use the image of its "
            f"{settings.get('service', 'main')!r} service, {_REMEDY}"
        )
    if "dockerFile" in settings or (not image and "build" in settings):
        raise UsageError(
            f"{name} builds its image, and casel builds none: run "
            f"`devcontainer build --workspace-folder . --image-name NAME`, then {_REMEDY}"
        )
    if isinstance(image, str):
        image = _VARIABLE.sub(lambda found: os.environ.get(found[1]) or found[2] or "", image)
    if not isinstance(image, str) or not re.fullmatch(r"\w[\w.:/@-]*", image, re.ASCII):
        raise UsageError(f"{name} has no `image` that is the name of one: {_REMEDY}")
    return image


def _find(root: str) -> str:
    for name in _PLACES:
        if os.path.isfile(os.path.join(root, name)):
            return name
    names = sorted(glob.glob(".devcontainer/*/devcontainer.json", root_dir=root))
    if len(names) > 1:
        raise UsageError(f"there are {len(names)} dev containers to take an image from: {_REMEDY}")
    if not names:
        raise UsageError(f"the docker backend needs an image: {_REMEDY} or in {_PLACES[0]}")
    return names[0]


def _read(root: str, name: str) -> dict[str, object]:
    """JSON, with comments and with commas after last items."""
    try:
        with open(os.path.join(root, name), "rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise ValueError("it is larger than 1 MB")
        text = content.decode(json.detect_encoding(content))
        for pattern in (_COMMENT, _LAST_COMMA):
            # Lines are kept, so that an error names the right one.
            text = pattern.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
        settings = json.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{name} cannot be read ({error}): mend it, {_REMEDY}") from None
    if not isinstance(settings, dict):
        raise UsageError(f"{name} is not a JSON object: mend it, {_REMEDY}")
    return settings
