"""Copied to a folder on PYTHONPATH as `sitecustomize`, to record what each test file needs.

It writes edges, `owner TAB need`, as in `needs.py`. An owner is a test file, a module that is being
imported, a file whose code is running, or "" for all tests. It is also the pytest plugin that
leaves test files out. This runs in the project's own Python: it uses nothing of casel and no recent
syntax, and it does nothing before Python 3.8.
"""

import builtins
import os
import sys
from _thread import get_ident
from importlib import machinery
from time import perf_counter

TYPE_CHECKING = False  # importing `typing` would slow every process down
if TYPE_CHECKING:
    from typing import Any

__tracebackhide__ = True
_FOLDER = os.path.dirname(__file__)
_OWNER = "CASEL_TEST_FILE"  # tells a process that a test started whose needs it adds to
_PLUGIN = "casel_affected"
_INSTALLED = ("/site-packages/", "/dist-packages/", "/node_modules/", "/__pycache__/")
_SEARCHERS = ("/_pytest/", "importlib._b", "/importlib/metadata", "/importlib_metadata/")
_READ_NO_PROJECT = (
    "uname",
    "ldconfig",
    "sysctl",
    "lscpu",
    "getconf",
    "sw_vers",
    "fc-list",
    "sleep",
)
_TOOL = 4  # an id of sys.monitoring that no known tool has
# Taken now, since a test may replace them.
_open, _write, _close, _getcwd = os.open, os.write, os.close, os.getcwd
_realpath, _normpath, _isfile = os.path.realpath, os.path.normpath, os.path.isfile
_bootstrap: "Any" = sys.modules["_frozen_importlib"]
_plain_import, _plain_load = builtins.__import__, _bootstrap._find_and_load
_monitoring: "Any" = getattr(sys, "monitoring", None)

_edges: "set[tuple[str, str]]" = set()
_unwritten: "list[str]" = []
_paths: "dict[str, list[str]]" = {}
_imports: "set[tuple[object, ...]]" = set()
_loading: "dict[int, list[str]]" = {}  # for each thread, the modules that it is importing
_left_out: "set[str]" = set()
_root = ""
_is_child = _OWNER in os.environ
_owner = _caller = os.environ.get(_OWNER, "")  # `_caller` is the owner of calls
_wants_calls = _traces_calls = False
_profiler: "Any" = None
_config: "Any" = None


def _add(owner: str, need: str) -> None:
    if (owner, need) not in _edges:
        _edges.add((owner, need))
        is_plain = (owner + need).isprintable()
        _unwritten.append(f"{owner}\t{need}\n" if is_plain else "\tany\n")


def _flush() -> None:
    """Early and often, so that a process may end in any way."""
    count = len(_unwritten)
    if count and not _loading.get(get_ident()):
        try:
            file = _open(_FOLDER + "/edges", os.O_WRONLY | os.O_APPEND)
            try:
                _write(file, "".join(_unwritten[:count]).encode())
            finally:
                _close(file)
            del _unwritten[:count]
        except OSError:
            pass  # such as a test that has used up the descriptors; the next call tries again


def _now() -> str:
    modules = _loading.get(get_ident())
    return modules[-1] if modules and not _is_child else _owner


def _inside(name: "Any") -> "list[str]":
    """The path from the project's root, and where its links lead. Empty outside the project."""
    if not isinstance(name, str):
        if not isinstance(name, (bytes, os.PathLike)):  # noqa: UP038, RUF100
            return []
        name = os.fsdecode(name)
    if name[:1] == "<":
        return []
    if name[:1] != "/":
        name = _getcwd() + "/" + name
    if name not in _paths:
        forms = sorted({_realpath(name) + "/", _normpath(name) + "/"})
        _paths[name] = [
            form[len(_root) : -1]
            for form in forms
            if form.startswith(_root) and not any(p in form[len(_root) - 1 :] for p in _INSTALLED)
        ]
    return _paths[name]


def _running(frame: "Any") -> "list[str]":
    """The project's files on the stack. Any of them may keep what is read now for a later test."""
    found = []
    while frame and frame.f_code is not _load.__code__:
        found += ["run:" + path for path in _inside(frame.f_code.co_filename)]
        frame = frame.f_back
    return found


def _need(needs: "list[str]", frame: "Any") -> None:
    for owner in [_now(), *_running(frame)] if needs else ():
        for need in needs:
            _add(owner, need)


def _note_module(name: str, importer: "Any") -> None:
    """Importing a module that an earlier test has loaded opens no file."""
    while name:
        node, module = "module:" + name, sys.modules.get(name)
        _add(_now(), node)
        try:  # a lazy module would load on a plain look at its attribute
            paths = _inside(object.__getattribute__(module, "__dict__").get("__file__"))
        except AttributeError:
            paths = []
        for path in paths:
            _add(node, ("run:" if path.endswith(".py") else "read:") + path)
        if paths or module is None:
            _need([node], importer)
        name = name.rpartition(".")[0]


