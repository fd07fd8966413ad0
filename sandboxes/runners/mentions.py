"""What a command names, in its own text and in the scripts that it runs. Used only for hints."""

import os
from collections.abc import Iterator
from functools import cached_property

from casel.sandboxes.base import Command

_INTERPRETERS = (
    *("python", "pytest", "node", "tsx", "ts-node", "deno", "bun", "ruby", "perl", "php", "sh"),
    *("bash", "zsh", "source", ".", "run", "Rscript", "lua", "java", "elixir"),
)
_IMPLIED_SCRIPTS = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile",),
    "pytest": ("conftest.py", "tests/conftest.py"),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json",)),
}
_IMPORTS = ("import ", "from ", "require", "source ", ". ", "const ")
_MAX_SCRIPTS = 12
_MAX_BYTES = 100_000  # of all scripts together
_SEPARATORS = str.maketrans(dict.fromkeys("\"'`=,:<>[]", " ") | dict.fromkeys(";|&()", "\n"))


def words_in(text: str) -> list[str]:
    return text.translate(_SEPARATORS).split()


class Mentions:
    def __init__(self, command: Command) -> None:
        self.text = command.argv[-1]
        self.cwd = command.cwd
        self._parts = [line.split() for line in self.text.translate(_SEPARATORS).splitlines()]
        self.programs = {os.path.basename(word) for part in self._parts for word in part[:3]}

    @cached_property
    def scripts(self) -> str:
        """The text of the files that it runs, and of the files beside them that they import."""
        texts: dict[str, str] = {}
        waiting, room = list(self._run_files()), _MAX_BYTES
        while waiting and len(texts) < _MAX_SCRIPTS and room > 0:
            path = os.path.normpath(waiting.pop(0))
            if path not in texts and os.path.isfile(path) and os.access(path, os.R_OK):
                with open(path, "rb") as file:
                    content = file.read(room)
                texts[path] = "" if b"\0" in content else content.decode(errors="replace")
                room -= len(texts[path])
                waiting += _imported(texts[path], path)
        return "\n".join(texts.values())

    def paths(self, text: str) -> Iterator[str]:
        """The absolute paths in a text, and those from the home folder or a parent folder."""
        if "~" in text or "HOME" in text:
            text = text.replace('$HOME"', "~").replace("${HOME}", "~").replace("$HOME", "~")
        for word in dict.fromkeys(words_in(text)):
            if word.startswith(("/", "~/", "../")) and "\0" not in word:
                yield os.path.normpath(os.path.join(self.cwd, os.path.expanduser(word)))

    def _run_files(self) -> Iterator[str]:
        folder = self.cwd
        for part in filter(None, self._parts):
            if part[0] == "cd" and part[1:]:
                folder = os.path.join(folder, part[1])
            if "/" in part[0] and not os.path.isabs(part[0]):
                yield os.path.join(folder, part[0])
            for at, word in enumerate(part[:6]):
                program = os.path.basename(word).rstrip("0123456789.") or word
                yield from (f"{folder}/{name}" for name in _IMPLIED_SCRIPTS.get(program, ()))
                if program in _INTERPRETERS and (at == 0 or word != "."):
                    script = next((w for w in part[at + 1 :] if not w.startswith("-")), "")
                    yield os.path.join(folder, script)
                    if "-m" in part:
                        yield from _python_files(folder, script)


def _imported(text: str, script: str) -> Iterator[str]:
    folder, extension = os.path.dirname(script), os.path.splitext(script)[1]
    for line in text.splitlines():
        if line.lstrip().startswith(_IMPORTS):
            words = words_in(line)
            if extension == ".py" and len(words) > 1:
                yield from _python_files(folder, words[1])
            else:
                for word in words[1:]:
                    if word.startswith(".") or word.endswith(".sh"):
                        yield from (f"{folder}/{word}", f"{folder}/{word}{extension}")


def _python_files(folder: str, module: str) -> Iterator[str]:
    path = f"{folder}/{module.strip('.').replace('.', '/')}"
    yield from (f"{path}.py", f"{path}/__init__.py", f"{path}/__main__.py")
