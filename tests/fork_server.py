"""Runs casel's command line without paying for Python's start and the imports each time.

The server is a fresh Python that has imported casel and run no command. Each call is a fork of it,
with the caller's folder, variables and umask, so that nothing passes from one call to the next.
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

_PACKAGES = ("cli", "agents", "gates", "harness", "sandboxes")
# These act when they are imported, or bring in a large library that few calls need.
_NOT_PRELOADED = [
    "__main__",
    "lab",
    "calibrate",
    "simulate",
    "mcp",
    "mcp_server",
    "mini",
    "cluster",
    "chat",
]
_LIBRARIES = ("docker", "git", "jinja2", "pathspec", "psutil", "rich.console", "tomlkit")


def _read_at_start():
    """The variables that count only as a process starts."""
    prefixes = ("PYTHON", "LANG", "LC_", "LD_", "CASEL_RESIDENT")
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}


class ForkServer:
    """Made before any test changes the variables; started by the first call."""

    def __init__(self, *modules):
        """It imports `modules` too."""
        self._modules = modules
        self._environment = dict(os.environ)
        self._variables = _read_at_start()
        self._threads = ThreadPoolExecutor(256)
        self._starting = threading.Lock()
        self._requests = None

    def _start(self):
        self._requests, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        with theirs:
            server = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno()), *self._modules],
                cwd="/",
                env=self._environment,
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
            )
        atexit.register(server.communicate)

    def fits(self):
        """Whether a Python that started now would be set up like the server."""
        return _read_at_start() == self._variables

    def run(self, argv, cwd, input, timeout):
        """Like `subprocess.run` with captured text."""
        with self._starting:
            if self._requests is None:
                self._start()
            umask = _umask()
        request = {"argv": argv, "cwd": os.path.abspath(cwd or "."), "umask": umask}
        request["env"] = dict(os.environ)
        ours, theirs = socket.socketpair()
        (in_read, in_write), (out_read, out_write), (err_read, err_write) = (
            os.pipe() for _ in range(3)
        )
        passed = [theirs.detach(), in_read, out_write, err_write]
        socket.send_fds(self._requests, [b"run"], passed)
        for descriptor in passed:
            os.close(descriptor)
        with ours, ours.makefile("rb") as replies:
            ours.sendall(json.dumps(request).encode() + b"\n")
            pid = int(replies.readline())
            self._threads.submit(_write, in_write, input or "")
            status = self._threads.submit(replies.readline)
            stdout = self._threads.submit(_read, out_read)
            stderr = self._threads.submit(_read, err_read)
            try:
                if wait([status, stdout, stderr], timeout).not_done:
                    raise subprocess.TimeoutExpired(argv, timeout)
            finally:
                if not status.done():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            code = int(status.result())
        return subprocess.CompletedProcess(argv, code, stdout.result(), stderr.result())


def _umask():
    umask = os.umask(0o022)
    os.umask(umask)
    return umask


def _write(descriptor, text):
    with contextlib.suppress(BrokenPipeError), open(descriptor, "w", errors="replace") as pipe:
        pipe.write(text)


def _read(descriptor):
    with open(descriptor, errors="replace") as pipe:
        return pipe.read()


def _preload(name):
    module = importlib.import_module(name)
    for found in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if found.name not in _NOT_PRELOADED:
            # A module that cannot be imported fails the calls that need it, and only those.
            with contextlib.suppress(Exception):
                _preload(f"{name}.{found.name}")


def _read_what_never_changes():
    from casel.harness.catalogue import load as catalogue
    from casel.harness.settings import load as settings

    settings.parse(b"")
    with tempfile.TemporaryDirectory() as os.environ["CASEL_HOME"]:
        catalogue.Catalogue(()).find("git")
        catalogue.package_tools()


def _serve(requests):
    """Returns only in a fork, with the descriptors of its call."""
    callers = {}
    ended, on_signal = os.pipe()
    os.set_blocking(on_signal, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(on_signal)
    while True:
        ready = select.select([sys.stdin, requests, ended], [], [])[0]
        if sys.stdin in ready:  # the tests are over
            os._exit(0)
        if ended in ready:
            os.read(ended, 4096)
            for pid in list(callers):
                done, status = os.waitpid(pid, os.WNOHANG)
                if done:
                    with contextlib.suppress(OSError), callers.pop(pid) as caller:
                        caller.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))
        if requests in ready:
            first, *streams = socket.recv_fds(requests, 16, 4)[1]
            caller = socket.socket(fileno=first)
            if pid := os.fork():
                callers[pid] = caller
                for descriptor in streams:
                    os.close(descriptor)
                continue
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.close(ended)
            os.close(on_signal)
            for connection in (requests, *callers.values()):
                connection.close()
            return caller, streams


def _become(caller, streams):
    """Take the place of a process that the caller started."""
    for target, descriptor in enumerate(streams):
        os.dup2(descriptor, target)
        os.close(descriptor)
    for name, number, mode in (("stdin", 0, "r"), ("stdout", 1, "w"), ("stderr", 2, "w")):
        old = getattr(sys, name)
        new = os.fdopen(number, mode, -1, old.encoding, old.errors, "\n", closefd=False)
        new.reconfigure(line_buffering=name == "stderr", write_through=old.write_through)
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    with caller, caller.makefile("rb") as lines:
        request = json.loads(lines.readline())
        caller.sendall(b"%d\n" % os.getpid())
    os.chdir(request["cwd"])
    os.umask(request["umask"])
    os.environ.clear()
    os.environ.update(request["env"])
    time.tzset()
    tempfile.tempdir = None
    sys.argv = request["argv"]


def _main():
    status = 1

    @atexit.register  # first, so that it runs last: taking the modules apart is slow in a fork
    def leave():
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        os._exit(status)

    gc.disable()
    for package in _PACKAGES:
        _preload(f"casel.{package}")
    for library in (*_LIBRARIES, *sys.argv[2:]):
        importlib.import_module(library)
    from casel.cli.main import main

    _read_what_never_changes()
    gc.freeze()
    gc.enable()
    _become(*_serve(socket.socket(fileno=int(sys.argv[1]))))
    try:
        status = main()
    except SystemExit as stop:
        status = stop.code or 0


if __name__ == "__main__":
    _main()
