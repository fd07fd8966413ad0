"""Find the Makefiles, package scripts and shell scripts that a command leads to."""

import fnmatch
import json
import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Parser

from casel.gates.contents import Contents

_TASK_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "gmake": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
    "rake": ("Rakefile",),
    "invoke": ("tasks.py",),
}
_SCRIPT_RUNNERS = (
    *("npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p", "--run"),
    *("turbo", "lerna", "nx"),
)
# With one of these words, a command runs the scripts of other packages of the workspace.
_IN_WORKSPACES = re.compile(
    r"(--)?workspaces?(=.*)?|--?ws|-[wrF]|--recursive|--filter.*|turbo|lerna|nx"
)
_SHELLS = ("sh", "bash", "zsh", "dash", "source", ".")
_INTERPRETER = re.compile(r"python[\d.]*|node|tsx|ts-node|deno|ruby|perl|php")
# A program with another name is the product, which the check is there to try.
_TOOLING = re.compile(
    r"(^|[/_.-])(scripts?|tools?|ci|hack|run\w*|\w*tests?|check\w*|lint|verify|build|mvnw|gradlew)"
    r"([/_.-]|$)"
)
_FOLDER_FLAGS = ("cd", "pushd", "-C", "--directory", "--prefix", "--dir", "--cwd")


class Invoked:
    """What one command runs, going by the files of one tree."""

    def __init__(self, command: str, contents: Contents) -> None:
        self.files: set[str] = set()
        self.scripts: set[str] = set()  # patterns of names in package.json
        self.commands: list[list[str]] = []
        self._contents = contents
        self._folders = {""}
        self._seen = {command}
        self._waiting = [command]
        while self._waiting:
            for words in _commands(self._waiting.pop()):
                self._follow(words)

    @property
    def report(self) -> str:
        """The kind of test report that the command prints."""
        for words in self.commands:
            if "go" in words and "test" in words and {"-json", "--json"} & set(words):
                return "go"
            if "cargo" in words and "test" in words and "--no-run" not in words:
                return "cargo"
        return ""

    @property
    def node_runners(self) -> set[str]:
        """The test runners that it starts, of those that `report = "node"` reads."""
        found = set()
        for words in self.commands:
            names = {os.path.basename(word).removesuffix(".js").lstrip("_") for word in words}
            found |= names & {"mocha", "jest", "vitest"}
            if "--test" in words and names & {"node", "tsx"}:
                found.add("node")
        return found

    def _later(self, text: str) -> None:
        if text not in self._seen:
            self._seen.add(text)
            self._waiting.append(text)

    def _paths_of(self, name: str) -> set[str]:
        return {os.path.normpath(os.path.join(folder, name)) for folder in self._folders}

    def _follow(self, words: list[str]) -> None:
        self.commands.append(words)
        for flag, value in pairwise(words):
            if flag in _FOLDER_FLAGS:
                self._folders |= self._paths_of(value) & self._contents.folders
        for at, word in enumerate(words):
            tool, rest = os.path.basename(word), words[at + 1 :]
            operand = next((word for word in rest if not word.startswith("-")), "")
            if tool in _TASK_FILES:
                self._tasks(_TASK_FILES[tool], rest)
            elif tool in _SCRIPT_RUNNERS:
                if any(map(_IN_WORKSPACES.fullmatch, [tool, *rest])):
                    self._folders |= package_folders(self._contents)
                self._package_scripts(rest)
            elif tool in _SHELLS and any(re.fullmatch(r"-\w*c", flag) for flag in rest):
                self._later(rest[-1])
            elif tool in _SHELLS and (at == 0 or tool != "."):
                self._program(operand, is_shell=True)
            elif _INTERPRETER.fullmatch(tool) and "-m" not in rest:
                self._program(operand, is_shell=False)
            elif at == 0 or (word.startswith("./") and words[at - 1] in ("run", "exec", "time")):
                self._program(word, is_shell=word.endswith(".sh"))

    def _program(self, name: str, is_shell: bool) -> None:
        for path in self._paths_of(name) & self._contents.entries.keys():
            if is_shell or _TOOLING.search(path):
                self.files.add(path)
                text = self._contents.text(path)
                if is_shell or re.match(r"#!.*sh\b", text):
                    self._later(text)

    def _tasks(self, names: Sequence[str], words: Sequence[str]) -> None:
        named = [b for a, b in pairwise(words) if a in ("-f", "--file")]
        waiting = [path for name in named or names for path in self._paths_of(name)]
        texts: dict[str, str] = {}
        while waiting:
            if (path := waiting.pop()) not in texts:
                texts[path] = self._contents.text(path)
                for line in re.findall(r"(?m)^[-s]?include +(.*)", texts[path]):
                    for included in (
                        included for name in line.split() for included in self._paths_of(name)
                    ):
                        waiting += [included, *fnmatch.filter(self._contents.entries, included)]
        self.files.update(texts)
        for recipe in _recipes("\n".join(texts.values()), words):
            self._later(recipe)

    def _package_scripts(self, words: Sequence[str]) -> None:
        names = {"test" if word in ("t", "tst") else word for word in words}
        if not words or names & {"ci", "i", "install"}:
            names |= {"install", "prepare"}
        self.scripts |= {when + name for name in names for when in ("pre", "", "post")}
        for path in self._paths_of("package.json"):
            for script in self.scripts_in(self._contents, path).values():
                self._later(script)

    def scripts_in(self, contents: Contents, path: str) -> dict[str, str]:
        scripts = package(contents, path).get("scripts")
        return {
            name: str(text)
            for name, text in (scripts.items() if isinstance(scripts, dict) else ())
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in self.scripts)
        }


def package(contents: Contents, path: str) -> dict[str, object]:
    try:
        document = json.loads(contents.text(path))
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def package_folders(contents: Contents) -> set[str]:
    folders = (os.path.split(path) for path in contents.entries if "node_modules/" not in path)
    return {folder for folder, name in folders if name == "package.json"}


def _recipes(text: str, words: Sequence[str]) -> Iterator[str]:
    """The recipes of the targets that `words` name, or else of the first one."""
    rules: dict[str, list[tuple[str, str]]] = {}
    rule = r"(?m)^([^\s#=:][^#=:\n]*):(?!=)(.*)\n?((?:[ \t].*\n?|#.*\n|\n)*)"
    for targets, needs, recipe in re.findall(rule, text.replace("\\\n", " ")):
        for target in targets.split():
            rules.setdefault(target, []).append((needs, recipe))
    waiting = [word for word in words if word in rules] or [t for t in rules if t[0] != "."][:1]
    variables = {"MAKE": "make", **dict(re.findall(r"(?m)^(\w+) *[:?]?= *(.*)", text))}
    while waiting:
        for needs, recipe in rules.pop(waiting.pop(), []):
            waiting += needs.split()
            expanded = re.sub(r"\$[({](\w+)[)}]", lambda m: variables.get(m[1], ""), recipe)
            yield re.sub(r"(?m)^\s*[@+-]*", "", expanded)


def _commands(text: str) -> Iterator[list[str]]:
    parser = Parser(Language(tree_sitter_bash.language()))
    waiting = [parser.parse(text.encode(errors="replace")).root_node]
    while waiting:
        node = waiting.pop()
        waiting += reversed(node.children)
        if node.type == "command":
            parts = (part for part in node.children if part.type != "variable_assignment")
            yield [(part.text or b"").decode(errors="replace").strip("'\"") for part in parts]
