"""Turn tree-sitter's trees into nodes. The grammars share most of their names."""

from collections.abc import Callable, Iterable, Iterator

from tree_sitter import Node as Tree

from casel.gates.source import tokens
from casel.gates.source.nodes import Kind, Node, Span, block
from casel.gates.source.parsing import COMMENTS, parse
from casel.gates.source.tokens import text_of

_LEFT_OUT = {
    *COMMENTS,
    *("type_annotation", "type_arguments", "type_parameters", "empty_statement", "lifetime"),
    *("interface_declaration", "type_alias_declaration", "mutable_specifier", "hash_bang_line"),
}
_BLOCKS = {
    *("program", "source_file", "block", "statement_block", "statement_list", "class_body"),
    *("declaration_list", "lexical_declaration", "variable_declaration", "var_declaration"),
    *("const_declaration", "var_spec_list", "import_declaration", "import_spec_list"),
}
# These stand for their first child.
_WRAPPERS = {
    *("expression_statement", "parenthesized_expression", "as_expression", "non_null_expression"),
    *(
        "satisfies_expression",
        "else_clause",
        "literal_element",
        "reference_expression",
        "decorator",
    ),
    *("computed_property_name", "generic_function", "type_cast_expression", "attribute_item"),
    *("unsafe_block", "template_substitution"),
}
# The kind, and the fields that are its children. With none named, all children are.
_PLAIN: dict[str, tuple[Kind, tuple[str, ...]]] = {
    "return_statement": ("return", ()),
    "return_expression": ("return", ()),
    "throw_statement": ("raise", ()),
    "assert_statement": ("assert", ()),
    "await_expression": ("await", ()),
    "array": ("list", ()),
    "array_expression": ("list", ()),
    "tuple_expression": ("list", ()),
    "unit_expression": ("list", ()),
    "slice_pattern": ("list", ()),
    "tuple_pattern": ("list", ()),
    "object": ("map", ()),
    "field_initializer_list": ("map", ()),
    "keyed_element": ("pair", ()),
    "field_initializer": ("pair", ()),
    "index_expression": ("index", ()),
    "subscript_expression": ("index", ("object", "index")),
    "ternary_expression": ("if", ("condition", "consequence", "alternative")),
    "finally_clause": ("finally", ()),
    "try_statement": ("try", ()),
}
_FUNCTIONS = (
    *("function_declaration", "function_expression", "generator_function", "arrow_function"),
    *("generator_function_declaration", "method_definition", "method_declaration", "func_literal"),
    *("function_item", "closure_expression", "lambda_expression"),
)
_CLASSES = (
    *("class_declaration", "abstract_class_declaration", "class", "impl_item", "trait_item"),
    "mod_item",
)
_ASSIGNMENTS = (
    *("assignment_expression", "augmented_assignment_expression", "assignment_statement"),
    *("short_var_declaration", "compound_assignment_expr", "variable_declarator", "var_spec"),
    *("const_spec", "let_declaration", "const_item", "static_item", "public_field_definition"),
    "field_definition",
)
_CASES = ("switch_case", "switch_default", "expression_case", "default_case", "match_arm")
_OPERATORS = {"===": "==", "!==": "!=", "&&": "and", "||": "or", "??": "or", "!": "not", ":=": "="}
_PUNCTUATION = frozenset("(){}[],;\"'`")


def convert(root: Tree) -> Node:
    return _Converter(0).block(root)


