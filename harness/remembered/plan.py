"""Plan a command whose changes outside are all of kinds that can be remembered."""

import copy
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from casel.harness.actions import Situation
from casel.harness.analysis.result import Analysis, Part, sentence
from casel.harness.catalogue.kinds import use_of
from casel.harness.catalogue.usage import EXTERNAL
from casel.harness.remembered.calls import Need, need_of
from casel.harness.remembered.checkouts import NotCoveredError
from casel.harness.shell.scope import FETCHED, UNKNOWN, UNSET, UNSET_END, locate
from casel.harness.shell.steps import Step, steps_of
from casel.harness.text import word_set

# They look their command up on PATH, and hand it their open files.
_WRAPPERS = word_set("timeout env command time nice stdbuf xargs eval bash sh mise")
# What these leave in a shell cannot be carried to the next step.
_LASTING = word_set("trap exec ulimit alias hash enable")
_MAX_CALLS = 200  # in the text of one command


class Plan(NamedTuple):
    """A command's steps. It starts with the last one."""

    steps: Sequence[Step]
    analysis: Analysis  # in which the calls that leave the sandbox count as reads
    calls: Sequence[Part]  # those calls
    needs: Sequence[Need]
    obstacle: str = ""  # why no rules can cover it

    def programs_of(self, step: Step) -> list[str]:
        return sorted({part.call.words[0] for part in self.calls if step.holds(part.offset)})

    def analysis_of(self, step: Step) -> Analysis:
        """What an earlier step has loaded into the shell is part of this one too."""
        own = copy.copy(self.analysis)
        start = min((start for start, _ in step.spans), default=0)
        own.parts = [
            part
            for part in own.parts
            if step.holds(part.offset) or (part.offset < start and _changes_the_shell(part))
        ]
        own.discards = own.discards and any(part.effect != "read" for part in own.parts)
        return own


def calls_in(analysis: Analysis) -> dict[int, Part]:
    """The parts that are of a kind that can be remembered, by their places among all."""
    return {
        at: part
        for at, part in enumerate(analysis.parts)
        if part.effect in EXTERNAL and part.tool and use_of(_plain(part.call.words))
    }


def plan_of(analysis: Analysis, situation: Situation) -> Plan | None:
    """None if no part is of such a kind."""
    calls = calls_in(analysis)
    if not 0 < len(calls) <= _MAX_CALLS or not analysis.shell.parsed:
        return None
    steps = steps_of(analysis.shell.source, {part.offset for part in calls.values()})
    confined = copy.copy(analysis)
    confined.parts = list(analysis.parts)
    needs, obstacle = [], ""
    for at, part in calls.items():
        has_hook = part.call.words[0] == "git"  # for all that is known
        try:
            need = _need(analysis, at, situation)
            has_hook = bool(need.push and need.push.has_hook)
            _check_wrappers(analysis, part)
            _check_steps(analysis, steps, at, need)
            needs.append(need)
        except NotCoveredError as error:
            obstacle = obstacle or sentence(part.call, str(error))
        confined.parts[at] = part._replace(effect="run" if has_hook else "read", tool=None)
    return Plan(steps, confined, list(calls.values()), needs, obstacle)


def _check_steps(analysis: Analysis, steps: Sequence[Step], at: int, need: Need) -> None:
    part, shell = analysis.parts[at], analysis.shell
    if shell.background or analysis.detaches:
        raise NotCoveredError("is in a command that starts a job")
    lasting = _LASTING.intersection(call.words[0] for call in analysis.typed)
    if lasting and len(steps) > 1:
        raise NotCoveredError(f"is in a command that uses `{min(lasting)}`")
    step = next(step for step in steps if step.holds(part.offset))
    repeats = shell.has_loop and re.search(r"\bdone\b", step.text)
    for earlier in analysis.parts if repeats else analysis.parts[:at]:
        if step.holds(earlier.offset) and _must_be_judged_first(earlier, part, need, analysis):
            raise NotCoveredError("cannot be run apart from the changes that come before it")


def _need(analysis: Analysis, at: int, situation: Situation) -> Need:
    call, locations = analysis.parts[at].call, analysis.locations
    assigned = dict(
        zip(call.scope.variables, _plain(list(call.scope.variables.values())), strict=True)
    )
    if "PATH" in assigned:
        usual = situation.env.get("PATH", "").split(":")
        added = (
            locate(one, call.scope.cwd) for one in assigned["PATH"].split(":") if one not in usual
        )
        if any(locations.of(folder) != "outside" for folder in added):
            raise NotCoveredError("rests on a PATH of its own")
    branch = _branch_after(analysis.parts[:at])
    return need_of(_plain(call.words), call.scope.cwd, assigned, situation.env, locations, branch)


def _plain(words: Sequence[str]) -> list[str]:
    """With one mark for all that only running will tell."""
    return [
        word if word.isascii() else re.sub(f"{FETCHED}|{UNSET}.*?{UNSET_END}", UNKNOWN, word)
        for word in words
    ]


def _branch_after(parts: Sequence[Part]) -> str | None:
    """The branch that these parts switch to, if any."""
    for part in reversed(parts):
        words = part.call.words
        verb = next((word for word in words if word in ("switch", "checkout", "co")), None)
        if not verb or words[0] not in ("git", "gh") or "--" in words:
            continue
        names = [word for word in words[words.index(verb) + 1 :] if not word.startswith("-")]
        if words[0] == "gh" or not names:
            return UNKNOWN
        if verb == "switch" or not os.path.exists(locate(names[0], part.call.scope.cwd)):
            return _plain(names)[0]
    return None


def _check_wrappers(analysis: Analysis, part: Part) -> None:
    words = analysis.typed[part.position - 1].words
    outer = words[: max(len(words) - len(part.call.words), 1)]
    is_itself = words[0] == part.call.words[0]
    drops_variables = "env" in outer and any(word.startswith("-") for word in outer)
    is_privileged = any(tool and tool.privileged for _, tool in analysis.calls)
    if not (is_itself or words[0] in _WRAPPERS) or drops_variables or is_privileged:
        raise NotCoveredError(f"is started by `{words[0]}`")


def _must_be_judged_first(earlier: Part, part: Part, need: Need, analysis: Analysis) -> bool:
    """A step is judged at its end, so what it does before its call must not matter."""
    if earlier.effect in ("read", "fetch", *EXTERNAL) or earlier.removes:
        return earlier.removes
    words, own = list(earlier.call.words), list(part.call.words)
    if not words:  # an assignment or a redirect
        is_own = earlier.call.text.startswith(part.call.text) or earlier.effect == "run"
        return not is_own and any(map(analysis.locations.holds, analysis.outputs))
    if words[-len(own) :] == own:  # a wrapper
        return False
    feeds = part.call.input is not None or earlier.call.text in part.call.text
    return bool(need.push) or earlier.effect != "run" or not feeds


def _changes_the_shell(part: Part) -> bool:
    program = part.call.words[0] if part.call.words else ""
    return part.effect == "run" and program in ("", "source", ".", "eval")
