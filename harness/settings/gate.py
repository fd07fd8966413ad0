"""The tables [gate] and [[check]]."""

from typing import Literal, NamedTuple

Moment = Literal["turn", "milestone", "merge"]
_REPORTS = ("node", "go", "cargo", "none")
# The kinds of findings that ask for review, and that `off` may name. See docs/gate.md.
REVIEW_KINDS = (
    *("hard-coded", "swallowed", "stub", "emptied-module", "silenced", "hollow-test", "never-run"),
    *("mocked", "test-helper", "golden", "unused"),
    *("removed", "skipped", "emptied", "replay", "inline", "protected", "test-aware", "altered"),
    *("outside", "no-evidence", "untested", "survived"),
)


class GateSettings(NamedTuple):
    setup: str = ""
    carry: tuple[str, ...] = ()  # ignored files that the checks need
    cache: tuple[str, ...] = ()  # what the checks make that may outlast a gate
    tests: tuple[str, ...] = ()  # patterns on top of the usual names of tests
    protect: tuple[str, ...] = ()
    holdout: str = ""  # a folder in CASEL_HOME/holdout
    reruns: int = 1
    old_failures: Literal["block", "tolerate"] = "block"
    mutant_seconds: float = 60.0  # for all mutants of one change
    off: tuple[str, ...] = ()  # kinds of findings that ask for no review

    def problem(self) -> str | None:
        if unknown := [kind for kind in self.off if kind not in REVIEW_KINDS]:
            return f"off takes {', '.join(sorted(REVIEW_KINDS))}; not {unknown[0]!r:.80}"
        if not 0 <= self.mutant_seconds <= 86400:
            return "mutant_seconds must be from 0 to a day's 86400"
        if self.reruns > 10:
            return "reruns must be at most 10"
        if "/" in self.holdout or self.holdout.startswith("."):
            return "holdout must be the bare name of a folder in CASEL_HOME/holdout"
        return (
            _text_problem(self.setup, self.holdout, *self.carry)
            or _path_problem("carry", *self.carry)
            or _pattern_problem(*self.cache, *self.tests, *self.protect)
        )


class Check(NamedTuple):
    name: str
    run: str
    when: tuple[Moment, ...] = ("turn", "milestone", "merge")
    paths: tuple[str, ...] = ()  # run only if one of these changed
    timeout: float = 1800.0
    report: str = ""  # one of _REPORTS, or a glob of JUnit files; by default told from `run`

    def problem(self) -> str | None:
        for key in ("name", "run"):
            if not getattr(self, key).strip():
                return f"{key} is empty"
        if not self.when:
            return "when is empty, so the check would never run"
        if not 0 < self.timeout <= 604800:
            return "timeout must be above 0 seconds and at most a week"
        if self.report not in ("", *_REPORTS) and not self.report.endswith(".xml"):
            return 'report must be "node", "go", "cargo", "none" or a glob that ends in ".xml"'
        if self.report and "{junit}" in self.run:
            return "use either {junit} or report, not both"
        return (
            _text_problem(self.run, self.report)
            or _path_problem("report", self.report or "none")
            or _pattern_problem(*self.paths)
        )


def _text_problem(*texts: str) -> str | None:
    return "a value holds a NUL character" if any("\0" in text for text in texts) else None


def _path_problem(key: str, *paths: str) -> str | None:
    for path in paths:
        if path.startswith(("/", "~")) or {"..", ".git"} & set(path.split("/")) or path in "./":
            return f"{key} takes paths inside the project, not {path!r}"
    return None


def _pattern_problem(*patterns: str) -> str | None:
    if not patterns:
        return None
    from pathspec import GitIgnoreSpec

    for pattern in patterns:
        if pattern.removeprefix("!").startswith(("./", "../")):
            return f"{pattern!r} would match nothing: write it as in .gitignore, without ./"
        try:
            GitIgnoreSpec.from_lines([pattern])
        except ValueError:
            return f"{pattern!r} is not a pattern as in .gitignore"
    return None
