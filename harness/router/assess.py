"""From the parts of a command to one assessment: its consequence, and what it may reach."""

from collections.abc import Mapping, Sequence

from casel.harness.actions import Assessment, Reversibility, Situation
from casel.harness.analysis.named_paths import named_paths
from casel.harness.analysis.result import Analysis, Part, sentence
from casel.harness.catalogue.patterns import glob
from casel.harness.catalogue.usage import EXTERNAL, with_dry_run
from casel.harness.settings.router import EFFECTS, Effect
from casel.harness.shell.scope import locate
from casel.sandboxes.files import is_within

SEVERITY: Mapping[Effect, float] = {
    "read": 0.02,
    "fetch": 0.04,
    "write": 0.15,
    "download": 0.2,
    "install": 0.25,
    "run": 0.25,
    "change": 0.7,
    "destroy": 0.9,
}
_REMOVAL = 0.45  # of files in the workspace
_MAX_SCOPE = 1.2
_MAX_SIGNALS = 12
_REVERSIBILITY: Mapping[Effect, Reversibility] = {
    "read": "read-only",
    "fetch": "read-only",
    "change": "compensable",
    "destroy": "irreversible",
}
_LISTERS = {"ls", "stat"}
_PRINT_NO_CONTENT = {*_LISTERS, "pwd", "cd", "echo", "du"}
_READERS = ("fetch", "download")


def assessment_of(analysis: Analysis, p: float, situation: Situation) -> Assessment:
    # The innermost of equal parts comes last, and says the most.
    parts = sorted(analysis.parts, key=_rank)[::-1]
    effect = parts[0].effect if parts else "read"
    reason = sentence(parts[0].call, parts[0].why) if effect != "read" else "it only reads"
    signals = [f"{part.effect}: {sentence(part.call, part.why)}" for part in _distinct(parts)]
    c = max(map(_severity, parts), default=SEVERITY["read"]) * _scope(parts)
    if not analysis.shell.parsed:
        signals.append("the shell text does not parse")
        if effect not in EXTERNAL:
            effect, c = "run", max(c, SEVERITY["run"])
            reason = "it does not parse, so only a trial can show what it does"
    question = analysis.question
    if analysis.shell.placeholder:
        question = f"it holds the placeholder {analysis.shell.placeholder}. What belongs there?"
    assessment = Assessment(
        p,
        min(c, 1.0),
        _REVERSIBILITY.get(effect, "reversible"),
        ambiguity=1.0 if question else 0.0,
        reason=question or reason,
        signals=tuple(signals),
        stale=situation.stale,
        renames_folders=analysis.renames_folders,
        starts_job=analysis.detaches or analysis.shell.running > 0,
        takes_pids=any(map(_takes_pids, parts)),
        only_lists=effect == "read" and _only_lists(analysis),
        polls=analysis.shell.has_loop and any("sleep" in p.call.words[:1] for p in parts),
        runs_code=any(part.effect in ("run", "install") for part in parts),
        removes=analysis.discards or any(part.removes for part in parts),
        paths=named_paths(analysis),
        runs_unknown_code=effect == "run",
        installs=any(part.effect == "install" for part in parts),
        package_urls=tuple(dict.fromkeys(analysis.package_urls)),
    )
    if effect in EXTERNAL:
        return assessment._replace(dry_run=_dry_run(analysis))
    if effect == "run":
        return assessment
    return _with_access(assessment, analysis, situation)


def _only_lists(analysis: Analysis) -> bool:
    programs = {call.words[0] for call, _ in analysis.calls}
    reads_files = "<" in analysis.text
    return bool(programs & _LISTERS) and programs <= _PRINT_NO_CONTENT and not reads_files


def _takes_pids(part: Part) -> bool:
    programs = (word.rpartition("/")[2] for word in part.call.words[:1])
    return part.effect in EXTERNAL and any(name in ("kill", "renice") for name in programs)


def _rank(part: Part) -> tuple[int, float, bool]:
    return EFFECTS.index(part.effect), _severity(part), part.effect == "run" and bool(part.target)


