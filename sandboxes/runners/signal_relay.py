"""Let `kill`, `pkill` and `killall` reach a command's own processes and the jobs, and no others.

Seatbelt lets a command signal either its own processes or all of the user's, and each job has a
sandbox of its own. So these three programs are replaced by one that asks casel to send the signal.
"""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import psutil

# Goes before the command's arguments. The shell's own `kill` knows `%1` and `-l`, so it is first.
PREFIX = (
    *("bash", "-c"),
    'kill() { builtin kill "$@" 2> /dev/null || env kill "$@"; }; export -f kill; exec "$@"',
    "casel",
)
_ASK = """
import json, os, socket, sys
casel = socket.socket(socket.AF_UNIX)
casel.connect(sys.argv[1])
casel.sendall(json.dumps([os.getpid(), *sys.argv[2:]]).encode() + b"\\n")
status, message = json.load(casel.makefile())
sys.stderr.write(message)
sys.exit(status)
"""
_MAX_REQUEST_BYTES = 1 << 20


@contextmanager
def relay(pids: Callable[[], list[int]]) -> Iterator[str]:
    """A folder for the start of PATH. `pids` lists the processes that may be signalled."""
    with tempfile.TemporaryDirectory(prefix="casel-", dir="/tmp") as made:
        folder = os.path.realpath(made)
        address = f"{folder}/socket"
        for name in ("kill", "pkill", "killall"):
            words = [os.path.realpath(sys.executable), "-ISc", _ASK, address, name]
            with open(os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT, 0o700), "w") as file:
                file.write(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        with socket.create_server(address, family=socket.AF_UNIX) as server:
            is_over = threading.Event()
            threading.Thread(target=_serve, args=(server, pids, is_over), daemon=True).start()
            try:
                yield folder
            finally:
                is_over.set()
                with socket.socket(socket.AF_UNIX) as waker, suppress(OSError):
                    waker.connect(address)


def _serve(server: socket.socket, pids: Callable[[], list[int]], over: threading.Event) -> None:
    while not over.is_set():
        with suppress(OSError, ValueError, psutil.Error), server.accept()[0] as client:
            client.settimeout(5)
            with client.makefile("rb") as request:
                caller, program, *words = json.loads(request.readline(_MAX_REQUEST_BYTES))
            # As on macOS, `pkill -f` does not match the shell whose text holds the pattern.
            spared = {caller, *(parent.pid for parent in psutil.Process(caller).parents())}
            allowed = set(pids()) - spared
            client.sendall(json.dumps(send(program, words, sorted(allowed))).encode())


def send(program: str, words: Sequence[str], allowed: Sequence[int]) -> tuple[int, str]:
    """Do what the program would, to the `allowed` processes only. Returns its status and errors."""
    number, words = _signal_in(program, words)
    if program == "kill":
        found = {word: _named_by(word, allowed) for word in words if word != "--"}
        missing = [word for word, pids in found.items() if not pids]
        targets = [pid for pids in found.values() for pid in pids]
        errors = "".join(f"kill: {word}: No such process in this workspace\n" for word in missing)
    else:
        searches = [words] if program == "pkill" else [["-x", w] for w in words if w[:1] != "-"]
        targets, errors = [], ""
        for search in searches:
            done = subprocess.run(["/usr/bin/pgrep", *search], capture_output=True, text=True)
            targets += [pid for pid in allowed if str(pid) in done.stdout.split()]
            errors += done.stderr
    for pid in targets:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
    return int(bool(errors) or not targets), errors


def _signal_in(program: str, words: Sequence[str]) -> tuple[int, Sequence[str]]:
    """And the other words."""
    if program == "kill" and len(words) > 1 and words[0] in ("-s", "-n"):
        words = [f"-{words[1]}", *words[2:]]
    if words and words[0].startswith("-"):
        name = words[0][1:].upper().removeprefix("SIG")
        if name.isdecimal() and int(name) < signal.NSIG:
            return int(name), words[1:]
        if f"SIG{name}" in signal.Signals.__members__:
            return signal.Signals[f"SIG{name}"], words[1:]
    return signal.SIGTERM, words


def _named_by(word: str, allowed: Sequence[int]) -> list[int]:
    """A process id, or a group's with a minus before it."""
    found = []
    for pid in allowed:
        with suppress(ProcessLookupError):
            if word in (str(pid), f"-{os.getpgid(pid)}"):
                found.append(pid)
    return found
