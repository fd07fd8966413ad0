"""One-liners in Python, JavaScript, Ruby or Perl: the calls in them that plainly reach outside.

This finds literal arguments only. Whatever it misses still runs in a trial, behind its walls.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from casel.harness.router.scope import FETCHED
from casel.harness.router.shell import Call

if TYPE_CHECKING:
    from casel.harness.router.survey import Survey

_SHELLS = ("system", "popen", "execSync", "subprocess.run", "subprocess.call", "check_call")
_REMOVERS = ("rmtree", "os.remove", "unlink", "rmSync", "unlinkSync", "rmdirSync", "rm_rf")
_RENAMERS = ("os.rename", "os.replace", "renameSync")
_METHODS = ("post", "put", "patch", "delete")
_SENDERS = tuple(f"{name}.{verb}" for name in ("requests", "httpx", "axios") for verb in _METHODS)
_HOMES = ("expanduser", "Path.home", "homedir", "Dir.home", "expand_path")
_ALL = _SHELLS + _REMOVERS + _RENAMERS + _SENDERS + ("fetch", "Request")
_MAX_LINES = 12  # a longer program is mostly definitions, tests and mocks


def read(survey: "Survey", code: str, call: Call) -> None:
    if code.startswith(FETCHED):
        survey.add("change", call, "runs code straight from the network")
    if code.count("\n") > _MAX_LINES or not any(name in code for name in _ALL):
        return
    for name, bare, texts in _calls(code):
        if name.endswith(_RENAMERS):
            survey.renames_folders = True
        elif not texts:
            continue
        elif name.endswith(_SHELLS):
            survey.script(" ".join(texts), call, call.scope.child())
        elif name.endswith(_REMOVERS) and any(home in bare for home in _HOMES):
            survey.touch(f"{survey.places.home}/{texts[0].lstrip('~/')}", call, removes=True)
        elif name.endswith(_REMOVERS) and not bare.partition("\0")[0].strip():
            survey.touch(texts[0], call, removes=True)
        elif texts[0].startswith("https://") and _sends(name, texts):
            survey.add("change", call, "sends data to a server")


def _sends(name: str, texts: list[str]) -> bool:
    return name.endswith(_SENDERS) or any(text.lower() in _METHODS for text in texts)


def _calls(code: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each call's name, its arguments with NUL for each string, and those strings."""
    bare, texts = _without_strings(code.replace("\0", ""))
    at = seen = 0
    while (opening := bare.find("(", at)) >= 0:
        name = bare[at:opening]
        seen += name.count("\0")
        at = opening + 1
        if name.endswith(_ALL):
            end, depth = at, 1
            while end < min(len(bare), at + 200) and depth:
                depth += (bare[end] == "(") - (bare[end] == ")")
                end += 1
            yield name, bare[at:end], texts[seen : seen + bare.count("\0", at, end)]


def _without_strings(code: str) -> tuple[str, list[str]]:
    kept, texts = [], []
    letters = iter(code)
    for letter in letters:
        if letter not in "'\"`":
            kept.append(letter)
            continue
        text = []
        while (inner := next(letters, letter)) != letter:
            text.append(next(letters, "") if inner == "\\" else inner)
        kept.append("\0")
        texts.append("".join(text))
    return "".join(kept), texts
