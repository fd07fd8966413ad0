"""Match one command against its tool's entry in the catalogue."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from casel.harness.catalogue import languages, unknown_programs, verbs
from casel.harness.catalogue.patterns import (
    Arguments,
    Match,
    compiled,
    match,
    match_operands,
    split,
)
from casel.harness.settings.router import EFFECTS, Effect, Tool

EXTERNAL = ("change", "destroy")
_DRY_FLAGS = ("--dry-run", "--dryrun", "--dry_run", "--what-if", "-DdryRun")


class Usage(NamedTuple):
    arguments: Arguments  # the tool's own, without those of a command that it wraps
    effect: Effect
    captured: Sequence[tuple[str, str]] = ()
    inner: Sequence[str] = ()  # the command that it wraps
    elsewhere: bool = False  # which runs on another machine or in a container
    code: Sequence[str] = ()
    help: bool = False
    migrates: bool = False  # its change is to the project's own database


def arguments_of(tool: Tool, words: Sequence[str]) -> Arguments:
    return split(words, _valued(tool.options, tool.folder))


@cache
def _valued(options: str, folder: str) -> frozenset[str]:
    return frozenset(f"{options} {folder}".split())


def matches(patterns: Sequence[str], arguments: Arguments) -> list[Match]:
    return [found for text in patterns if (found := match(compiled(text), arguments))]


def usage_of(tool: Tool, words: Sequence[str], given: str | None) -> Usage:
    arguments = arguments_of(tool, words)
    listed, reach, captured = _listed(tool, arguments)
    if wrapped := _wrapped(tool, words, arguments, reach):
        return wrapped
    if _asks_for_help(tool, words, arguments) and not _code(tool, arguments, None):
        is_inert = listed == "read" or tool.default not in (None, "run")
        return Usage(arguments, "read" if is_inert else "run", help=True)
    code = _code(tool, arguments, given)
    effect = listed or (verbs.of_client(arguments) if tool.verbs else None) or tool.default or "run"
    migrates = bool(matches(tool.migrates, arguments))
    if code and tool.language not in (None, "shell", "program"):
        effect = _with_code(tool, listed, code)
        migrates = migrates or tool.language == "orm"  # a console has the same database
    elif effect == "run" and not listed:
        tasks = [name for found in matches(tool.tasks, arguments) for _, name in found.captured]
        effect = max(filter(None, map(unknown_programs.of_task, tasks)), default=effect)
        migrates = unknown_programs.is_migration(tasks)
    if effect == tool.default == "read" and _abbreviates(tool, arguments):
        effect = "run"
    if effect != "read" and not code:
        if matches(tool.dry_run, arguments):
            return Usage(arguments, _effect_of_dry_run(tool, effect))
        if effect in EXTERNAL and arguments.has(*_DRY_FLAGS):
            return Usage(arguments, "run")  # it may not know the flag, so it gets no network
    paths = () if effect == "read" else captured
    return Usage(arguments, effect, paths, code=code, migrates=migrates and effect == "change")


def _listed(tool: Tool, arguments: Arguments) -> tuple[Effect | None, int, list[tuple[str, str]]]:
    """The most exact pattern's effect, the gravest on a tie; its reach; and all paths named.

    A path is no part of the reach, or `sudo -e <out>` would claim `sudo mysql -e ...`.
    """
    best: tuple[Effect, Match] | None = None
    captured = []
    for effect in EFFECTS:
        for found in matches(getattr(tool, effect), arguments):
            exact, _ = found.rank
            if not exact and effect not in EXTERNAL and verbs.of_client(arguments) in EXTERNAL:
                continue  # what was skipped as a flag's value may be the verb
            captured += found.captured
            if best is None or found.rank >= best[1].rank:
                best = effect, found
    if best:
        return (best[0], best[1].used - len(best[1].captured), captured)
    return (None, 0, [])


def _abbreviates(tool: Tool, arguments: Arguments) -> bool:
    """GNU programs take `--in-pl` for `--in-place`."""
    given = tuple(flag for flag in arguments.flags if flag.startswith("--"))
    flags = (flag for text in (*tool.write, *tool.run) for flag in compiled(text).flags)
    names = (name for flag in flags if flag.wanted for name in flag.names)
    return bool(given) and any(name.startswith(given) and name not in given for name in names)


def _wrapped(tool: Tool, words: Sequence[str], arguments: Arguments, reach: int) -> Usage | None:
    """A pattern that reaches over more operands, such as `yarn add`, is no wrapped command."""
    for text in (*tool.enters, *tool.wraps):
        pattern = compiled(text)
        found = match_operands(pattern, arguments)
        if not found or not reach <= found.used < len(arguments.operands):
            continue
        start = arguments.operands[found.used].at
        own = arguments_of(tool, [*words[:start], ""])  # the command counts as one more operand
        if words[start] != "-" and match(pattern, own):
            elsewhere = text in tool.enters
            listed, _, captured = _listed(tool, own)
            effect = listed or ("fetch" if elsewhere else tool.default) or "run"
            return Usage(own, effect, captured, words[start:], elsewhere)
    return None


def _asks_for_help(tool: Tool, words: Sequence[str], arguments: Arguments) -> bool:
    if arguments.has("--help", "-help") or list(words) in (["--version"], ["-V"]):
        return True
    has_commands = tool.verbs or (tool.default in (None, "run") and not tool.tasks)
    if has_commands and words and (words[0] == "help" or list(words) in (["version"], ["-v"])):
        return True
    return has_commands and list(words[-1:]) == ["-h"] and "-h" not in tool.options.split()


def _code(tool: Tool, arguments: Arguments, given: str | None) -> list[str]:
    """The first of the tool's `code` patterns that matches says where its code is."""
    for text in tool.code:
        if found := match(compiled(text.replace("<input>", "")), arguments):
            if "<input>" in text:
                if given:
                    return [given]
                return []
            code = [word for _, word in found.captured]
            if tool.language == "redis":
                return [" ".join(code)]
            return code
    return []


def _with_code(tool: Tool, listed: Effect | None, code: Sequence[str]) -> Effect:
    """A client of a server fetches or changes; a program that works on files reads or runs."""
    found = max((languages.effect_of(tool.language or "", one) for one in code), key=EFFECTS.index)
    if tool.default in ("read", "write", "run"):
        found = "read" if found == "read" else "run"
    elif found == "read":
        found = "fetch"
    return max(found, listed or "read", key=EFFECTS.index)


def _effect_of_dry_run(tool: Tool, effect: Effect) -> Effect:
    if effect == "write":
        return "read"
    if effect in ("install", "run"):
        return effect
    if tool.credentials or tool.services:
        return "fetch"
    return "run"


def with_dry_run(tool: Tool, words: Sequence[str]) -> str:
    """The flag that makes this command a dry run, if the tool has one."""
    for text in tool.dry_run:
        for names, value, wanted in compiled(text).flags[-1:]:
            flag = names[0] + (f"={value.partition('|')[0]}" if value else "")
            if wanted and match(compiled(text), arguments_of(tool, [*words, flag])):
                return flag
    return ""