class _Converter:
    def __init__(self, offset: int) -> None:
        self._offset = offset  # lines before the text that was parsed

    def span(self, tree: Tree) -> Span:
        return tree.start_point[0] + 1 + self._offset, tree.end_point[0] + 1 + self._offset

    def make(self, kind: Kind, tree: Tree, children: Iterable[Node] = (), name: str = "") -> Node:
        return Node(kind, self.span(tree), children, name)

    def node(self, tree: Tree) -> Node:
        type = tree.type
        if type in tokens.NAMES:
            return self.make("name", tree, name=text_of(tree))
        if method := _METHODS.get(type):
            return method(self, tree)
        if tokens.is_literal(tree):
            return Node("literal", self.span(tree), value=tokens.value_of(tree))
        if type in _WRAPPERS and (inner := _parts(tree)):
            return self.node(inner[0])
        if type in _PLAIN:
            kind, fields = _PLAIN[type]
            children = self.fields(tree, *fields) if fields else self.all(tree)
            if len(children) > 1 or kind not in ("pair", "index", "if"):
                return self.make(kind, tree, children)
        return self.other(tree)

    def all(self, tree: Tree | None) -> list[Node]:
        return [self.node(part) for part in _parts(tree)] if tree else []

    def fields(self, tree: Tree, *names: str) -> list[Node]:
        return [self.node(part) for name in names for part in _field(tree, name)]

    def one(self, tree: Tree, *names: str) -> Node:
        """The first of these fields that is there."""
        part = _first(tree, *names)
        return self.node(part) if part else self.make("list", tree)

    def other(self, tree: Tree) -> Node:
        words = [c.type for c in tree.children if not c.is_named and c.type not in _PUNCTUATION]
        name = " ".join([tree.type, *words]) if tree.child_count else text_of(tree)
        return self.make("other", tree, self.all(tree), name)

    def block(self, tree: Tree) -> Node:
        """Rust's attributes become the decorators of the item that follows."""
        statements: list[Node] = []
        attributes: list[Node] = []
        for part in _parts(tree):
            node = self.node(part)
            if part.type == "attribute_item":
                attributes.append(node)
                continue
            if attributes and node.kind in ("function", "class"):
                children = [*node.children, *attributes]
                node = Node(node.kind, node.span, children, node.name, node.value, node.type)
            elif attributes:
                node = Node("other", node.span, [node, *attributes], "attributed")
            statements.append(node)
            attributes = []
        return block(self.span(tree), statements)

    def body(self, tree: Tree, *names: str) -> Node:
        return block(self.span(_first(tree, *names) or tree), self.fields(tree, *names))

    def function(self, tree: Tree) -> Node:
        given, body = _first(tree, "parameters", "parameter"), self.body(tree, "body")
        parts = []
        if given:
            parts = [given] if given.type == "identifier" else _parts(given)
        params = self.make("list", tree, [param for part in parts for param in self.params(part)])
        result = ""
        if tree.type in ("function_item", "closure_expression") or _first(tree, "result"):
            result = text_of(_first(tree, "result", "return_type"))
        inner = _first(tree, "body")
        if (result and tree.type == "function_item") or (inner and inner.type not in _BLOCKS):
            body = _returning(body)
        marks = [m for p in _parts(tree) if p.type == "modifiers" for m in self.all(p)]
        children = [params, body, *self.fields(tree, "decorator"), *marks]
        receiver = text_of(_first(tree, "receiver")) or None
        name = text_of(_first(tree, "name"))
        return Node("function", self.span(tree), children, name, receiver, result)

    def params(self, tree: Tree) -> list[Node]:
        named = _field(tree, "name") or _field(tree, "pattern") or _field(tree, "left") or [tree]
        type = "" if tree.type.endswith("al_parameter") else text_of(_first(tree, "type"))
        return [
            Node(
                "param",
                self.span(tree),
                own or self.fields(tree, "value", "right"),
                name,
                type=type,
            )
            for part in named
            for name, own in _bound(self.node(part))
            if name != type.lstrip("*&")
        ]

    def class_(self, tree: Tree) -> Node:
        bases = [p for p in _parts(tree) if p.type in ("class_heritage", "superclass")]
        listed = self.make("list", tree, [*map(self.node, bases), *self.fields(tree, "trait")])
        children = [listed, self.body(tree, "body"), *self.fields(tree, "decorator")]
        name = text_of(_first(tree, "name", "type"))
        return Node("class", self.span(tree), children, name, tree.type.partition("_")[0])

    def assign(self, tree: Tree) -> Node:
        if not _first(tree, "right", "value"):
            return self.other(tree)
        targets = self.fields(tree, "left", "name", "pattern", "property")
        target = targets[0] if len(targets) == 1 else self.make("list", tree, targets)
        if not targets:  # Rust's `let _ =`
            target = self.make("name", tree, name="_")
        value = _named(self.one(tree, "right", "value"), target.last_name)
        operator = text_of(_first(tree, "operator")) or "="
        return self.make("assign", tree, [target, value], _OPERATORS.get(operator, operator))

    def pair(self, tree: Tree) -> Node:
        key = self.one(tree, "key")
        if key.kind == "name" and not text_of(tree).startswith("["):
            key = Node("literal", key.span, value=key.name)
        return self.make("pair", tree, [key, _named(self.one(tree, "value"), key.text)])

    def call(self, tree: Tree) -> Node:
        callee = self.one(tree, "function", "constructor", "name", "type")
        if tree.type == "method_invocation" and _first(tree, "object"):
            callee = self.make("attribute", tree, [self.one(tree, "object")], callee.name)
        given = _first(tree, "arguments")
        if given and given.type == "template_string":
            return self.make("call", tree, [callee, self.node(given)])
        return self.make("call", tree, [callee, *self.all(given), *self.fields(tree, "operand")])

    def macro(self, tree: Tree) -> Node:
        """The grammar leaves a macro's or attribute's arguments as tokens. Most are expressions."""
        parts = _parts(tree)
        name = text_of(parts[0]).rpartition("::")[2] if parts else ""
        if tree.type == "macro_invocation":
            name += "!"
        given = next((part for part in parts if part.type == "token_tree"), None)
        arguments = self._expressions(given) if given else self.fields(tree, "value")
        if name == "vec!":
            return self.make("list", tree, arguments)
        return self.make("call", tree, [self.make("name", tree, name=name), *arguments])

    def _expressions(self, given: Tree) -> list[Node]:
        parsed = parse("a.rs", f"const A: A = [{text_of(given)[1:-1]}\n];", remember=False)
        if parsed and isinstance(parsed.tree, Tree) and not parsed.problem:
            inner = _Converter(self.span(given)[0] - 1)
            return inner.all(_first(parsed.tree.named_children[0], "value"))
        return [self.other(given)]

    def attribute(self, tree: Tree) -> Node:
        owner = self.one(tree, "object", "operand", "value", "path", "scope", "package")
        return self.make(
            "attribute", tree, [owner], text_of(_first(tree, "property", "field", "name"))
        )

    def binary(self, tree: Tree) -> Node:
        operator = text_of(_first(tree, "operator"))
        sides = [self.one(tree, "left"), self.one(tree, "right")]
        return self.make("binary", tree, sides, _OPERATORS.get(operator, operator))

    def unary(self, tree: Tree) -> Node:
        operator, operand = tree.children[0].type, self.node(tree.children[-1])
        if operator == "&":
            return operand
        if operator == "-" and operand.kind == "literal" and isinstance(operand.value, int | float):
            return Node("literal", operand.span, value=-operand.value)
        return self.make("unary", tree, [operand], _OPERATORS.get(operator, operator))

    def if_(self, tree: Tree) -> Node:
        parts = [self.one(tree, "condition"), self.body(tree, "consequence")]
        if _first(tree, "alternative"):
            parts.append(self.body(tree, "alternative"))
        return self._after_initializer(tree, self.make("if", tree, parts))

    def switch(self, tree: Tree) -> Node:
        cases = [self.case(p) for p in _parts(_first(tree, "body") or tree) if p.type in _CASES]
        whole = self.make("switch", tree, [self.one(tree, "value"), *cases])
        return self._after_initializer(tree, whole)

    def _after_initializer(self, tree: Tree, node: Node) -> Node:
        first = self.fields(tree, "initializer")
        return block(node.span, [*first, node]) if first else node

    def case(self, tree: Tree) -> Node:
        label = _first(tree, "pattern" if tree.type == "match_arm" else "value")
        statements = [self.node(part) for part in _parts(tree) if part != label]
        labels = self.make("list", tree, map(self.node, _alternatives(label) if label else []))
        return self.make("case", tree, [labels, block(self.span(tree), statements)])

    def loop(self, tree: Tree) -> Node:
        head = next((part for part in _parts(tree) if part.type == "range_clause"), tree)
        if _first(head, "right", "value"):
            parts = [self.one(head, "left", "pattern", "name"), self.one(head, "right", "value")]
        else:
            rest = [self.node(part) for part in _parts(tree) if part != _first(tree, "body")]
            over = rest[0] if len(rest) == 1 else self.make("other", tree, rest)
            parts = [self.make("list", tree), over]
        return self.make("loop", tree, [*parts, self.body(tree, "body")])

    def catch(self, tree: Tree) -> Node:
        name = text_of(_first(tree, "parameter"))
        return self.make("catch", tree, [self.make("list", tree), self.body(tree, "body")], name)

    def several(self, tree: Tree) -> Node:
        parts = self.all(tree)
        return parts[0] if len(parts) == 1 else self.make("list", tree, parts, "tuple")

    def composite(self, tree: Tree) -> Node:
        parts = self.all(_first(tree, "body") or tree)
        is_map = bool(parts) and all(part.kind == "pair" for part in parts)
        return self.make(
            "map" if is_map else "list", tree, parts, text_of(_first(tree, "type", "name"))
        )

    def jump(self, tree: Tree) -> Node:
        return self.make("jump", tree, name=tree.type.partition("_")[0])

    def import_(self, tree: Tree) -> Node:
        if not (source := _first(tree, "source", "path")):  # an `export` of the file's own
            return block(self.span(tree), self.all(tree))
        module, bound = self.node(source).text, []
        waiting = [part for part in _parts(tree) if part != source]
        for part in waiting:
            if part.type in tokens.NAMES or part.type.endswith("_specifier"):
                name, original = (
                    text_of(_first(part, "alias", "name") or part),
                    _first(part, "name"),
                )
                bound.append(Node("name", self.span(part), (), name, text_of(original) or None))
            else:
                waiting += _parts(part)
        if tree.type == "import_spec" and not bound:
            bound = [self.make("name", tree, name=module.rpartition("/")[2])]
        return self.make("import", tree, bound, module)

    def use(self, tree: Tree) -> Node:
        path = _first(tree, "argument") or tree
        bound = [self.make("name", tree, name=name) for name in sorted(self.node(path).names())]
        module = _first(path, "path") if path.type in ("scoped_use_list", "use_as_clause") else path
        return self.make("import", tree, bound, text_of(module).removesuffix("::*"))


