"""Make mutants: the text of a file, with one function broken in one way."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from tree_sitter import Node

from casel.gates.mutants.changed import Changed
from casel.gates.mutants.outline import Edit, Statement

How = Literal["wrong", "lost", "empty"]

_RUST_NUMBER = re.compile(r"[iu](8|16|32|64|128|size)")
_RUST_WRAPPER = re.compile(
    r"(?s)(?:\w+::)*(Option|Result|Vec)<\s*([^,<>]+(?:<[^<>]*>)?)\s*(?:,.*)?>"
)
_RUST_WRONG = {
    "bool": "!v",
    "f32": "v * 1.5 + 1.0",
    "f64": "v * 1.5 + 1.0",
    "String": "v.chars().map(|c| if c == 'x' { 'y' } else { 'x' }).collect::<String>() "
    '+ if v.is_empty() { "x" } else { "" }',
}


class Mutant(NamedTuple):
    path: str
    text: str
    line: int
    words: str  # completes "the tests pass when ..."


def trap(changed: Changed, statement: Statement) -> Mutant:
    """Shows whether a statement is run at all."""
    fail = {
        "python": 'raise SystemError("casel")',
        "go": 'panic("casel")',
        "rust": 'panic!("casel")',
    }.get(changed.parsed.language, 'throw new Error("casel")')
    return _mutant(changed, [_before(changed, statement, fail)], "it raises an error")


def empty(changed: Changed) -> Mutant:
    function, language = changed.function, changed.parsed.language
    leave = "return"
    if language == "typescript" and function.results:
        leave = "return undefined as any"
    elif language == "rust" and function.result_types:
        is_result = "Result" in function.result_types[0].partition("<")[0]
        leave = "return Ok(Default::default())" if is_result else "return Default::default()"
    edits = [*_named_results(changed)[1], _before(changed, function.statements[0], leave)]
    return _mutant(changed, edits, "it does nothing")


def constant(changed: Changed, answer: bool) -> Mutant:
    word = str(answer) if changed.parsed.language == "python" else str(answer).lower()
    edit = _before(changed, changed.function.statements[0], f"return {word}")
    return _mutant(changed, [edit], f"it always returns {word}")


def wrong_result(changed: Changed, how: How = "wrong") -> Mutant | None:
    """It returns another value of the same type and shape; None if it returns no values.

    "lost" puts nothing in place of each value that could be changed so. "empty" empties a
    collection, and is "wrong" for other values.
    """
    make = {"python": _python, "go": _go, "rust": _rust}.get(changed.parsed.language, _javascript)
    if not (edits := make(changed, how)):
        return None
    return _mutant(changed, edits, f"its result is {how}")


def of_statements(changed: Changed, statements: Sequence[Statement], count: int) -> list[Mutant]:
    """Spread over the statements, with a second flaw of one only when each has had its first."""
    flawed = [statement for statement in statements if statement.flaws]
    step = max(1, len(flawed) // count)
    choices = [(s, s.flaws[0]) for s in flawed[::step]]
    choices += [(s, flaw) for s in flawed for flaw in s.flaws[1:]]
    return [
        _mutant(changed, [flaw.edit], f"{flaw.words} in line {s.line}")._replace(line=s.line)
        for s, flaw in choices[:count]
    ]


def _mutant(changed: Changed, edits: Sequence[Edit], words: str) -> Mutant:
    data = changed.parsed.data
    for start, end, text in sorted(edits, key=lambda edit: edit.start)[::-1]:
        data = data[:start] + text.encode(errors="surrogateescape") + data[end:]
    text = data.decode(errors="surrogateescape")
    return Mutant(changed.path, text, changed.function.line, words)


def _before(changed: Changed, statement: Statement, code: str) -> Edit:
    """Run `code` first. A condition keeps a compiler from calling the rest unreachable."""
    data, at, language = changed.parsed.data, statement.start, changed.parsed.language
    if language == "python":
        indent = data[at - statement.column : at]
        return Edit(at, at, f"{code}; " if indent.strip() else f"{code}\n{indent.decode()}")
    if language in ("go", "rust"):
        return Edit(at, at, f"if true {{ {code}; }}; ")
    guarded = f"if (Array.length) {{ {code}; }} "
    if (body := changed.function.bare_body) and body[0] == at:
        old = data[slice(*body)].decode(errors="surrogateescape")
        return Edit(*body, f"{{ {guarded}return {old}; }}")
    return Edit(at, at, guarded)


def _helper(language: str) -> str:
    return Path(__file__).with_name("wrong").joinpath(f"{language}.txt").read_text()


def _wrapped(changed: Changed, before: str, after: str) -> list[Edit]:
    return [
        edit
        for start, end in changed.function.results
        for edit in (Edit(start, start, before), Edit(end, end, after))
    ]


def _python(changed: Changed, how: How) -> list[Edit]:
    top = changed.function.top
    edits = _wrapped(changed, " _casel_result((", f"), {how!r})")
    return edits and [Edit(top, top, _helper("python")), *edits]


def _javascript(changed: Changed, how: How) -> list[Edit]:
    helper, end = _helper("javascript"), len(changed.parsed.data)
    if changed.parsed.language == "typescript":  # its types are written as comments
        helper = helper.replace("/*<T>*/", "<T>").replace("/*", "").replace("*/", "")
    edits = _wrapped(changed, " caselResult((", f"), {json.dumps(how)})")
    return edits and [*edits, Edit(end, end, helper)]


def _named_results(changed: Changed) -> tuple[list[str], list[Edit]]:
    """Go can only change, or leave out, results that have names."""
    function = changed.function
    names = [f"casel{at}" if n == "_" else n for at, n in enumerate(function.result_names)]
    if not names:
        return [], []
    declared = ", ".join(map(" ".join, zip(names, function.result_types, strict=True)))
    return names, [Edit(*function.result_list, f" ({declared})")]


def _go(changed: Changed, how: How) -> list[Edit]:
    function, root = changed.function, changed.parsed.tree
    names, edits = _named_results(changed)
    values = [
        name for name, kind in zip(names, function.result_types, strict=True) if kind != "error"
    ]
    if not values or not isinstance(root, Node):
        return []
    clause = next((n.end_byte for n in root.children if n.type == "package_clause"), 0)
    first, end = function.statements[0].start, len(changed.parsed.data)
    return [
        Edit(clause, clause, '; import caselreflect "reflect"; import caselunsafe "unsafe"'),
        *edits,
        Edit(first, first, f"defer caselResult(&{values[0]}, {json.dumps(how)}); "),
        Edit(end, end, _helper("go")),
    ]


def _rust(changed: Changed, how: How) -> list[Edit]:
    kind = "".join(changed.function.result_types)
    if not (wrong := _rust_wrong(kind, how)):
        return []
    return _wrapped(changed, f" {{ let v: {kind} = ", f"; {wrong} }}")


def _rust_wrong(kind: str, how: How) -> str:
    """An expression in `v`, for the types that are known by name."""
    wrapper = _RUST_WRAPPER.fullmatch(kind)
    if wrapper and wrapper[1] != "Vec":
        inner = _rust_wrong(wrapper[2].strip(), how)
        return inner and f"v.map(|v| {inner})"
    wrong = "v ^ 1" if _RUST_NUMBER.fullmatch(kind) else _RUST_WRONG.get(kind, "")
    if wrapper and (inner := _rust_wrong(wrapper[2].strip(), "wrong")):
        items = f"v.into_iter().map(|v| {inner}).collect::<Vec<_>>()"
        wrong = f"if v.is_empty() {{ vec![Default::default()] }} else {{ {items} }}"
    is_default = how == "lost" or (how == "empty" and wrapper)
    return "{ let _ = v; Default::default() }" if wrong and is_default else wrong
