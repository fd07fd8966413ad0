"""What common programs print, so that a later `xargs rm` or `psql` can be judged by its input."""

import os

from casel.harness.shell.scope import FETCHED, UNKNOWN, is_known, locate
from casel.harness.shell.walk import Call
from casel.harness.text import word_set

_FILTERS = word_set("grep egrep rg sort uniq head tail sed awk cut tr jq base64 gunzip")
# Each prints a folder of the machine's own, as in `rm -rf "$(npm root -g)"`.
_MACHINE_FOLDERS = (
    *("npm root -g", "npm prefix -g", "npm config get cache", "npm config get prefix"),
    *("pnpm root -g", "pnpm store path", "yarn cache dir", "yarn global dir", "gem env home"),
    *("brew --prefix", "brew --cache", "brew --cellar", "conda info --base", "pyenv root"),
    *("pip cache dir", "pip3 cache dir", "uv cache dir", "uv tool dir", "rbenv root"),
    *("go env GOPATH", "go env GOROOT", "go env GOMODCACHE", "go env GOCACHE", "xdg-user-dir"),
)
_MAX_OUTPUT = 100_000


def output_of(program: str, call: Call, root: str) -> str:
    words, given = call.words[1:], call.input or UNKNOWN
    operands = [word for word in words if not word.startswith("-")]
    if program == "echo":
        start = next((at for at, word in enumerate(words) if word not in ("-n", "-e")), 0)
        text = " ".join(words[start:])
        return (text.replace("\\n", "\n") if "-e" in words[:start] else text) + "\n"
    if program == "printf" and words:
        return _printf(words[0].replace("\\n", "\n"), list(words[1:]))
    if program == "tee" or (program == "cat" and not operands):
        return given
    if program == "base64" and words and not operands and is_known(given):
        if words[0] in ("-d", "-D", "--decode"):
            return _decoded(given)
        return UNKNOWN
    if program == "pwd":
        return call.scope.cwd
    if program == "mktemp":
        return f"/tmp/tmp.{UNKNOWN}"
    if program == "git" and "--show-toplevel" in words:
        return root
    if " ".join([program, *words[:3]]).startswith(_MACHINE_FOLDERS):
        return f"/{UNKNOWN}"
    if program == "which" and len(operands) == 1:
        return f"/usr/bin/{operands[0]}"
    if program == "dirname" and operands and is_known(operands[0]):
        return os.path.dirname(operands[0].rstrip("/") or operands[0]) or "."
    if program in ("realpath", "readlink") and operands and is_known(operands[0]):
        return locate(operands[0], call.scope.cwd)
    if program in ("find", "ls", "du") and operands and (program != "ls" or "*" in operands[0]):
        return os.path.join(operands[0], UNKNOWN)
    if program in ("grep", "rg") and len(operands) > 1:
        return os.path.join(operands[-1], UNKNOWN)
    if program in _FILTERS and (given.startswith(FETCHED) or given.endswith("/" + UNKNOWN)):
        return given
    if program in ("cd", "set", "export", "true", ":"):
        return ""
    return UNKNOWN


def _decoded(text: str) -> str:
    import binascii

    try:
        return binascii.a2b_base64(text).decode()
    except ValueError:
        return UNKNOWN


def _printf(form: str, values: list[str]) -> str:
    slots = form.count("%s")
    if form.count("%") != slots or len(form) * len(values) > _MAX_OUTPUT:
        return UNKNOWN
    if not slots:
        return form
    values += [""] * (-len(values) % slots if values else slots)
    return "".join(form % tuple(values[at : at + slots]) for at in range(0, len(values), slots))
