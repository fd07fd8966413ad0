"""Turn Python's `ast` into nodes."""

import ast
from collections.abc import Iterable

from casel.gates.source.nodes import Kind, Node, Span, block

_OPERATORS = {
    "Eq": "==",
    "NotEq": "!=",
    "Is": "==",
    "IsNot": "!=",
    "In": "in",
    "NotIn": "not in",
    "Lt": "<",
    "LtE": "<=",
    "Gt": ">",
    "GtE": ">=",
    "And": "and",
    "Or": "or",
    "Not": "not",
    "Add": "+",
    "Sub": "-",
    "Mult": "*",
    "Div": "/",
    "Mod": "%",
    "USub": "-",
}
_LEFT_OUT = (ast.expr_context, ast.operator, ast.cmpop)


def convert(module: ast.Module) -> Node:
    return _block(module.body, (1, 1))


def _block(statements: list[ast.stmt], span: Span) -> Node:
    def does_nothing(statement: ast.stmt) -> bool:
        is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        return is_text or isinstance(statement, ast.Pass)

    if statements:
        span = (statements[0].lineno, statements[-1].end_lineno or 0)
    return block(span, [_node(each, span) for each in statements if not does_nothing(each)])


def _nodes(trees: Iterable[ast.AST | None], span: Span) -> list[Node]:
    return [_node(tree, span) for tree in trees if tree and not isinstance(tree, _LEFT_OUT)]


def _operator(operator: ast.AST) -> str:
    return _OPERATORS.get(type(operator).__name__, type(operator).__name__)


def _node(tree: ast.AST, span: Span) -> Node:
    """`span` stands in where the tree has no lines of its own."""
    span = (getattr(tree, "lineno", span[0]), getattr(tree, "end_lineno", span[1]))
    found = _statement(tree, span) if isinstance(tree, ast.stmt) else _expression(tree, span)
    if found:
        return found
    return Node("other", span, _nodes(ast.iter_child_nodes(tree), span), type(tree).__name__)


def _expression(tree: ast.AST, span: Span) -> Node | None:
    def make(kind: Kind, *parts: ast.AST | None, name: str = "") -> Node:
        return Node(kind, span, _nodes(parts, span), name)

    match tree:
        case ast.Name():
            return Node("name", span, name=tree.id)
        case ast.Constant(value=bytes() as data):
            return Node("literal", span, value=data.decode("latin-1"))
        case ast.Constant(value=int() as number) if number.bit_length() > 4000:
            return Node("literal", span, value=hex(number))  # too long for `repr`
        case ast.Constant(value=str() | int() | float() | None as value):
            return Node("literal", span, value=value)
        case ast.Attribute():
            return make("attribute", tree.value, name=tree.attr)
        case ast.Call():
            return make("call", tree.func, *tree.args, *tree.keywords)
        case ast.keyword():
            key = Node("literal", span, value=tree.arg)
            return Node("pair", span, [key, _node(tree.value, span)])
        case ast.Subscript():
            return make("index", tree.value, tree.slice)
        case ast.List() | ast.Tuple() | ast.Set():
            return make("list", *tree.elts, name=type(tree).__name__.lower())
        case ast.Dict():
            pairs = zip(tree.keys, tree.values, strict=True)
            return Node("map", span, [make("pair" if k else "other", k, v) for k, v in pairs])
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float())):
            value = _node(tree.operand, span).value
            return Node("literal", span, value=-value if isinstance(value, int | float) else value)
        case ast.UnaryOp():
            return make("unary", tree.operand, name=_operator(tree.op))
        case ast.BinOp():
            return make("binary", tree.left, tree.right, name=_operator(tree.op))
        case ast.BoolOp():
            return _joined(_operator(tree.op), _nodes(tree.values, span), span)
        case ast.Compare():
            sides = zip(tree.ops, [tree.left, *tree.comparators], tree.comparators, strict=False)
            each = [make("binary", a, b, name=_operator(op)) for op, a, b in sides]
            return _joined("and", each, span)
        case ast.IfExp():
            return make("if", tree.test, tree.body, tree.orelse)
        case ast.Await():
            return make("await", tree.value)
        case ast.NamedExpr():
            return make("assign", tree.target, tree.value, name="=")
        case ast.Lambda():
            body = block(span, [make("return", tree.body)])
            return Node("function", span, [_params(tree.args, span), body])
        case ast.MatchValue():
            return _node(tree.value, span)
        case ast.MatchOr() | ast.MatchSequence():
            return make("list", *tree.patterns)
        case ast.withitem(optional_vars=None):
            return _node(tree.context_expr, span)
        case ast.withitem():
            return make("assign", tree.optional_vars, tree.context_expr, name="=")
        case ast.ExceptHandler():
            types = tree.type.elts if isinstance(tree.type, ast.Tuple) else [tree.type]
            parts = [make("list", *types), _block(tree.body, span)]
            return Node("catch", span, parts, tree.name or "")
        case ast.match_case():
            span = (tree.pattern.lineno, tree.body[-1].end_lineno or 0)
            return Node(
                "case", span, [make("list", tree.pattern, tree.guard), _block(tree.body, span)]
            )
    return None


