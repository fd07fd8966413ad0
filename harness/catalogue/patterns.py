"""Split a command's arguments into flags and operands, and match patterns against them.

A pattern is words with spaces between. docs/router.md lists the forms.
"""

from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

_OFF = ("false", "none", "no", "0")
_CAPTURES = ("<out>", "<gone>", "<code>", "<task>")


class Operand(NamedTuple):
    word: str
    folded: str  # in lower case
    at: int  # its place among the arguments
    doubtful: bool  # it follows a flag that is not known, so it may be that flag's value


class Arguments(NamedTuple):
    flags: dict[str, list[str]]  # each flag's values; "" where it had none
    operands: list[Operand]

    def has(self, *names: str) -> bool:
        return not self.flags.keys().isdisjoint(names)

    def values(self, *names: str) -> list[str]:
        return [value for name in names for value in self.flags.get(name, ())]

    def words(self) -> list[str]:
        """The operands, and the values of the flags."""
        return [*(operand.word for operand in self.operands), *self.values(*self.flags)]


def split(words: Sequence[str], valued: Collection[str]) -> Arguments:
    flags: dict[str, list[str]] = {}
    operands = []
    at, doubtful, ended = 0, False, False
    while at < len(words):
        word = words[at]
        at += 1
        if ended or len(word) < 2 or word[0] != "-":
            operands.append(Operand(word, word.lower(), at - 1, doubtful))
            doubtful = False
        elif word == "--":
            ended, doubtful = True, False
        else:
            *bundled, (name, value) = _flags_in(word, valued)
            following = words[at] if at < len(words) else ""
            if value is None and (name in valued or (name[1] == "-" and following == "false")):
                value, at = following, at + 1
            doubtful = value is None
            for each, own in (*bundled, (name, value)):
                flags.setdefault(each, []).append(own or "")
            if name.startswith("--no-"):
                flags.pop("--" + name[5:], None)
            elif name not in valued and value and value.lower() in _OFF:
                flags.pop(name, None)
    return Arguments(flags, operands)


def _flags_in(word: str, valued: Collection[str]) -> list[tuple[str, str | None]]:
    """`-xf` may be one flag, as in Go's programs, or two; it is taken for both."""
    name, equals, value = word.partition("=")
    flags = [(name, value if equals else None)]
    if word[1] == "-" or name in valued or len(word) == 2 or word[1:].isdecimal():
        return flags
    for at, letter in enumerate(word[1:], 2):
        if "-" + letter in valued:
            return [*flags, ("-" + letter, word[at:] or None)]
        if f"-{letter}*" in valued:  # its value, if any, is attached
            return [*flags, ("-" + letter, word[at:])]
        if not letter.isalnum():
            break
        flags.insert(0, ("-" + letter, None))
    return flags


class _Flag(NamedTuple):
    names: tuple[str, ...]
    value: str  # "" for any
    wanted: bool


class Pattern(NamedTuple):
    terms: tuple[str, ...]  # for the operands, in order
    flags: tuple[_Flag, ...]


class Match(NamedTuple):
    rank: tuple[bool, int]  # of two matches, the greater is the more exact
    used: int  # how many operands it reached over
    captured: list[tuple[str, str]]  # such as ("<out>", path)


@cache
def compiled(text: str) -> Pattern:
    terms, flags = [], []
    for word in text.split():
        if word.removeprefix("!").startswith("-") and word != "-":
            names, _, value = word.removeprefix("!").partition("=")
            flags.append(_Flag(tuple(names.split("|")), value.lower(), word[0] != "!"))
        else:
            terms.append(word.lower())
    return Pattern(tuple(terms), tuple(flags))


def match(pattern: Pattern, arguments: Arguments) -> Match | None:
    found = match_operands(pattern, arguments)
    if found is None:
        return None
    for names, value, wanted in pattern.flags:
        if not value:
            present = arguments.has(*names)
        elif value in _CAPTURES:
            found.captured.extend((value, given) for given in arguments.values(*names))
            present = bool(arguments.values(*names))
        else:
            present = any(_fits(value, given.lower()) for given in arguments.values(*names))
        if present != wanted:
            return None
    return found


def match_operands(pattern: Pattern, arguments: Arguments) -> Match | None:
    found = _match_from(pattern.terms, arguments.operands, 0)
    if found is None:
        return None
    exact, used, captured = found
    size = len(pattern.terms) - pattern.terms.count("...")
    return Match((exact, size + sum(flag.wanted for flag in pattern.flags)), used, captured)


def _match_from(
    terms: Sequence[str], operands: Sequence[Operand], at: int, after_gap: bool = False
) -> tuple[bool, int, list[tuple[str, str]]] | None:
    exact = True
    captured: list[tuple[str, str]] = []
    for index, term in enumerate(terms):
        if term == "...":
            for start in range(at, len(operands) + 1):
                if rest := _match_from(terms[index + 1 :], operands, start, after_gap=True):
                    return exact and rest[0], rest[1], captured + rest[2]
            return None
        if term == "$":
            if at < len(operands):
                return None
            continue
        if term == "<here>":  # it writes in the current folder
            captured.append(("<out>", "."))
            continue
        if term.endswith("=<out>"):  # as dd's `of=FILE`
            prefix = term.removesuffix("<out>")
            words = [operand.word for operand in operands if operand.folded.startswith(prefix)]
            captured += (("<out>", word[len(prefix) :]) for word in words)
            continue
        name = term.removesuffix("...")
        if name in _CAPTURES:
            after = sum(later != "$" for later in terms[index + 1 :])
            end = at + 1 if name == term else len(operands) - after
            if not at < end <= len(operands):
                return None
            captured += ((name, operand.word) for operand in operands[at:end])
            at = end
            continue
        while at < len(operands) and not _fits(term, operands[at].folded):
            if not operands[at].doubtful or (after_gap and not index):
                return None
            at, exact = at + 1, False
        if at == len(operands):
            return None
        at += 1
    return exact, at, captured


def _fits(term: str, word: str) -> bool:
    plain, starred = _choices(term)
    return word in plain or any(glob(choice, word) for choice in starred)


@cache
def _choices(term: str) -> tuple[frozenset[str], tuple[str, ...]]:
    choices = term.split("|")
    return frozenset(choices), tuple(choice for choice in choices if "*" in choice)


def glob(pattern: str, word: str) -> bool:
    """Only `*` is special. Unlike fnmatch, this compiles nothing."""
    if "*" not in pattern:
        return pattern == word
    first, *middle, last = pattern.split("*")
    at, end = len(first), len(word) - len(last)
    if at > end or not word.startswith(first) or not word.endswith(last):
        return False
    for piece in middle:
        at = word.find(piece, at, end)
        if at < 0:
            return False
        at += len(piece)
    return True
