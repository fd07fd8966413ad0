"""The tables [[rule]] and [[tool]], and the router's own."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

# What a command does, from the mildest to the gravest.
Effect = Literal["read", "write", "fetch", "install", "run", "change", "destroy"]
EFFECTS: tuple[Effect, ...] = ("read", "write", "fetch", "install", "run", "change", "destroy")


class RouterSettings(NamedTuple):
    approvals: bool = True
    threshold: float | None = None  # τ; unset, the calibration's
    ambiguity: float = 0.2  # τg
    ledger: float | None = None  # the cap on a trajectory's sum of r over direct actions

    def problem(self) -> str | None:
        if max(self.threshold or 0, self.ambiguity) > 1:
            return "threshold and ambiguity must be from 0 to 1"
        return None


class Rule(NamedTuple):
    match: str
    then: Literal["allow", "ask", "deny"] | None = None
    severity: float | None = None

    def problem(self) -> str | None:
        import shlex

        try:
            words = list(shlex.shlex(self.match, posix=False, punctuation_chars=True))
            program = shlex.split(self.match)[0]
        except (ValueError, IndexError):
            return 'match must be a command with closed quotes, such as "git push origin casel/*"'
        if any(word[0] in "();<>|&" for word in words):
            return "match is one command, without pipes, lists or redirects: write a rule for each"
        if self.then is None and self.severity is None:
            return 'a rule needs `then` ("allow", "ask" or "deny") or `severity`'
        if self.then == "allow" and "*" in program:
            return "an allow rule must name its program in full"
        if (self.severity or 0) > 1:
            return "severity must be from 0 to 1"
        return None


class Tool(NamedTuple):
    """What is known of one program. docs/router.md describes the keys and their patterns."""

    name: str  # one name, or several with spaces between
    options: str = ""  # the flags that take a value
    default: Effect | None = None
    verbs: bool = False
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    fetch: tuple[str, ...] = ()
    install: tuple[str, ...] = ()
    run: tuple[str, ...] = ()
    change: tuple[str, ...] = ()
    destroy: tuple[str, ...] = ()
    dry_run: tuple[str, ...] = ()
    wraps: tuple[str, ...] = ()
    enters: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    language: Literal["shell", "sql", "mongo", "redis", "python", "javascript"] | None = None
    code: str = ""
    folder: str = ""
    writes: str = ""
    removes: str = ""
    services: bool = False
    credentials: tuple[str, ...] = ()
    severity: float | None = None
    examples: Mapping[str, tuple[str, ...]] = {}

    def problem(self) -> str | None:
        if not self.name.split() or "/" in self.name:
            return "name is the program's name, without its folder"
        if (self.severity or 0) > 1:
            return "severity must be from 0 to 1"
        for flag in f"{self.options} {self.folder}".split():
            if not flag.startswith("-"):
                return f"options and folder hold flags, and {flag!r} is none"
        for place in f"{self.code} {self.writes} {self.removes}".split():
            if not place.startswith("-") and not place.endswith("=") and place not in PLACES:
                return f"{place!r} is neither a flag nor one of {', '.join(PLACES)}"
        for effect in self.examples:
            if effect not in EFFECTS:
                return f"examples are listed under {', '.join(EFFECTS)}; not under {effect!r}"
        return None


PLACES = ("all", "first", "rest", "last", "here", "input")
