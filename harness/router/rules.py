"""The user's [[rule]] tables. A rule that forbids is read widely, and one that allows narrowly."""

from collections.abc import Iterator, Sequence
from functools import cache

from casel.harness.analysis.result import Analysis
from casel.harness.catalogue.load import spellings
from casel.harness.catalogue.patterns import Arguments, glob, split
from casel.harness.catalogue.usage import EXTERNAL, arguments_of
from casel.harness.settings.router import Rule, Tool
from casel.harness.shell.walk import Call
from casel.harness.text import word_set

_PLAIN_READERS = word_set("cd echo true : sleep pwd ls test git head tail grep wc sort cat")


@cache
def _words(match: str) -> list[str]:
    if "'" not in match and '"' not in match and "\\" not in match:
        return match.split()
    import shlex

    return shlex.split(match)


def matching(rules: Sequence[Rule], analysis: Analysis) -> Iterator[Rule]:
    """The rules that match any command in the script, however it is wrapped."""
    for rule in rules:
        if any(_matches(_words(rule.match), call, tool) for call, tool in analysis.calls):
            yield rule


def _matches(pattern: Sequence[str], call: Call, tool: Tool | None) -> bool:
    if not any(glob(spellings(pattern[0])[0], name) for name in spellings(call.words[0])):
        return False
    wanted, given = (
        arguments_of(tool, words[1:]) if tool else split(words[1:], ())
        for words in (pattern, call.words)
    )
    return _has_flags(wanted, given) and _has_operands(wanted, given, tool)


def _has_flags(wanted: Arguments, given: Arguments) -> bool:
    for name, values in wanted.flags.items():
        if name[1] != "-" and len(name) > 2 and f"-{name[1]}" in wanted.flags:
            continue  # a bundle, whose letters are looked for one by one
        found = [value for flag in given.flags if glob(name, flag) for value in given.flags[flag]]
        if not all(any(glob(value or "*", one) for one in found) for value in values):
            return False
    return True


def _has_operands(wanted: Arguments, given: Arguments, tool: Tool | None) -> bool:
    """In order, with others between; but `git push` does not match `git stash push`."""
    anchored = tool is not None and tool.default not in ("read", "write")
    operands = iter(given.operands)
    for index, term in enumerate(wanted.operands):
        for operand in operands:
            if glob(term.word.removeprefix("./"), operand.word.removeprefix("./")):
                break
            if anchored and not index and not operand.doubtful:
                return False
        else:
            return term.word == "*" and index == len(wanted.operands) - 1
    return True


def allowing(rules: Sequence[Rule], analysis: Analysis) -> Rule | None:
    """The rule under which the script may run on the host, if all else in it only reads."""
    shell = analysis.shell
    if not (shell.parsed and shell.simple and shell.expander.literal):
        return None
    allows = [rule for rule in rules if rule.then == "allow"]
    external = {part.position for part in analysis.parts if part.effect in EXTERNAL}
    if not allows or not external or 0 in external or analysis.inputs:
        return None
    if any(part.effect != "read" and part.position not in external for part in analysis.parts):
        return None
    rule = None
    for number, call in enumerate(analysis.typed, 1):
        if not analysis.locations.holds(call.scope.cwd):
            return None
        if number in external:
            rule = next((one for one in allows if _covers(_words(one.match), call.words)), None)
            if rule is None or call.input is not None:
                return None
        elif not _stays_inside(call, analysis):
            return None
    return rule


def _stays_inside(call: Call, analysis: Analysis) -> bool:
    """On the host nothing is hidden, so a reader beside an allowed command must not roam."""
    if call.words[0] not in _PLAIN_READERS:
        return False
    return not any(word.startswith("/") or ".." in word.split("/") for word in call.words[1:])


def _covers(pattern: Sequence[str], words: Sequence[str]) -> bool:
    return len(pattern) == len(words) and all(map(_covers_word, pattern, words))


def _covers_word(pattern: str, word: str) -> bool:
    """A `*` stands for part of one plain name: no flag, refspec, other host or way up."""
    if "*" not in pattern or not glob(pattern, word):
        return pattern == word and "*" not in word
    if pattern.startswith("*") and word.startswith(("-", "+", "/")):
        return False
    added = (word.count(sign) > pattern.count(sign) for sign in (":", "@", "..", "?", "[", "\\"))
    return "*" not in word and not any(added)
