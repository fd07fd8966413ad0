"""Walk a shell script, and report each program that it would start and each file it would open."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from tree_sitter import Node

from casel.harness.shell import syntax
from casel.harness.shell.scope import MARKS, UNKNOWN, Scope, is_known, unset
from casel.harness.shell.syntax import LimitError, text_of
from casel.harness.shell.words import WORDS, Expander

_SEQUENCES = ("list", "pipeline", "negated_command", "redirected_statement")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
# To the grammar these end a word or a `$`; to bash they do not.
_MISREAD = (*"\0\r\v\f", "$\\\n")
_MAX_ROUNDS = 8  # a short loop is read once for each of its values


class Call(NamedTuple):
    words: Sequence[str]
    scope: Scope
    text: str  # as it was typed
    input: str | None = None  # what it reads from a pipe or a redirect


class Listener(Protocol):
    def call(self, call: Call) -> str:
        """Returns what the program would print."""

    def redirect(self, path: str, call: Call, writes: bool) -> None: ...

    def assign(self, name: str, value: str, text: str) -> None: ...


class _Step(NamedTuple):
    node: Node
    piped: bool = False
    redirects: tuple[Node, ...] = ()


class Shell:
    def __init__(self, listener: Listener) -> None:
        self.expander = Expander(self._substitute)
        self.parsed = True
        self.simple = True  # only lists and pipes of commands
        self.has_loop = False
        self.background = False  # something has been started with `&`
        self.running = 0  # how many of those were not waited for or killed
        self.placeholder = ""
        self.source = b""  # of the outermost script
        self.offset = 0  # in that, of the command that is being read
        self._nested = 0  # scripts and functions
        self._listener = listener
        self._functions: dict[str, tuple[list[Node], bytes]] = {}
        self._source = b""
        self._depth = self._commands = self._bytes = self._loops = 0

    def read(self, text: str, scope: Scope, given: str | None = None) -> str:
        """Read a script whose standard input is `given`, and return what it would print."""
        source = text[: syntax.MAX_BYTES + 1].encode(errors="replace")
        if len(source) > syntax.MAX_BYTES:
            raise LimitError(f"it is longer than {syntax.MAX_BYTES:,} bytes")
        self._spend(len(source))
        source = syntax.with_lines_apart(source)
        root = syntax.parse(source + b"\n")
        forged = not (self._depth or text.isascii() or MARKS.isdisjoint(text))
        if root.has_error or forged or any(odd in text for odd in _MISREAD):
            self.parsed = False
        if not self._depth and not self.source:
            self.source = source + b"\n"
        nodes = [root] if root.is_error else root.named_children
        return self._within(source + b"\n", nodes, scope, given)

    def start(self, call: Call) -> str:
        """Follow one command: a function of the script, or a program."""
        self._commands += 1
        if self._commands > syntax.MAX_COMMANDS:
            raise LimitError(f"it has more than {syntax.MAX_COMMANDS:,} commands")
        self._spend(sum(map(len, call.words)))
        self._descend()
        name = call.words[0]
        if name in self._functions:
            body, source = function = self._functions.pop(name)  # so that recursion ends
            outer, call.scope.arguments = call.scope.arguments, call.words[1:]
            output = self._within(source, body, call.scope, call.input)
            call.scope.arguments, self._functions[name] = outer, function
        else:
            _follow_builtin(call)
            self._follow_jobs(*call.words)
            output = self._listener.call(call)
        self._depth -= 1
        return output

    def _follow_jobs(self, name: str, *arguments: str) -> None:
        if name == "wait" and not arguments:
            self.running = 0
        elif name in ("wait", "kill") and "-0" not in arguments:
            ended = sum(word.startswith("%") for word in arguments)  # `$!` is read as `%+`
            self.running = max(self.running - ended, 0)

    def _spend(self, size: int) -> None:
        """Loops, functions and wrappers make the same text be read again."""
        self._bytes += size
        if self._bytes > syntax.MAX_EXPANDED:
            raise LimitError(f"it expands to more than {syntax.MAX_EXPANDED:,} bytes")

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > syntax.MAX_DEPTH:
            raise LimitError(f"it is nested more than {syntax.MAX_DEPTH} deep")

    def _within(self, source: bytes, nodes: list[Node], scope: Scope, given: str | None) -> str:
        outer, self._source = self._source, source
        self._nested += 1
        output = self._block(nodes, scope, given)
        self._nested -= 1
        self._source = outer
        return output

    def _substitute(self, code: Node | str, scope: Scope) -> str:
        if isinstance(code, str):
            return self.read(code, scope.child())
        return self._block(code.named_children, scope.child(), None)

    def _block(self, nodes: Sequence[Node], scope: Scope, given: str | None) -> str:
        self._descend()
        steps = list(_flatten(nodes))
        printed, output = [], ""
        for index, step in enumerate(steps):
            feeds = index + 1 < len(steps) and steps[index + 1].piped
            if feeds or step.piped:
                own = scope.child()
            else:
                own = scope
            output = self._step(step, own, output if step.piped else given)
            if not feeds:
                printed.append(output)
            end = (step.node, *step.redirects)[-1].end_byte
            following = self._source[end : end + 80].lstrip(b" \t")
            if following.startswith(b"&") and not following.startswith(b"&&"):
                self.background = True
                self.running += 1
        self._depth -= 1
        return "".join(printed)

    def _step(self, step: _Step, scope: Scope, given: str | None) -> str:
        node, assignments = step.node, []
        self._note_offset(node)
        nodes: list[Node] = []
        redirects = list(step.redirects)
        if node.type in _REDIRECTS:
            redirects.append(node)
        elif node.type == "command":
            for child in node.children:
                if child.type == "variable_assignment":
                    assignments.append(child)
                else:
                    (redirects if child.type in _REDIRECTS else nodes).append(child)
        call = Call((), scope, text_of(node) if nodes else "", given)
        for redirect in redirects:
            call = self._redirect(redirect, call, nodes)
        if node.type != "command":
            if node.type in _REDIRECTS:
                return ""
            return self._compound(node, scope, call.input)
        nodes.sort(key=lambda found: found.start_byte)
        words = self.expander.words(nodes, scope, self._source)
        if assignments and words:
            own = scope.child()
        else:
            own = scope
        for assignment in assignments:
            self._assign(assignment, own)
        if words:
            self._note_offset(node)  # its substitutions were read meanwhile
            return self.start(Call(words, own, call.text, call.input))
        return ""

    def _note_offset(self, node: Node) -> None:
        if self._nested == 1:
            self.offset = node.start_byte

    def _redirect(self, node: Node, call: Call, arguments: list[Node]) -> Call:
        """The grammar puts the words that follow a redirect inside it; they join `arguments`."""
        if node.type == "heredoc_redirect":
            arguments += node.children_by_field_name("argument")
            call = call._replace(input=self._heredoc(node, call.scope))
            for inner in node.children_by_field_name("redirect"):
                call = self._redirect(inner, call, arguments)
            return call
        targets = [child for child in node.named_children if child.type != "file_descriptor"]
        operator = next((child.type for child in node.children if not child.is_named), "")
        if not targets or operator.endswith("-"):
            arguments += targets
            return call
        arguments += targets[1:]
        if operator == "<" and targets[0].type == "process_substitution":
            self.simple = False
            return call._replace(input=self._substitute(targets[0], call.scope) or UNKNOWN)
        target = self.expander.value(targets[0], call.scope)
        end = targets[0].end_byte
        if operator == "<<<" or self._source.endswith(b"<<<", 0, node.start_byte + 1):
            return call._replace(input=target + "\n")
        if operator == "<" and self._source[end : end + 2] in (b"> ", b">\n", b">/", b">;"):
            self.placeholder = f"<{target}>"
        if not (operator.endswith("&") and target.isdecimal()):
            about = call._replace(text=f"{call.text} {text_of(node)}".strip())
            self._listener.redirect(target, about, writes=">" in operator)
        if operator != "<":
            return call
        return call._replace(input=target if target.startswith(UNKNOWN) else UNKNOWN)

    def _heredoc(self, node: Node, scope: Scope) -> str:
        self.simple = False
        start = next((child for child in node.children if child.type == "heredoc_start"), None)
        if start is None:
            return UNKNOWN
        begin, end = syntax.heredoc_span(start, self._source)
        self.parsed = self.parsed and syntax.ends_at(node, self._source, end)
        self._spend(end - begin)
        body = self._source[begin:end].decode(errors="replace")
        if any(quote in text_of(start) for quote in "'\"\\"):
            return body
        if "$" in body or "`" in body:
            return self.expander.document(body, scope)
        return body

    def _compound(self, node: Node, scope: Scope, given: str | None) -> str:
        kind = node.type
        self.simple = False
        self.has_loop |= kind in ("for_statement", "c_style_for_statement", "while_statement")
        if kind in WORDS:
            self.expander.value(node, scope)
        elif kind == "variable_assignment":
            self._assign(node, scope)
        elif kind == "function_definition":
            name, *body = node.named_children
            self._functions[text_of(name)] = (body, self._source)
        elif kind == "for_statement":
            return self._loop(node, scope, given)
        elif kind in ("declaration_command", "unset_command"):
            return self._declare(node, scope)
        elif kind == "ERROR":
            return self._salvage(node, scope, given)
        else:
            own = scope.child() if kind == "subshell" else scope
            return self._block(node.named_children, own, given)
        return ""

    def _assign(self, node: Node, scope: Scope) -> None:
        self.simple = False
        target, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        name = self.expander.value(target, scope).partition("[")[0] if target else ""
        text = self.expander.value(value, scope) if value else ""
        appends = any(child.type == "+=" for child in node.children)
        scope.set(name, scope.get(name) + text if appends else text)
        self._listener.assign(name, scope.get(name), text_of(node))

    def _declare(self, node: Node, scope: Scope) -> str:
        words = [text_of(node.children[0])]
        for child in node.named_children:
            if child.type == "variable_assignment":
                self._assign(child, scope)
                words.append(text_of(child).partition("=")[0])
                continue
            words.append(word := self.expander.value(child, scope))
            name, equals, value = word.partition("=")
            if equals or words[0] == "unset":
                scope.set(name, value if equals else unset(name))
                self._listener.assign(name, scope.get(name), text_of(node))
            scope.sourced = scope.sourced or not is_known(name)
        return self.start(Call(words, scope, text_of(node)))

    def _loop(self, node: Node, scope: Scope, given: str | None) -> str:
        values = self.expander.words(node.children_by_field_name("value"), scope, self._source)
        if self._loops or not 0 < len(values) <= _MAX_ROUNDS:
            far = (value for value in values if value.startswith(("/", "..")))
            values = [next(far, UNKNOWN)]
        self._loops += 1
        printed = []
        for value in values:
            for variable in node.children_by_field_name("variable"):
                scope.set(text_of(variable), value)
                self._listener.assign(text_of(variable), value, text_of(variable))
            printed.append(self._block(node.children_by_field_name("body"), scope, given))
        self._loops -= 1
        return "".join(printed)

    def _salvage(self, node: Node, scope: Scope, given: str | None) -> str:
        """Where the grammar gave up, take each run of words for a command."""
        run: list[Node] = []
        for child in [*node.children, None]:
            if child and child.type in WORDS:
                run.append(child)
                continue
            if words := self.expander.words(run, scope, self._source):
                self.start(Call(words, scope, " ".join(map(text_of, run)), given))
            run = []
            if child and child.is_named:
                self._block([child], scope, given)
        return UNKNOWN


def _flatten(nodes: Sequence[Node]) -> Iterator[_Step]:
    """Lists and pipes, in order and without recursion, each redirect with its own command."""
    waiting = [_Step(node) for node in reversed(nodes)]
    while waiting:
        step = waiting.pop()
        if step.node.type not in _SEQUENCES:
            if step.node.type != "comment":
                yield step
            continue
        steps: list[_Step] = []
        later: list[_Step] = []  # what follows `<<EOF` on its line sits inside the redirect
        redirects, piped = [], step.piped
        for child in step.node.children:
            if child.type in _REDIRECTS and steps:
                redirects.append(child)
            elif child.is_named and child.type != "comment":
                steps.append(_Step(child, piped))
                piped = False
            elif child.type in ("|", "|&"):
                piped = True
            if child.type == "heredoc_redirect":
                later += (_Step(inner) for inner in child.children if inner.type == "pipeline")
                later += map(_Step, child.children_by_field_name("right"))
        if steps:
            steps[-1] = steps[-1]._replace(redirects=(*redirects, *step.redirects))
        waiting += reversed(steps + later)


def _follow_builtin(call: Call) -> None:
    """Keep track of the folder and the variables."""
    name, scope = call.words[0], call.scope
    if name not in ("cd", "pushd", "popd", "read", "mapfile", "readarray", "getopts", "printf"):
        return
    operands = [word for word in call.words[1:] if word == "-" or not word.startswith("-")]
    if name == "popd":
        scope.enter(scope.pushed.pop() if scope.pushed else UNKNOWN)
    elif name in ("cd", "pushd"):
        if name == "pushd":
            scope.pushed.append(scope.cwd)
        folder = operands[0] if operands else scope.get("HOME")
        scope.enter(scope.get("OLDPWD") if folder == "-" else folder)
    elif name != "printf" or "-v" in call.words:
        line = (call.input or UNKNOWN).partition("\n")[0]
        for variable in filter(str.isidentifier, operands):
            scope.set(variable, UNKNOWN if is_known(line) and not line.startswith("/") else line)
