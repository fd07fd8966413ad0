"""Tell whether a command is of a kind in kinds.toml. Whatever a kind does not list rules it out."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

from casel.harness.catalogue.load import kind_tables
from casel.harness.catalogue.patterns import glob
from casel.harness.shell.scope import UNKNOWN

_NAME = rf"(?!\.\.?(?:/|$))[\w.{UNKNOWN}-]+"
_REVISION = rf"[\w@{UNKNOWN}][\w@./~^#+={UNKNOWN}-]*"
_TERMS = {
    "<number>": rf"[0-9{UNKNOWN}]+",
    "<remote>": rf"[\w{UNKNOWN}][\w.{UNKNOWN}-]*",
    "<refspec>": rf"{_REVISION}(?::{_REVISION})?",
    "<repository>": rf"(?P<repository>(?:{_NAME}|\{{owner\}}|:owner)/(?:{_NAME}|\{{repo\}}|:repo)"
    rf"|{UNKNOWN})",
    "<item>": rf"https://(?P<repository>{_NAME}/{_NAME}/{_NAME})/(?:pull|issues)/[0-9]+/?"
    rf"|#?{_REVISION}",
}
_GRAPHQL_TOKEN = r'"""(?:\\"""|.)*?"""|"(?:\\.|[^"\\\n\r])*"|#[^\n\r]*|\w+|[^\s,]'


class Kind(NamedTuple):
    """docs/rules.md describes the keys."""

    name: str  # starts with the program
    allows: str
    operands: Sequence[str]
    target: Literal["remote", "repository", "server"] = "repository"
    starter: bool = False
    needs: str = ""
    switches: str = ""
    options: Mapping[str, str] = {}
    never: Mapping[str, str] = {}
    files: str = ""
    fields: str = ""
    mutations: str = ""
    examples: Sequence[str] = ()
    others: Sequence[str] = ()

    @property
    def program(self) -> str:
        return self.name.partition(" ")[0]


class Flag(NamedTuple):
    name: str
    value: str | None


class Use(NamedTuple):
    """A command of a kind."""

    kind: Kind
    flags: Sequence[Flag]
    operands: Sequence[str]
    repository: str = ""  # that an operand names

    def values(self, *names: str) -> list[str]:
        return [value or "" for name, value in self.flags if name in names]

    def file_of(self, flag: Flag) -> str | None:
        """The file whose content this flag sends; `-` is standard input."""
        if flag.name in self.kind.files.split():
            return flag.value
        _, _, text = (flag.value or "").partition("=")
        if flag.name in self.kind.fields.split() and text.startswith("@"):
            return text[1:]
        return None

    def files(self) -> list[str]:
        return [file for flag in self.flags if (file := self.file_of(flag)) is not None]


@cache
def kinds() -> tuple[Kind, ...]:
    return tuple(Kind(**table) for table in kind_tables())


def use_of(words: Sequence[str]) -> Use | None:
    """An unknown part of a word is taken to fit: the call is read again when it is made."""
    for kind in kinds():
        if kind.program == words[0] and (use := _as_kind(kind, words[1:])):
            return use
    return None


def _as_kind(kind: Kind, words: Sequence[str]) -> Use | None:
    if not any(pattern.partition(" ")[0] in words for pattern in kind.operands):
        return None
    use = _split(kind, words)
    if not use or (kind.needs and not use.values(*kind.needs.split())):
        return None
    for names, pattern in kind.never.items():
        if any(re.search(pattern, value) for value in use.values(*names.split())):
            return None
    if kind.mutations and not _has_only_mutations(use):
        return None
    for pattern in kind.operands:
        if (repository := _match_operands(pattern.split(), use.operands)) is not None:
            return use._replace(repository=repository)
    return None


def _split(kind: Kind, words: Sequence[str]) -> Use | None:
    """As git and Go's pflag read them, but without abbreviations."""
    switches = kind.switches.split()
    valued = {name: allowed for names, allowed in kind.options.items() for name in names.split()}
    valued |= dict.fromkeys(kind.files.split(), "*")
    flags, operands = [], []
    waiting = list(reversed(words))
    while waiting:
        word = waiting.pop()
        if not word.startswith("-"):
            operands.append(word)
            continue
        value: str | None
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            value = value if equals else None
        else:
            name, value = word[:2], word[2:].removeprefix("=") if word[2:] else None
            if name in switches and word[2:3].isalpha():
                waiting.append(f"-{value}")
                value = None
        if name in valued:
            if value is None and not waiting:
                return None
            value = waiting.pop() if value is None else value
            if not any(glob(choice, value.lower()) for choice in valued[name].split("|")):
                return None
        elif f"{name}=" not in switches and (name not in switches or value is not None):
            return None
        flags.append(Flag(name, value))
    return Use(kind, flags, operands)


def _match_operands(terms: list[str], operands: Sequence[str]) -> str | None:
    """The repository that they name, if any. None if they do not match."""
    if terms[-1].endswith("..."):
        terms = terms[:-1] + [terms[-1].removesuffix("...")] * (len(operands) - len(terms) + 1)
    if len(terms) != len(operands):
        return None
    repository = ""
    for term, operand in zip(terms, operands, strict=True):
        if "<" not in term:
            if operand not in term.split("|"):
                return None
            continue
        parts = (f"(?:{_TERMS.get(part, part)})" for part in term.split("/"))
        found = re.fullmatch("/?" * ("/" in term) + "/".join(parts), operand)
        if not found:
            return None
        repository = found.groupdict().get("repository") or repository
    return repository


def _has_only_mutations(use: Use) -> bool:
    """Whether its query is one GraphQL mutation that selects only the kind's own fields."""
    queries = [value[6:] for _, value in use.flags if value and value.startswith("query=")]
    if len(queries) != 1:
        return False
    tokens = [token for token in re.findall(_GRAPHQL_TOKEN, queries[0], re.S) if token[0] != "#"]
    if tokens[:1] != ["mutation"] or '"' in tokens:
        return False
    braces = parentheses = 0
    selected: list[str] = []
    for at, token in enumerate(tokens):
        if token in ("(", ")"):
            parentheses += 1 if token == "(" else -1
        elif parentheses:
            continue
        elif token in ("{", "}"):
            braces += 1 if token == "{" else -1
            if not braces:
                return at == len(tokens) - 1 and set(selected) <= set(use.kind.mutations.split())
        elif braces == 1 and token == ":" and selected:
            selected.pop()  # it was an alias
        elif braces == 1:
            selected.append(token)
    return False
