"""What predicts failure: the words of an action, and how its trajectory has gone.

This is a bag of words and no parse. Twenty earlier commands are read for each new one, and a
misreading costs only accuracy: what an action may do is decided from the real syntax tree.
A change to these names or their meaning needs a new `calibration_file.FORMAT` and a new fit.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from casel.harness.actions import Step
from casel.harness.text import word_set

WINDOW = 20  # how many earlier steps are looked at
MAX_TOKENS = 400  # and how many words of each

_TOKEN = re.compile(
    r"""<<-?[ \t]*+['"\\]?(?P<tag>\w++)['"]?|\#.*+|\d?>&\d|\\\n
    |(?P<mark>&&|\|\||>>?|[|;&\n])
    |(?P<word>(?:[^\s|&;<>()'"\\]++|'[^']*+'?|"(?:[^"\\]++|\\[\s\S])*+"?|\\.)++)""",
    re.VERBOSE,
)
_LEADS = word_set("do env if npx sudo then time timeout {")
_RUNNERS = word_set("cargo git go make npm pip pnpm uv yarn")
_WRITERS = word_set("cp edit mv patch rm tee write")
_FILTERS = word_set(
    "awk cat cut find grep head jq ls nl pwd read rg sed sort tail tr tree uniq wc which"
)
_RUNS_CODE = word_set(
    "bash sh python node ts-node tsx deno ruby php java dotnet make npm pnpm yarn bun uv poetry "
    "bundle cargo go mvn gradle bazel mocha jest qunit rspec phpunit playwright tox nox cross-env "
    "xvfb-run"
)
_NAME_CUES = ("repro", "test", "verify", "debug", "fix", "patch", "check", "final")
_CODE_CUES = ("assert", "except", "exit(1)", "raise ", "unittest", "import ", ".write(", "settings")


class Shape(NamedTuple):
    program: str  # of the last part, whose exit status is the command's
    words: frozenset[str]  # of the last part
    family: str  # a coarser `program`
    written: frozenset[str]  # the names of the files that it redirects to
    edits: bool
    cues: tuple[str, ...]  # of the code that it holds
    features: tuple[str, ...]


def features(command: str, history: Sequence[Step]) -> list[str]:
    """The names of the features that are present, each once."""
    shape = _shape(command)
    past = [(_shape(step.command), step) for step in history[-WINDOW:]][::-1]
    context = [*_track_record(shape, past), *_last_try(command, shape, past), *_script(shape, past)]
    return [*shape.features, *context, *(f"{shape.family} & {name}" for name in context)]


_Past = list[tuple[Shape, Step]]  # the latest first


def _track_record(shape: Shape, past: _Past) -> list[str]:
    failures = sum(step.failed is True for _, step in past)
    found = [
        f"steps {len(past).bit_length()}",
        f"failures {failures.bit_length()}",
        f"edits {sum(other.edits for other, _ in past).bit_length()}",
    ]
    if past:
        other, step = past[0]
        found += [f"previous {other.family} {step.failed}", f"previous edits {other.edits}"]
    same = [step.failed for other, step in past if other.program == shape.program]
    found.append(f"same program {same[:2]}")
    kin = [step.failed for other, step in past if other.family == shape.family]
    found.append(f"family {min(kin.count(True), 3)} failed {min(kin.count(False), 3)} passed")
    return found


def _last_try(command: str, shape: Shape, past: _Past) -> list[str]:
    """How the same thing went last time, and what was changed since."""
    since = "nothing"
    for other, step in past:
        if other.program == shape.program and other.words == shape.words:
            return [f"retry {step.failed} after {since}", f"verbatim {step.command == command}"]
        if other.written & shape.words and since != "an edit":
            since = "a rewrite"
        elif other.edits:
            since = "an edit"
    return ["first try"]


def _script(shape: Shape, past: _Past) -> list[str]:
    """What is in the script that it runs, where the trajectory wrote that script."""
    if shape.family != "run":
        return []
    for age, other in enumerate([shape, *(other for other, _ in past)]):
        if other.written & shape.words:
            return [f"script age {min(age, 3)}", *(f"script {cue}" for cue in other.cues)]
    return []


@lru_cache(maxsize=4 * WINDOW)
def _shape(command: str) -> Shape:
    parts, written = _parts(command)
    mark, last = parts[-1]
    program = _program(last)
    programs = dict.fromkeys(_program(words) for _, words in parts)
    options = [word for word in last[1:] if word[0] == "-" and word.lstrip("-")[:1].isalpha()]
    # Without folders, so that where a project lies does not move its scores.
    operands = [word.rpartition("/")[2] for word in last[1:] if word[0] != "-"]
    family = _family(program, last)
    cues = tuple(cue for cue in _CODE_CUES if cue in command)
    text = " ".join(word for word in (program, *operands) if " " not in word).lower()
    lines = command.count("\n")
    own = [
        f"after {mark}",
        f"parts {len(parts).bit_length()}",
        f"lines {lines.bit_length()}",
        f"operands {len(operands).bit_length()}",
        f"first operand {len(operands[0]).bit_length() if operands else 0}",
        *(f"name {cue}" for cue in _NAME_CUES if cue in text),
        *(f"code {cue}" for cue in cues),
        *(f"has {sign}" for sign in ("*", "::", "\\|", "class ", "def ") if sign in "".join(last)),
    ]
    found = [
        f"family {family}",
        f"last {program}",
        f"tool {program.partition(' ')[0]}",
        *(f"uses {name}" for name in programs),
        *(f"{program} {option.partition('=')[0][:24]}" for option in options),
        *(f"{family} & {name}" for name in own),
    ]
    edits = bool(written) or ".write(" in command or any(_edits(words) for _, words in parts)
    names = frozenset(operands or [program])
    return Shape(program, names, family, written, edits, cues, tuple(dict.fromkeys(found)))


def _parts(command: str) -> tuple[list[tuple[str, list[str]]], frozenset[str]]:
    """Each simple command's words with the operator before it, and the files redirected to."""
    parts: list[tuple[str, list[str]]] = []
    written, words = set(), list[str]()
    before = mark = tag = ""
    position = 0
    for _ in range(MAX_TOKENS):
        token = _TOKEN.search(command, position)
        if token is None:
            break
        position, text = token.end(), token[0]
        if token.lastgroup == "tag":
            tag = token["tag"]
        elif token.lastgroup == "word":
            if mark.startswith(">"):
                written.add(text.strip("'\"").rpartition("/")[2])
            elif words:
                words.append(text)
            elif not (text in _LEADS or "=" in text or text[0] in "-0123456789"):
                words.append(text)
                parts.append((before, words))
            mark = ""
        elif token.lastgroup == "mark":
            mark = text
            if words and text[0] != ">":
                before, words = text.replace("\n", ";"), []
            if text == "\n" and tag:
                end = command.find(f"\n{tag}\n", position - 1)
                position, tag = len(command) if end < 0 else end + 1 + len(tag), ""
    return parts or [("", ["true"])], frozenset(written - {"null"})


def _program(words: list[str]) -> str:
    name = words[0].rpartition("/")[2].rstrip("0123456789.")[:24]
    second, third = [*words[1:3], "", ""][:2]
    if name == "python" and second == "-m":
        if third:
            return _program(words[2:])
        return name
    if name in ("python", "node") and second in ("-c", "-e", "-"):
        return f"{name} inline"
    if name in _RUNNERS and second.isalpha():
        return f"{name} {second[:24]}"
    return name


def _family(program: str, words: list[str]) -> str:
    if program in ("grep", "rg"):
        return "search"
    if program in _FILTERS:
        if program == "ls":
            return "list"
        return "read"
    if program in _WRITERS or program in ("cd", "echo", "mkdir", "printf", "touch", "true"):
        return "file"
    if program.startswith("git"):
        return "git"
    if program.endswith(" inline") or words == ["python"]:
        return "inline"
    # Tests and scripts often fail, and that says nothing of `gh` or `kubectl`.
    first = words[0]
    is_code = "/" in first or "test" in first or first.rstrip("0123456789.") in _RUNS_CODE
    if is_code:
        return "run"
    return "other"


def _edits(words: list[str]) -> bool:
    if words[0] in ("sed", "perl"):
        return any(word.startswith(("-i", "-pi")) for word in words)
    return words[0] in _WRITERS or words[:2] in (["git", "apply"], ["git", "checkout"])
