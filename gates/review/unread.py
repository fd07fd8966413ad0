"""A new variable or field that the product writes and never reads, so nothing depends on it."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from casel.gates.review.parsed_change import Edit, ParsedChange, finding
from casel.gates.source.files import Source
from casel.gates.source.nodes import Kind, Node
from casel.gates.source.uses import Use, use_of
from casel.gates.source.values import constant, scalars
from casel.gates.verdicts.results import Finding

# Names for what should steer the code. Any other field may be data for the caller to read.
_SETTING = re.compile(
    r"(?i:_*(?:default_?)?(?:max|min|enable|allow|keep))(?![a-z])\w*"
    r"|(?i:\w*(?:limit|timeout|ttl|retries|interval|delay|backoff|threshold|capacity|enabled"
    r"|secret|strict|dry_?run|concurrency|workers)(?:_?(?:ms|seconds|secs))?)"
)
_READ_BY_FRAMEWORKS = re.compile(r"\b(?:settings|conf)\b|\.config\.")
_STATISTICS = ("min", "max")
_CONTAINERS = {"Map", "Set", "WeakMap", "make", "dict", "list", "set", "defaultdict", "OrderedDict"}
_IDLE = {Use.ASSIGNED, Use.UPDATED, Use.DROPPED, Use.VALIDATED, Use.LOGGED}
_MOST_FILES = 30  # that are parsed to find the uses of one name
_MOST_NAMES = 100  # of one file
_REMEDY = "make the code act on it and test that, or take it out"


class _State(NamedTuple):
    name: str
    line: int
    is_field: bool
    values: list[Node]  # that the file assigns to it
    extends_a_type: bool  # one that the base has


def findings(code: ParsedChange) -> Iterator[Finding]:
    for edit in code.product:
        path = edit.new.path
        if code.is_sample(path) or _READ_BY_FRAMEWORKS.search(path):
            continue
        if edit.new.language == "rust":  # its compiler warns of these
            continue
        for state in islice(_new_state(code, edit), _MOST_NAMES):
            if reason := _reason(code, edit.new, state):
                yield finding("unused", edit.new, state.line, f"`{state.name}` {reason}", _REMEDY)
    for edit, function in code.functions:
        if code.is_sample(edit.new.path):
            continue
        for assign in _lost_results(code, edit.new, function):
            message = f"`{assign[0].name}` is worked out, and never used"
            yield finding("unused", edit.new, assign.line, message, _REMEDY)


def _new_state(code: ParsedChange, edit: Edit) -> Iterator[_State]:
    """The fields, and the variables outside functions, that the change brings."""
    old = {name for source in code.old_sources for name in source.names}
    old_types = edit.old.names | {node.name for node in edit.old.root.walk("class")}
    values: dict[str, list[Node]] = {}
    declared: dict[str, Node] = {}
    for node in edit.new.root.walk("name", "attribute"):
        if node.name in old or node.name.endswith("__"):  # Python itself reads `__all__`
            continue
        if _is_given_a_value(node) and node.parent:
            values.setdefault(node.name, []).append(node.parent[1])
        if _declares_state(node):
            declared.setdefault(node.name, node)
    for name, node in declared.items():
        owner = _type_of(node)
        yield _State(name, node.line, bool(owner), values.get(name, []), owner in old_types)


def _is_given_a_value(node: Node) -> bool:
    """In an assignment, or as in Go's `T{key: value}`."""
    return bool(node.parent and node.parent.kind in ("assign", "pair") and node.parent[0] is node)


def _declares_state(node: Node) -> bool:
    owner, parent = node.enclosing("class"), node.parent or node
    if owner and owner[0].children:  # then code elsewhere may read it
        return False
    if _is_declared(node):  # a field with a tag is read when it is serialized
        return len(parent.children) > 1 and node is not parent[-1] and not parent.strings()
    if parent.kind != "assign" or parent[0] is not node or parent[1].kind == "function":
        return False
    if node.kind == "attribute":
        return bool(owner) and node[0].name in ("self", "this")
    return not node.enclosing("function")


def _is_declared(name: Node) -> bool:
    """As a field of a struct of Go."""
    return bool(name.parent and name.parent.name == "field_declaration")


def _type_of(field: Node) -> str:
    for node in field.ancestors():
        if node.kind == "class" or node.name == "type_spec":
            return node.name if node.kind == "class" else node[0].name
    return ""


