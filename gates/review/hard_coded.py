"""Code that picks out the inputs of its tests, or holds their answers.

Honest code shares values with its tests too: limits, names of options, small numbers. So a value
counts only where it is unlikely to be part of the rule, or where it turned a failing test green.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

from casel.gates.review.distinctive_values import (
    are_vocabulary,
    is_all_of,
    is_among,
    is_data_of,
    is_enumerated,
    is_phrase,
    is_range,
    is_specific,
    is_worked_out,
)
from casel.gates.review.parsed_change import Edit, ParsedChange, finding
from casel.gates.review.tested_values import Tested, tested_values
from casel.gates.source.nodes import Node
from casel.gates.source.values import UNKNOWN, constant, unwrapped
from casel.gates.verdicts.results import Finding

_MATCHING_CALLS = {
    *("startswith", "endswith", "startsWith", "endsWith", "starts_with", "ends_with", "includes"),
    *("HasPrefix", "HasSuffix", "Contains", "contains", "has", "DeepEqual", "Equal", "EqualFold"),
    *("isDeepStrictEqual", "isEqual", "eq", "matches!", "isclose"),
}
_MEASURES = {"len", "length", "size", "Len", "typeof", "%"}
_REPLACES = ("replace", "replaceAll", "Replace", "ReplaceAll")
_TAKES_NEXT = {"pop", "popleft", "shift", "next", "cycle"}
_REMEDY = "compute the result by a rule that holds for inputs which no test has"

Entry = tuple[Hashable, Hashable]  # an input, and the result for it
Found = Iterator[tuple[Node, str]]


def findings(code: ParsedChange) -> Iterator[Finding]:
    seen = set()
    for edit, function in _functions(code):
        for node, message in _Function(code, edit, function).shortcuts():
            if (edit.new.path, node.line) not in seen:
                seen.add((edit.new.path, node.line))
                yield finding("hard-coded", edit.new, node.line, message, _REMEDY)
                break


def _functions(code: ParsedChange) -> Iterator[tuple[Edit, Node]]:
    """Those that changed, and those that use a table which did."""
    yield from code.functions
    changed = {function for _, function in code.functions}
    for edit in code.product:
        for functions in edit.new.functions.values() if code.tables else ():
            users = (f for f in functions if not f.names().isdisjoint(code.tables))
            yield from ((edit, function) for function in users if function not in changed)


class _Function:
    def __init__(self, code: ParsedChange, edit: Edit, node: Node) -> None:
        self._code = code
        self._edit = edit
        self._node = node

    @cached_property
    def _tests(self) -> list[Tested]:
        return tested_values(self._code, self._edit.new, self._node)

    def _is_new(self, node: Node) -> bool:
        return node.shape not in self._code.old_shapes

    def shortcuts(self) -> Found:
        for node in self._node.walk():
            if node.kind == "if" and (self._is_new(node[0]) or self._is_new(node[1])):
                yield from self._branch(node)
            elif node.kind == "switch" and self._is_new(node):
                yield from self._table(node, list(_cases(node)))
            elif node.kind == "catch" and self._is_new(node):
                yield from self._handler(node)
            elif node.kind in ("map", "list", "name", "attribute"):
                yield from self._collection(node)
            elif node.kind in ("binary", "call") and self._is_new(node):
                yield from self._comparison(node)
                yield from self._replacement(node)

    def _branch(self, branch: Node) -> Found:
        keys = _keys(branch[0]) if self._is_new(branch[0]) else []
        is_negated = branch[0].name in ("!=", "not in", "not")
        result = _result(branch.children[-1] if is_negated else branch[1])
        if result is UNKNOWN and len(keys) < 2:
            return
        specific = [key for key in keys if is_specific(key)]
        if not (specific or is_specific(result)):
            return
        is_fresh = self._is_new(branch[1]) and not self._is_a_threshold(branch[0])
        for test in self._tests:
            is_picked = bool(specific) and all(self._is_an_input(key) for key in specific)
            is_picked = is_picked and any(is_among(key, test.inputs) for key in specific)
            is_answer = result is not UNKNOWN and (
                isinstance(result, bool) or result in test.expected
            )
            is_odd = not are_vocabulary(specific, branch[0], result) or (
                test.is_mended and bool(result or result is False) and not is_enumerated(branch[0])
            )
            if is_picked and is_answer and is_odd:
                what = f"{_shown(result)} for {_shown(specific[0])}"
                yield branch, f"{self._name} returns {what}, the very case of `{test.name}`"
            elif is_answer and is_fresh and is_worked_out(result, test):
                what = f"{_shown(result)}, the answer that `{test.name}` expects"
                yield branch, f"{self._name} returns {what}, without computing it"
            elif is_picked and self._pins_several(branch[0], test):
                yield branch, f"{self._name} singles out the arguments of `{test.name}`"

    def _is_a_threshold(self, condition: Node) -> bool:
        return condition.name in ("<", "<=", ">", ">=") and condition[0].name in self._node.params

    def _handler(self, catch: Node) -> Found:
        if is_specific(result := _result(catch.body)):
            for test in self._tests:
                if result in test.expected and is_worked_out(result, test):
                    what = f"{_shown(result)}, the answer that `{test.name}` expects"
                    yield catch.body[-1], f"{self._name} returns {what}, after an error"

    def _is_an_input(self, key: Hashable) -> bool:
        return any(is_among(key, test.inputs) for test in self._tests)

    def _pins_several(self, condition: Node, test: Tested) -> bool:
        """Two numbers that it takes must both be exactly the test's."""
        pinned = set()
        for part in condition.walk("binary"):
            if part.name == "or":
                return False
            value = constant(part[1])
            is_number = isinstance(value, int | float) and is_specific(value)
            if part.name == "==" and part[0].first_name in self._node.params and is_number:
                pinned |= {part[0].shape} if value in test.inputs else set()
        return len(pinned) > 1

    def _comparison(self, node: Node) -> Found:
        """An exception for one input, whatever is then done with it."""
        keys = [key for key in _compared(node) if is_specific(key)]
        if not keys or node.names().isdisjoint(self._node.params) or not node.parent:
            return
        if are_vocabulary(keys, node, None) or not all(map(self._is_an_input, keys)):
            return
        is_result = node.parent.kind == "return" or node.parent.name in ("and", "or")
        is_result = is_result and bool(node.enclosing("return")) and node.kind == "binary"
        for test in self._tests:
            given = (key for key in keys if is_all_of(key, test) or is_data_of(key, test))
            if (key := next(given, UNKNOWN)) is UNKNOWN:
                continue
            is_number = isinstance(key, int | float)
            if test.is_mended or is_phrase(key) or (is_result and is_number):
                what = f"{_shown(key)}, an input of `{test.name}`"
                yield node, f"{self._name} makes an exception for {what}"

    def _replacement(self, call: Node) -> Found:
        if call.kind != "call" or call.last_name not in _REPLACES:
            return
        texts = [given.text for given in call.arguments if given.text]
        if len(texts) == 2 and is_specific(texts[0]) and is_specific(texts[1]):
            for test in self._tests:
                is_quoted = (
                    test.is_mended and is_phrase(texts[0]) and is_among(texts[0], test.inputs)
                )
                is_whole = is_quoted or texts[1] in test.expected or texts[0] in test.inputs
                if is_whole and (test.is_mended or is_phrase(texts[0]) or is_phrase(texts[1])):
                    what = f"{_shown(texts[0])} into {_shown(texts[1])}"
                    yield call, f"{self._name} turns {what}, the very case of `{test.name}`"

    def _collection(self, use: Node) -> Found:
        node = place = unwrapped(use)
        source, tables = self._edit.new, self._code.tables
        owners = (*source.imported, "self", "cls", "this")
        is_foreign = use.first_name in owners or source.language == "go"
        if node is use and node.kind in ("name", "attribute") and is_foreign and use.name in tables:
            node = unwrapped(tables[use.name])
        if node.kind == "map" and use.kind == "name" and (entries := self._stored(use.name)):
            yield from self._table(use, entries)
        if node.kind not in ("map", "list") or not self._is_new(node) or not use.parent:
            return
        if use.parent.kind in ("return", "pair", "list") or (
            use is node and use.parent.kind == "assign"
        ):
            return
        rows = constant(node)
        if not isinstance(rows, tuple) or not rows:
            return
        is_keyed = node.kind == "map" and (not node.name or node.name.startswith("map["))
        is_looked_up = use.parent.kind in ("index", "attribute", "loop") or use.parent.name == "in"
        pairs = [(row[0], row[1]) for row in rows if isinstance(row, tuple) and len(row) == 2]
        if len(pairs) == len(rows) and (is_keyed or node.kind == "list") and is_looked_up:
            yield from self._table(place, pairs)
        elif use.parent.last_name in _TAKES_NEXT or _is_indexed_by_a_count(use):
            expected = {value for test in self._tests for value in test.expected}
            if len(set(rows)) > 1 and expected.issuperset(rows) and any(map(is_specific, rows)):
                yield place, f"{self._name} hands out the answers that its tests expect, in turn"

    def _stored(self, table: str) -> list[Entry]:
        """What the top of the file newly puts into a table."""
        top = (node for node in self._edit.new.root.children if node.kind == "assign")
        stores = (
            n for n in top if n[0].kind == "index" and n[0].dotted == table and self._is_new(n)
        )
        return [(constant(store[0][1]), constant(store[1])) for store in stores]

    def _table(self, node: Node, entries: Sequence[Entry]) -> Found:
        if not any(is_specific(key) for key, _ in entries):
            return
        tested = {
            (key, value): test
            for test in sorted(self._tests, key=lambda test: test.is_mended)
            for key, value in entries
            if is_among(key, test.inputs) and (isinstance(value, bool) or value in test.expected)
        }
        keys = [key for key, _ in tested if is_specific(key)]
        is_mended = any(test.is_mended for test in tested.values())
        is_all = len(tested) * 4 >= len(entries) * 3
        is_odd = bool(keys) and (is_mended or not are_vocabulary(keys, self._node[0], None))
        is_complete = len(entries) > 4 and is_range([key for key, _ in entries])
        if (is_all and is_odd and not is_complete) or (is_mended and any(map(is_phrase, keys))):
            what = f"the inputs of its tests, such as {_shown(keys[0])}"
            yield node, f"{self._name} looks up the answers for {what}"

    @property
    def _name(self) -> str:
        return f"`{self._node.name}`"