_HANDLED: list[tuple[Callable[[_Converter, Tree], Node], Iterable[str]]] = [
    (_Converter.block, _BLOCKS),
    (_Converter.function, _FUNCTIONS),
    (_Converter.class_, _CLASSES),
    (_Converter.assign, _ASSIGNMENTS),
    (_Converter.pair, ["pair"]),
    (_Converter.call, ["call_expression", "new_expression", "type_conversion_expression"]),
    (_Converter.call, ["method_invocation", "annotation", "marker_annotation"]),
    (_Converter.macro, ["macro_invocation", "attribute"]),
    (_Converter.attribute, ["member_expression", "selector_expression", "field_expression"]),
    (_Converter.attribute, ["scoped_identifier", "field_access", "qualified_type"]),
    (_Converter.binary, ["binary_expression"]),
    (_Converter.unary, ["unary_expression"]),
    (_Converter.if_, ["if_statement", "if_expression"]),
    (_Converter.switch, ["switch_statement", "expression_switch_statement", "match_expression"]),
    (_Converter.loop, ["for_statement", "for_in_statement", "while_statement", "for_expression"]),
    (_Converter.loop, ["while_expression", "loop_expression", "enhanced_for_statement"]),
    (_Converter.catch, ["catch_clause"]),
    (_Converter.several, ["expression_list"]),
    (_Converter.composite, ["composite_literal", "literal_value", "struct_expression"]),
    (_Converter.jump, ["break_statement", "continue_statement"]),
    (_Converter.jump, ["break_expression", "continue_expression"]),
    (_Converter.import_, ["import_statement", "export_statement", "import_spec"]),
    (_Converter.use, ["use_declaration"]),
]
_METHODS = {type: method for method, types in _HANDLED for type in types}