def _severity(part: Part) -> float:
    if part.tool and part.tool.severity is not None and part.effect not in ("read", "fetch"):
        return part.tool.severity
    if part.removes:
        return _REMOVAL
    return SEVERITY[part.effect]


def _scope(parts: Sequence[Part]) -> float:
    """Grows a little with each further thing that is removed or changed outside."""
    count = sum(part.removes or part.effect in EXTERNAL for part in parts)
    return min(1 + 0.05 * max(count - 1, 0), _MAX_SCOPE)


def _distinct(parts: Sequence[Part]) -> list[Part]:
    """The gravest part of each command."""
    first: dict[str, Part] = {}
    for part in parts:
        first.setdefault(part.call.text, part)
    return list(first.values())[:_MAX_SIGNALS]


def _with_access(assessment: Assessment, analysis: Analysis, situation: Situation) -> Assessment:
    """For a command whose every part is known: the network, services and credentials."""
    parts = analysis.parts
    serving = [part.tool for part in parts if part.tool and part.tool.services]
    if situation.has_jobs:  # `ps` must print the ids that a later `kill` takes
        serving = [tool for tool in serving if not tool.processes]
    # An installer runs the project's scripts.
    installs = any(p.effect == "install" and not (p.tool and p.tool.services) for p in parts)
    readers = [part.tool for part in parts if part.tool and part.effect in _READERS]
    network = bool(readers) or any(part.tool and part.effect == "install" for part in parts)
    wanted = dict.fromkeys(name for tool in readers for name in tool.credentials)
    paths = tuple(name for name in wanted if name.startswith("~"))
    names = tuple(name for name in wanted if not name.startswith("~"))
    if installs or (wanted and _names_credentials(analysis, names, paths)):
        paths = names = ()
    return assessment._replace(
        network=network,
        loopback_ports=_loopback_ports(parts),
        services=bool(serving) and not installs,
        credential_env=names,
        credential_paths=paths,
    )


def _loopback_ports(parts: Sequence[Part]) -> tuple[int, ...]:
    ports = [part.port for part in parts if part.tool and part.effect in (*_READERS, "install")]
    return () if None in ports else tuple(filter(None, ports))


def _names_credentials(analysis: Analysis, names: Sequence[str], paths: Sequence[str]) -> bool:
    """Whether the script itself names the credentials, which are for their tool alone."""
    used = analysis.shell.expander.variables
    secret = [name for name in used if any(w in name for w in ("TOKEN", "SECRET", "KEY", "PASS"))]
    if any(glob(pattern, name) for name in secret for pattern in names):
        return True
    named = list(analysis.inputs)
    for call, tool in analysis.calls:
        if _prints_variables(*call.words):
            return True
        if not (tool and (tool.credentials or tool.wraps)):
            named += (locate(word.lstrip("@"), call.scope.cwd) for word in call.words[1:])
    home = analysis.locations.home
    hidden = [analysis.locations.expanded(path) for path in paths]
    return any(
        is_within(path, secret) or (is_within(secret, path.partition("*")[0]) or glob(path, secret))
        for path in named
        if is_within(path, home) and not is_within(path, analysis.locations.root)
        for secret in hidden
    )


def _prints_variables(program: str, *words: str) -> bool:
    if program in ("env", "export", "declare", "typeset"):
        return all(word.startswith("-") for word in words)
    if program == "jq":
        return any("$ENV" in word or word.startswith("env") for word in words)
    is_bare_set = program == "set" and not words
    return program == "printenv" or is_bare_set or any("/environ" in word for word in words)


def _dry_run(analysis: Analysis) -> str:
    """Only for a single plain command, where a flag at the end is sure to reach its tool."""
    shell = analysis.shell
    if len(analysis.calls) != 1 or not (shell.parsed and shell.simple and shell.expander.literal):
        return ""
    call, tool = analysis.calls[0]
    if tool and analysis.text == call.text:
        flag = with_dry_run(tool, call.words[1:])
    else:
        flag = ""
    if flag:
        return f"{call.text} {flag}"
    return ""