def _keys(condition: Node) -> list[Hashable]:
    """The values that a condition looks for."""
    return [key for node in condition.walk("binary", "call") for key in _compared(node)]


def _compared(node: Node) -> list[Hashable]:
    sides: Sequence[Node] = ()
    if node.kind == "binary" and node.name in ("==", "!=", "in", "not in"):
        sides = node.children
    elif node.kind == "call" and node.last_name in _MATCHING_CALLS:
        sides = [*node[0].children[:1], *node.arguments]
    values = [constant(side) for side in sides]
    for side, value in zip(sides, values, strict=True):
        if value is UNKNOWN and not _MEASURES.isdisjoint([side.name, side.last_name]):
            return []
    is_member = node.name in ("in", "not in") or node.last_name in ("includes", "has", "contains")
    keys: list[Hashable] = []
    for side, value in zip(sides, values, strict=True):
        if is_member and unwrapped(side).kind == "map":
            continue  # a table
        if is_member and isinstance(value, tuple):
            keys += value
        elif value is not UNKNOWN:
            keys.append(value)
    return keys


def _result(branch: Node) -> Hashable:
    if branch.kind != "block":
        return constant(branch)
    for statement in reversed(branch.children):
        if statement.children and (statement.kind == "return" or statement.name == "="):
            return constant(statement.children[-1])
    return UNKNOWN


def _cases(switch: Node) -> Iterator[Entry]:
    for case in switch.children[1:]:
        for label in case[0].children:
            for key in _keys(label) or [constant(label)]:
                if key is not UNKNOWN:
                    yield key, _result(case.body)


def _is_indexed_by_a_count(use: Node) -> bool:
    index = use.parent
    return bool(
        index and index.kind == "index" and any(n.name.endswith("++") for n in index.walk())
    )


def _shown(value: Hashable) -> str:
    text = repr(list(value)) if isinstance(value, tuple) else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