def _load(name: str, *more: "Any") -> "Any":
    modules, caller = _loading.setdefault(get_ident(), []), _caller
    modules.append("module:" + name)
    try:
        return _plain_load(name, *more)
    finally:
        modules.pop()
        _safely(_loaded, name, caller, sys._getframe().f_back)


def _loaded(name: str, caller: str, importer: "Any") -> None:
    if _caller != caller:
        _give_calls_to(caller)
    _note_module(name, importer)
    if name == "_pytest.config" and not _is_child and name in sys.modules and not _traces_calls:
        config: Any = sys.modules[name]
        if _PLUGIN not in config.default_plugins:
            config.default_plugins += (_PLUGIN,)
            sys.modules[_PLUGIN] = _Plugin()  # type: ignore[assignment]
            _trace_calls()


def _import(
    name: str, globals: "Any" = None, locals: "Any" = None, fromlist: "Any" = (), level: int = 0
) -> "Any":
    module = _plain_import(name, globals, locals, fromlist, level)
    frame = sys._getframe().f_back
    key = (_now(), frame and frame.f_code.co_filename, name, level, *(fromlist or ()))
    if key not in _imports:
        _imports.add(key)
        _safely(_imported, name, globals, fromlist, level, frame)
    return module


def _imported(name: str, globals: "Any", fromlist: "Any", level: int, importer: "Any") -> None:
    if level:
        package = globals.get("__package__") or _bootstrap._calc___package__(globals)
        name = _bootstrap._resolve_name(name, package, level)
    _note_module(name, importer)
    if fromlist and "*" in fromlist:
        fromlist = getattr(sys.modules.get(name), "__all__", ())
    for part in fromlist or ():
        if f"{name}.{part}" in sys.modules:
            _note_module(f"{name}.{part}", importer)


def _safely(step: "Any", *values: "Any") -> None:
    """The tests must go on, and what was not recorded could be anything."""
    try:
        step(*values)
    except Exception:
        _add(_owner, "any")
    _flush()


def _on_open(frame: "Any", name: "Any", mode: "Any" = "", flags: int = 0) -> None:
    paths = _inside(name)
    if paths and flags & (os.O_WRONLY | os.O_CREAT):
        _add("written", paths[0])
    if not paths or flags & os.O_TRUNC:
        return
    reader = frame.f_code.co_filename if frame else ""
    is_import = frame and frame.f_code.co_name == "get_data" and "importlib" in reader
    if not (is_import and paths[0].endswith(".py") and _traces_calls and _now()[:7] == "module:"):
        _need(["read:" + path for path in paths], frame)


def _on_exec(frame: "Any", code: "Any") -> None:
    for path in _inside(getattr(code, "co_filename", None)):
        _add(_now(), "run:" + path)
        if not _traces_calls:
            _add(_now(), "read:" + path)
        elif _now() != _caller:
            _give_calls_to(_now())


def _on_listing(frame: "Any", folder: "Any" = None) -> None:
    """Not those of the import system, nor pytest's own search for tests."""
    lister = frame.f_code.co_filename if frame else ""
    if any(part in lister for part in _SEARCHERS):
        return
    if _now() or _running(frame):
        _need(["list:" + path for path in _inside(folder or ".")], frame)


def _on_start(frame: "Any", program: "Any", words: "Any", variables: "Any") -> None:
    """Only another Python that loads this file says what it reads."""
    name = os.path.basename(os.fsdecode(program))
    variables = os.environ if variables is None else variables
    inherits = _FOLDER in variables.get("PYTHONPATH", "") and variables.get(_OWNER, "") == _owner
    flags = "".join(word for word in map(os.fsdecode, words) if word[:1] == "-" != word[1:2])
    is_traced = name.startswith("python") and inherits and not set(flags) & set("ISE")
    if name not in _READ_NO_PROJECT and not (is_traced and (_is_child or _now() == _owner)):
        _need(["any"], frame)


_HANDLERS: "dict[str, Any]" = {
    "open": _on_open,
    "exec": _on_exec,
    "os.listdir": _on_listing,
    "os.scandir": _on_listing,
    "sqlite3.connect": _on_open,
    "ctypes.dlopen": _on_open,
    "os.link": lambda frame, source, *_: _on_open(frame, source),
    "os.exec": _on_start,
    "os.posix_spawn": _on_start,
    "subprocess.Popen": lambda frame, program, words, _, env: _on_start(frame, program, words, env),
    "os.system": lambda frame, _: _need(["any"], frame),
    "os.fork": lambda frame: _add(_owner, "untraced"),
    "os.forkpty": lambda frame: _add(_owner, "untraced"),
}


def _audit(event: str, values: "Any") -> None:
    if event in _HANDLERS and not (event == "open" and values[0] == _FOLDER + "/edges"):
        _safely(_HANDLERS[event], sys._getframe().f_back, *values)


