"""The tables [[rule]] and [[tool]], and the router's own."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

# What a command does, from the mildest to the gravest.
Effect = Literal["read", "fetch", "write", "download", "install", "run", "change", "destroy"]
EFFECTS: tuple[Effect, ...] = get_args(Effect)
Language = Literal["shell", "sql", "mongo", "redis", "graphql", "orm", "sed", "awk", "program"]


class RouterSettings(NamedTuple):
    approvals: bool = True
    threshold: float | None = None  # τ; unset, the calibration's
    ambiguity: float = 0.2  # τg
    ledger: float | None = None  # the cap on the sum of r over direct actions, and unchecked edits
    verify: Literal["auto", "always", "never"] = "auto"  # whether an edit's tests run at once
    verify_seconds: float = 25.0  # with "auto", tests that take longer wait for the gate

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
    fetch: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    download: tuple[str, ...] = ()
    install: tuple[str, ...] = ()
    run: tuple[str, ...] = ()
    change: tuple[str, ...] = ()
    destroy: tuple[str, ...] = ()
    dry_run: tuple[str, ...] = ()
    wraps: tuple[str, ...] = ()
    enters: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    renames: tuple[str, ...] = ()
    removes: tuple[str, ...] = ()
    migrates: tuple[str, ...] = ()
    language: Language | None = None
    code: tuple[str, ...] = ()
    folder: str = ""  # the flags and $VARIABLES that name the folder in which it works
    writes_here: bool = False
    privileged: bool = False
    services: bool = False
    processes: bool = False
    credentials: tuple[str, ...] = ()
    severity: float | None = None
    examples: Mapping[str, tuple[str, ...]] = {}

    def problem(self) -> str | None:
        if not self.name.split() or "/" in self.name:
            return "name is the program's name, without its folder"
        if (self.severity or 0) > 1:
            return "severity must be from 0 to 1"
        for flag in f"{self.options} {self.folder}".split():
            if not flag.startswith(("-", "$")):
                return f"options and folder hold flags, and {flag!r} is none"
        if self.code and not self.language:
            return "code needs a language"
        for effect in self.examples:
            if effect not in EFFECTS:
                return f"examples are listed under {', '.join(EFFECTS)}; not under {effect!r}"
        return None