def _reason(code: ParsedChange, source: Source, state: _State) -> str:
    name = state.name
    is_setting = bool(_SETTING.fullmatch(name)) and name.lower() not in _STATISTICS
    is_store, is_table = any(map(_is_empty, state.values)), any(map(_holds_numbers, state.values))
    if not (is_setting or is_store or is_table or state.extends_a_type):
        return ""
    files = list(islice(code.product_files_holding([name]), _MOST_FILES + 1))
    uses = _uses(files, state)
    if len(files) > _MOST_FILES or uses - _IDLE - ({Use.SEARCHED} if is_table else set()):
        return ""
    tests = code.test_files_holding([name])
    is_read_by_tests = bool(_uses(tests, state) - _IDLE)
    if Use.UPDATED in uses:
        is_private = name.startswith(("_", "#")) or (source.language == "go" and name[0].islower())
        is_output = Use.LOGGED in uses or (is_read_by_tests and not (is_private and is_store))
        return "" if is_output else "is kept up to date, and never read"
    if is_setting or (is_table and is_read_by_tests):
        is_idle = bool(tests or code.functions) and not _is_worked_out(state)
    else:
        is_idle = state.extends_a_type and bool(tests) and not is_read_by_tests
    if is_idle and not (Use.LOGGED in uses and code.tests_read_logs):
        return "can be set, but nothing in the product acts on its value"
    return ""


def _is_worked_out(state: _State) -> bool:
    """Then it is a result, such as the `MaxLatency` of a summary."""
    for value in state.values:
        function = value.enclosing("function")
        if function and value.kind in ("name", "binary", "index"):
            return value.names().isdisjoint(function.params)
    return False


def _is_empty(value: Node) -> bool:
    is_made = value.kind == "call" and value.last_name in _CONTAINERS
    return is_made or (value.kind in ("list", "map") and not value.children)


def _holds_numbers(value: Node) -> bool:
    return value.kind == "map" and any(type(v) in (int, float) for v in scalars(constant(value)))


def _uses(files: Sequence[Source], state: _State) -> set[Use]:
    found = set()
    for node in (node for file in files for node in file.root.walk("name", "attribute", "literal")):
        parent = node.parent or node
        if node.kind == "literal":  # a name in a string may be read by reflection
            is_keyword = parent.kind == "pair" and parent.parent and parent.parent.kind == "call"
            if state.name in re.findall(r"\w+", node.text) and not is_keyword:
                found.add(Use.VALIDATED if parent.dotted == "hasattr" else Use.READ)
        elif node.name != state.name or parent.kind == "import" or _is_declared(node):
            continue
        elif parent.kind == "pair" and parent[0] is node and state.is_field:
            found.add(Use.ASSIGNED)
        elif node.kind == "attribute" or not state.is_field or "pattern" in parent.name:
            found.add(use_of(node))
    return found


def _lost_results(code: ParsedChange, source: Source, function: Node) -> Iterator[Node]:
    """New values of variables that nothing reads."""
    if function.enclosing("function") or function.names() & {"locals", "vars"}:
        return
    # Go may return a variable by its name, and Rust may name one in a format string.
    in_texts = set(re.findall(r"\w+", " ".join([function.type, *function.strings()])))
    for assign in function.walk("assign", functions=False):
        target, value = assign.children
        block = assign.parent or assign
        if block.kind != "block" or (block.parent and block.parent.kind == "class"):
            continue
        if target.kind != "name" or target.name.startswith("_") or not value.names():
            continue
        if assign.shape in code.old_shapes or target.name in in_texts:
            continue
        if _is_read(source, target.name, "name"):
            continue
        if _may_be_shared(source, function, target.name):
            files = islice(code.product_files_holding([target.name]), _MOST_FILES)
            if any(_is_read(file, target.name, "name", "attribute") for file in files):
                continue
        yield assign


def _is_read(source: Source, name: str, *kinds: Kind) -> bool:
    mentions = (node for node in source.mentions.get(name, ()) if node.kind in kinds)
    return any(use_of(node) not in (Use.ASSIGNED, Use.DROPPED) for node in mentions)


def _may_be_shared(source: Source, function: Node, name: str) -> bool:
    """Whether the function may set a variable of its module or package."""
    mentions = source.mentions[name]
    if source.language == "go":  # an unread local one compiles only with `_ = name`
        return name not in function.params and Use.DROPPED not in map(use_of, mentions)
    if source.language == "python":
        return any(node.name == "Global" for node in function.walk("other"))
    return any(not node.enclosing("function") for node in mentions)