def _called(code: "Any", _: object = None) -> "Any":
    for path in _inside(code.co_filename):
        _add(_caller, f"call:{path}:{code.co_name}")
        _add(_caller, "run:" + path)
    return _monitoring and _monitoring.DISABLE


def _trace_calls() -> None:
    """Free from Python 3.12 on. Before, it takes a profiler, which only a turn's run gets."""
    global _profiler, _traces_calls
    if _monitoring and _monitoring.get_tool(_TOOL) is None:
        _monitoring.use_tool_id(_TOOL, _PLUGIN)
        _monitoring.register_callback(_TOOL, _monitoring.events.PY_START, _called)
        _monitoring.set_events(_TOOL, _monitoring.events.PY_START)
        _traces_calls = True
    elif _wants_calls and not _monitoring and sys.getprofile() is None:
        import threading
        from _lsprof import Profiler

        threading.setprofile(lambda frame, event, _: event == "call" and _called(frame.f_code))
        _profiler = Profiler(subcalls=False, builtins=False)
        _profiler.enable()
        _traces_calls = True


def _give_calls_to(caller: str) -> None:
    global _caller
    if _profiler:
        is_ours = sys.getprofile() is _profiler
        if is_ours:
            _profiler.disable()
        else:
            _add(_caller, "untraced")
        for entry in _profiler.getstats():
            _called(entry.code)
        _profiler.clear()
        if sys.getprofile() is None:
            _profiler.enable()
    elif _traces_calls:
        _monitoring.restart_events()
    _caller = caller


def _switch(owner: str) -> None:
    global _owner
    # A worker process that an earlier test started may run this one's functions.
    if "multiprocessing.forkserver" in sys.modules or getattr(
        sys.modules.get("multiprocessing.process"), "_children", None
    ):
        _add(_owner, "untraced")
    _owner = os.environ[_OWNER] = owner
    _give_calls_to(owner)


def _as(owner: "str | None") -> "Any":
    """The body of a hook's wrapper. With None, as in a pytest that a test runs, nothing changes."""
    outer, started = _owner, perf_counter()
    if owner is not None:
        _safely(_switch, owner)
    yield
    if owner is not None:
        if owner:
            _unwritten.append(f"{owner}\tseconds:{perf_counter() - started:.4f}\n")
        _safely(_switch, outer)


def _file_of(node: "Any") -> str:
    name = str(getattr(node, "path", None) or node.fspath)
    return (_inside(name) or [""])[0] if node.config is _config and _isfile(name) else ""


def _wrapper(hook: "Any") -> "Any":
    hook.pytest_impl = {"hookwrapper": True, "tryfirst": True}  # as `pytest.hookimpl` sets it
    return hook


class _Plugin:
    def pytest_configure(self, config: "Any") -> None:
        global _config
        _config = _config or config

    def pytest_unconfigure(self, config: "Any") -> None:
        global _config
        if config is _config:
            _config = None
            _safely(_switch, "")
            os.environ.pop(_OWNER, None)

    @_wrapper
    def pytest_make_collect_report(self, collector: "Any") -> "Any":
        file = _file_of(collector)
        if file:
            _add("group:" + file, "read:" + file)
        if file in _left_out:
            collector.collect = list
        yield from _as("group:" + file if file else None)

    @_wrapper
    def pytest_runtest_protocol(self, item: "Any") -> "Any":
        file = _file_of(item)
        if file:
            _add("ran", file)
        yield from _as("group:" + file if file else None)

    @_wrapper
    def pytest_fixture_setup(self, fixturedef: "Any", request: "Any") -> "Any":
        is_shared = fixturedef.scope in ("session", "package") and request.config is _config
        yield from _as("" if is_shared else None)
        if is_shared:  # the last one added runs first, so all need its teardown too
            fixturedef.addfinalizer(lambda: _safely(_switch, ""))

    def pytest_sessionfinish(self, session: "Any") -> None:
        if session.config is not _config:
            return
        if session.shouldstop or session.shouldfail:
            _add("", "any")  # a file may have run in part
        if _left_out and session.exitstatus == 5:  # no test is left
            session.exitstatus = 0


def install() -> None:
    global _root, _wants_calls
    with open(_FOLDER + "/task", encoding="utf-8") as file:
        root, wanted, *left_out = file.read().split("\n")
    _root, _wants_calls = _realpath(root) + "/", wanted == "calls"
    _left_out.update(left_out)
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_audit)
        builtins.__import__, _bootstrap._find_and_load = _import, _load
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    hidden: Any = machinery.PathFinder.find_spec("sitecustomize")
    if hidden and hidden.loader:
        from importlib import util

        hidden.loader.exec_module(util.module_from_spec(hidden))


if __name__ == "sitecustomize":
    install()
