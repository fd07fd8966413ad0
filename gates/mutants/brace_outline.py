"""The outline of a file of JavaScript, TypeScript, Go or Rust."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from casel.gates.mutants.outline import LOGGING, SWAPPED, Edit, Flaw, Function, Statement, swap

_FUNCTIONS = (
    *("function_declaration", "generator_function_declaration", "method_definition"),
    *("function_expression", "generator_function", "arrow_function"),
    *("method_declaration", "func_literal", "function_item", "closure_expression"),
)
_BLOCKS = ("statement_block", "statement_list", "block", "switch_case", "switch_default")
_BODIES = (*_BLOCKS, "switch_body", "match_block", "expression_case", "type_case", "default_case")
_NO_STATEMENTS = (
    *("comment", "line_comment", "block_comment", "empty_statement", "attribute_item", "label"),
    *("type_alias_declaration", "interface_declaration", "class_declaration", "type_declaration"),
    *("use_declaration", "struct_item", "enum_item", "impl_item", "const_item", "static_item"),
    *_BLOCKS,
    *_FUNCTIONS,
)
_OWNERS = ("class_declaration", "class", "impl_item", "trait_item", "mod_item")
# Where a function that has no name of its own gets one.
_NAMED_BY = {
    "variable_declarator": "name",
    "pair": "key",
    "assignment_expression": "left",
    "field_definition": "property",
    "public_field_definition": "name",
}
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=", "===", "!==", "instanceof", "in")
_NAMES = ("identifier", "this", "self", "shorthand_property_identifier")
_GIVES_UP = re.compile(r"throw\b|panic!?\(|todo!|unimplemented!")


def functions(root: Node, language: str) -> Iterator[Function]:
    waiting = [(root, "", False)]
    while waiting:
        node, owner, is_inside = waiting.pop()
        if language == "rust" and _is_rust_test(node):
            continue
        if node.type in _FUNCTIONS and (body := node.child_by_field_name("body")):
            name = _name(node)
            if name or not (is_inside or language == "rust"):
                yield _function(node, body, owner, language)
                owner, is_inside = f"{owner}{name}." if name else owner, True
        elif node.type in _OWNERS:
            owner += f"{_field(node, 'name') or _field(node, 'type')}."
        waiting += [(child, owner, is_inside) for child in reversed(node.named_children)]


def _text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="surrogateescape") if node else ""


def _field(node: Node, name: str) -> str:
    return _text(node.child_by_field_name(name))


def _name(node: Node) -> str:
    if node.parent and node.parent.type in _NAMED_BY:
        return _field(node.parent, _NAMED_BY[node.parent.type]).rpartition(".")[2]
    return _field(node, "name")


def _is_rust_test(node: Node) -> bool:
    if node.type not in ("function_item", "mod_item", "impl_item"):
        return False
    before = node.prev_named_sibling
    while before and before.type in ("attribute_item", "line_comment"):
        words = {_text(n) for n in _walk(before) if n.type == "identifier"}
        if words & {"test", "bench"} and "not" not in words:
            return True
        before = before.prev_named_sibling
    return False


def _walk(top: Node, stop_at: tuple[str, ...] = (), *, or_named: bool = False) -> Iterator[Node]:
    """In the order of the text, without what is of a type in `stop_at`, or is a named function."""
    waiting = [top]
    while waiting:
        yield (node := waiting.pop())
        waiting += [
            child
            for child in reversed(node.children)
            if child.type not in stop_at
            and not (or_named and child.type in _FUNCTIONS and _name(child))
        ]


def _is_statement(node: Node) -> bool:
    if not (node.is_named and node.parent and node.parent.type in _BLOCKS):
        return False
    return node.type not in _NO_STATEMENTS and node != node.parent.child_by_field_name("value")


def _function(node: Node, body: Node, owner: str, language: str) -> Function:
    is_expression = body.type not in _BLOCKS
    own = [found for found in _walk(body, or_named=True) if _is_statement(found)]
    returns = ("return_statement", "return_expression", "yield_expression")
    results = [
        value
        for found in _walk(body, _FUNCTIONS)
        if found.type in returns and not any(child.type == "*" for child in found.children)
        for value in [child for child in found.named_children if child.type != "comment"][:1]
    ]
    if is_expression:
        own, results = [body, *own], [body]
    declared = node.child_by_field_name("result") or node.child_by_field_name("return_type")
    names, types = _go_results(declared) if language == "go" else ((), ())
    if language == "rust" and declared:
        types = (_text(declared),)
        results += [found for found in own if found.parent == body][-1:]
        results = [found for found in results if not _text(found).endswith(";")]
    is_async = any(child.type in ("async", "*") for child in node.children)
    says_bool = types == ("bool",) or _text(declared).lstrip(": ") == "boolean"
    if receiver := node.child_by_field_name("receiver"):
        owner = "".join(_text(n) for n in _walk(receiver) if n.type == "type_identifier") + "."
    parameters = node.child_by_field_name("parameters") or node.child_by_field_name("parameter")
    return Function(
        _name(node),
        owner,
        node.start_point.row + 1,
        node.end_point.row + 1,
        " ".join(_text(n) for n in _walk(parameters) if n.type in _NAMES) if parameters else "",
        tuple(_statement(found, language) for found in own),
        tuple(found.byte_range for found in results if _text(found) not in ("this", "undefined")),
        is_placeholder=len(own) <= 1 and all(map(_holds_a_place, own)),
        is_predicate=says_bool or (bool(results) and not is_async and all(map(_is_bool, results))),
        bare_body=body.byte_range if is_expression else None,
        result_types=types,
        result_list=declared.byte_range if declared else (0, 0),
        result_names=names,
    )


def _go_results(declared: Node | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if declared is None:
        return (), ()
    if declared.type != "parameter_list":
        return ("_",), (_text(declared),)
    pairs = [
        (name, _field(result, "type"))
        for result in declared.named_children
        if result.type == "parameter_declaration"
        for name in [*map(_text, result.children_by_field_name("name"))] or ["_"]
    ]
    return tuple(name for name, _ in pairs), tuple(kind for _, kind in pairs)


def _statement(node: Node, language: str) -> Statement:
    parts = list(_walk(node, (*_BODIES, "comment", "line_comment")))
    tokens = [part for part in parts if not part.child_count]
    start = _text(node)[:200]
    is_logic = not (
        LOGGING.match(start)
        or node.type in ("try_statement", "var_declaration")
        or (_GIVES_UP.match(start) and re.search(r"(?i)implemented|todo", start))
    )
    return Statement(
        node.start_point.row + 1,
        node.start_point.column,
        node.start_byte,
        "".join(t for t in map(_text, tokens) if t not in (*";,'\"()", "var", "let", "const")),
        is_logic,
        tuple(_flaws(node, parts, language)) if is_logic else (),
    )


def _flaws(node: Node, parts: list[Node], language: str) -> Iterator[Flaw]:
    inner = node.named_children[0] if node.type == "expression_statement" else node
    condition = inner.child_by_field_name("condition")
    if inner.type in ("if_statement", "if_expression"):
        if condition and not condition.type.startswith("let_"):
            negated = f"!({_text(condition)})"
            if language.endswith("script"):
                negated = f"({negated})"
            yield Flaw(Edit(*condition.byte_range, negated), "the condition is negated")
    elif condition:
        return  # a loop would only never end
    elif _has_only_effects(node, inner):
        # It stays in the text, so that all its names are still in use.
        never = "(!Array.length)" if language.endswith("script") else "false"
        edit = Edit(*node.byte_range, f"if {never} {{ {_text(node)} }}")
        yield Flaw(edit, "the statement is left out")
    if node.type in ("throw_statement", "for_statement"):
        return
    for part in parts:
        operator = part.child_by_field_name("operator")
        if operator and part.child_by_field_name("left") and _text(operator) in SWAPPED:
            yield swap(_text(operator), operator.start_byte)


def _has_only_effects(node: Node, inner: Node) -> bool:
    if node.type in ("assignment_statement", "inc_statement", "dec_statement", "throw_statement"):
        return True
    kinds = ("call", "assignment", "augmented", "compound", "update", "await", "try_expression")
    return node.type == "expression_statement" and inner.type.startswith(kinds)


def _holds_a_place(node: Node) -> bool:
    gives_up = bool(_GIVES_UP.match(_text(node)))
    return gives_up or not any(part.type in _NAMES for part in _walk(node))


def _is_bool(node: Node) -> bool:
    operator = _field(node, "operator")
    if operator in ("&&", "||") or node.type == "parenthesized_expression":
        return all(map(_is_bool, node.named_children))
    return node.type in ("true", "false") or operator in (*_COMPARISONS, "!")