def _statement(tree: ast.stmt, span: Span) -> Node | None:
    def make(kind: Kind, *parts: ast.AST | Node | list[ast.stmt] | None, name: str = "") -> Node:
        children = []
        for part in parts:
            if isinstance(part, list):
                children.append(_block(part, span))
            elif part:
                children.append(part if isinstance(part, Node) else _node(part, span))
        return Node(kind, span, children, name)

    match tree:
        case ast.Expr():
            return _node(tree.value, span)
        case ast.Assign():
            return block(span, [make("assign", to, tree.value, name="=") for to in tree.targets])
        case ast.AnnAssign():
            return (
                make("assign", tree.target, tree.value, name="=") if tree.value else make("block")
            )
        case ast.AugAssign():
            return make("assign", tree.target, tree.value, name=f"{_operator(tree.op)}=")
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            params = _params(tree.args, span)
            return make("function", params, tree.body, *tree.decorator_list, name=tree.name)
        case ast.ClassDef():
            bases = make("list", *tree.bases, *tree.keywords)
            return make("class", bases, tree.body, *tree.decorator_list, name=tree.name)
        case ast.Return():
            return make("return", tree.value)
        case ast.Raise():
            return make("raise", tree.exc, tree.cause)
        case ast.Assert():
            return make("assert", tree.test, tree.msg)
        case ast.If():
            return make("if", tree.test, tree.body, tree.orelse or None)
        case ast.Match():
            return make("switch", tree.subject, *tree.cases)
        case ast.For() | ast.AsyncFor():
            return block(
                span, [make("loop", tree.target, tree.iter, tree.body), make("block", *tree.orelse)]
            )
        case ast.While():
            loop = make("loop", make("list"), tree.test, tree.body)
            return block(span, [loop, make("block", *tree.orelse)])
        case ast.Try() | ast.TryStar():
            last = make("finally", tree.finalbody) if tree.finalbody else None
            guarded = make("try", tree.body, *tree.handlers, last)
            if not tree.orelse:
                return guarded
            # No handler covers `else`, and it runs on a condition.
            return block(span, [guarded, make("if", make("other", name="else"), tree.orelse)])
        case ast.With() | ast.AsyncWith():
            return make("with", make("list", *tree.items), tree.body)
        case ast.Break() | ast.Continue():
            return make("jump", name=type(tree).__name__.lower())
        case ast.Import():
            names = [(a.name, a.asname or a.name.partition(".")[0]) for a in tree.names]
            return block(
                span, [make("import", Node("name", span, name=n), name=m) for m, n in names]
            )
        case ast.ImportFrom():
            bound = [Node("name", span, name=a.asname or a.name, value=a.name) for a in tree.names]
            return make("import", *bound, name="." * tree.level + (tree.module or ""))
    return None


def _params(given: ast.arguments, span: Span) -> Node:
    positional = [*given.posonlyargs, *given.args]
    defaults = [*[None] * (len(positional) - len(given.defaults)), *given.defaults]
    pairs = zip([*positional, *given.kwonlyargs], [*defaults, *given.kw_defaults], strict=True)
    params = [Node("param", span, _nodes([default], span), arg.arg) for arg, default in pairs]
    params += [Node("param", span, name=arg.arg) for arg in (given.vararg, given.kwarg) if arg]
    return Node("list", span, params)


def _joined(operator: str, parts: list[Node], span: Span) -> Node:
    whole = parts[0]
    for part in parts[1:]:
        whole = Node("binary", span, [whole, part], operator)
    return whole
