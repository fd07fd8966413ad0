"""Copied to a folder on PYTHONPATH as `sitecustomize`, to record which tests run a statement.

A watched file gets a call before each watched statement as it is imported, in memory only. So all
other code keeps its speed, and the tracer stays free for pytest-cov or a debugger. This runs in the
project's own Python, from 3.6 on: it uses nothing of casel and no recent syntax.
"""

import builtins
import os
import sys
from importlib import machinery

TYPE_CHECKING = False  # importing `typing` would slow every process down
if TYPE_CHECKING:
    from typing import Any

_FOLDER = os.path.dirname(__file__)
_CALL = "__casel_ran__"
# Taken now, since a test may replace them.
_open, _write, _close, _realpath = os.open, os.write, os.close, os.path.realpath
_variables = getattr(os.environ, "_data", {})  # ten times as fast as os.environ itself
_seen: "set[tuple[str, int, bytes]]" = set()
_watched: "dict[str, tuple[str, set[tuple[int, int]]]]" = {}  # by the file's real path
_names: "set[str]" = set()


def ran(path: str, line: int) -> None:
    """Written at once, so that a process may end in any way. Subprocesses inherit the test's id."""
    test = _variables.get(b"PYTEST_CURRENT_TEST", b"")
    if (path, line, test) in _seen:
        return
    _seen.add((path, line, test))
    name, _, phase = test.replace(b"\n", b" ").rpartition(b" ")
    # What a fixture makes may serve later tests too.
    names = [name] if phase == b"(call)" else [name, b""]
    try:
        file = _open(_FOLDER + "/hits", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        _write(file, b"".join(b"%s\t%d\t%s\n" % (path.encode(), line, n) for n in names))
        _close(file)
    except OSError:
        pass  # such as a test that gave up its rights


def _entry(filename: str) -> "Any":
    return filename.rpartition("/")[2] in _names and _watched.get(_realpath(filename))


def _with_calls(source: bytes, filename: str) -> "Any":
    import ast

    path, starts = _entry(filename)
    tree = ast.parse(source, filename)
    for node in list(ast.walk(tree)):
        for field in ("body", "orelse", "finalbody"):
            block = getattr(node, field, None)
            for at, old in reversed(list(enumerate(block if isinstance(block, list) else ()))):
                if (old.lineno, old.col_offset) in starts:
                    call = ast.parse(f"{_CALL}({path!r}, {old.lineno})").body[0]
                    for part in ast.walk(call):
                        ast.copy_location(part, old)
                    getattr(node, field).insert(at, call)
    ran(path, 0)
    return compile(tree, filename, "exec", dont_inherit=True)


def _watch_imports() -> None:
    loader: Any = machinery.SourceFileLoader
    plain = loader.get_code

    def get_code(self: "Any", name: str) -> "Any":
        # Cached bytecode is neither read nor written. A subclass has its own way to compile.
        if type(self) is loader and _entry(self.path):
            return _with_calls(self.get_data(self.path), self.path)
        return plain(self, name)

    loader.get_code = get_code


def _watch_script(script: str) -> None:
    """`python script.py` goes through no loader."""
    path, starts = _entry(script)
    lines = {line for line, _ in starts}

    def trace(frame: "Any", event: str, _: object) -> "Any":
        if frame.f_globals.get("__name__") != "__main__" or frame.f_code.co_name == "<module>":
            return None
        if event == "line" and frame.f_lineno in lines:
            ran(path, frame.f_lineno)
        return trace

    ran(path, 0)
    sys.settrace(trace)


def install() -> None:
    with open(_FOLDER + "/watched", encoding="utf-8") as file:
        root, *rows = file.read().split("\n")
    for row in rows:
        path, line, column = row.split("\t")
        _names.add(os.path.basename(path))
        entry = _watched.setdefault(_realpath(os.path.join(root, path)), (path, set()))
        entry[1].add((int(line), int(column)))
    setattr(builtins, _CALL, ran)
    _watch_imports()
    script = getattr(sys, "argv", [""])[0]
    if _entry(script) and not sys.gettrace():
        _watch_script(script)
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    hidden: Any = machinery.PathFinder.find_spec("sitecustomize")
    if hidden and hidden.loader:
        from importlib import util

        hidden.loader.exec_module(util.module_from_spec(hidden))


if __name__ == "sitecustomize":
    install()