def _parts(tree: Tree) -> list[Tree]:
    return [part for part in tree.named_children if part.type not in _LEFT_OUT]


def _field(tree: Tree, name: str) -> list[Tree]:
    return [part for part in tree.children_by_field_name(name) if part.is_named]


def _first(tree: Tree, *names: str) -> Tree | None:
    return next(filter(None, map(tree.child_by_field_name, names)), None)


def _alternatives(label: Tree) -> list[Tree]:
    if label.type in ("expression_list", "match_pattern", "or_pattern"):
        return [each for part in _parts(label) for each in _alternatives(part)]
    return [label]


def _bound(pattern: Node) -> Iterator[tuple[str, tuple[Node, ...]]]:
    """The names that a pattern binds, each with its default. `{a: b = c}` binds only `b`."""
    if pattern.kind == "name":
        yield pattern.name, ()
    elif pattern.name.endswith("assignment_pattern =") and len(pattern.children) == 2:
        yield from ((name, own or pattern.children[1:]) for name, own in _bound(pattern[0]))
    else:
        is_renamed = pattern.name.startswith("pair_pattern")
        for part in pattern.children[is_renamed:]:
            yield from _bound(part)


def _named(value: Node, name: str) -> Node:
    """A function goes by the name that it is assigned to."""
    if value.kind != "function" or not name:
        return value
    return Node("function", value.span, value.children, name, value.value, value.type)


def _returning(node: Node) -> Node:
    """With a `return` before each last expression, which Rust and arrow functions leave out."""
    parts = list(node.children)
    if node.kind in ("block", "case"):
        parts[-1:] = map(_returning, parts[-1:])
    elif node.kind == "switch" or (node.kind == "if" and node[1].kind == "block"):
        parts[1:] = map(_returning, parts[1:])
    elif node.kind in ("return", "loop", "jump"):
        return node
    else:
        return Node("return", node.span, [node])
    return Node(node.kind, node.span, parts)
