"""Call casel in a fork, in which something happens at its nth write. casel knows nothing of it."""

import builtins
import errno
import functools
import gc
import io
import os
import pickle
import sqlite3
import stat
import sys
import tempfile
import traceback
from typing import Any, NamedTuple

from casel.sandboxes.errors import CaselError

KINDS = ("kill", "full disk", "one failed write", "second process")
_NEEDS_ROOM = {"os.mkdir", "os.symlink", "os.link"}
_NEEDS_NONE = {"os.rename", "os.remove", "os.rmdir", "os.chmod", "os.utime", "os.truncate"}
# For each function, which argument is the file that it writes to.
_UNAUDITED = {"write": 0, "pwrite": 0, "sendfile": 0, "copy_file_range": 1, "fsync": 0}
_KILLED = 9


class Fault(NamedTuple):
    kind: str
    at: int


class Call(NamedTuple):
    value: Any = None
    error: Exception | None = None
    met_fault: bool = False


def in_process(work):
    gc.freeze()  # so that only this call's objects are searched
    try:
        return _call(work, _Injector(None, None))
    finally:
        gc.collect()  # no connection to SQLite may be open at a fork
        gc.unfreeze()


def in_fork(work, fault, second_process):
    with tempfile.TemporaryFile(buffering=0) as reply:
        if not (pid := os.fork()):
            try:
                reply.write(pickle.dumps(_call(work, _Injector(fault, second_process))))
            except BaseException:
                reply.write(pickle.dumps(traceback.format_exc()))
            finally:
                os._exit(0)
        if os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == _KILLED:
            return Call(met_fault=True)
        reply.seek(0)
        call = pickle.loads(reply.read())
    assert isinstance(call, Call), f"an unexpected error:\n{call}"
    return call


def _call(work, injector):
    try:
        return Call(work(), None, injector.has_struck)
    except (CaselError, OSError) as error:
        # The command line reports a full disk in one line. Any other OSError is a bug.
        if isinstance(error, OSError) and error.errno != errno.ENOSPC:
            raise
        return Call(None, CaselError(str(error)), injector.has_struck)


class _Injector:
    def __init__(self, fault, second_process):
        self.has_struck = False
        self._fault, self._second_process, self._writes = fault, second_process, 0
        if fault:
            sys.addaudithook(self._audit)
            self._wrap_files()
            self._wrap_sqlite()

    def _write(self, needs_room):
        kind, is_first = self._fault.kind, not self.has_struck
        self._writes += 1
        if self._writes <= self._fault.at:
            return
        if kind == "kill":
            os._exit(_KILLED)
        if kind == "second process":
            self.has_struck = True
            if is_first:
                self._second_process()
        elif (kind == "full disk" and needs_room) or (kind == "one failed write" and is_first):
            self.has_struck = True
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _audit(self, event, arguments):
        if event == "os.mkdir" and os.path.lexists(arguments[0]):
            return
        if event in _NEEDS_ROOM or event in _NEEDS_NONE:
            self._write(event in _NEEDS_ROOM)
        elif event == "open" and arguments[2] & os.O_CREAT and not os.path.exists(arguments[0]):
            self._write(True)

    def _write_to(self, descriptor):
        found = os.fstat(descriptor)
        if stat.S_ISREG(found.st_mode) and found.st_nlink:  # not a pipe, nor a file in memory
            self._write(True)

    def _wrap_files(self):
        def counted(function, position, *arguments, **options):
            self._write_to(arguments[position])
            return function(*arguments, **options)

        for name, position in _UNAUDITED.items():
            setattr(os, name, functools.partial(counted, getattr(os, name), position))
        write_to, plain_open = self._write_to, open

        class File(io.FileIO):
            def write(self, data):
                write_to(self.fileno())
                return super().write(data)

        def counted_open(file, mode="r", buffering=-1, *arguments, **options):
            if mode not in ("wb", "xb", "ab", "r+b"):
                return plain_open(file, mode, buffering, *arguments, **options)
            raw = File(file, mode, **options)
            if buffering == 0:
                return raw
            return io.BufferedRandom(raw) if "+" in mode else io.BufferedWriter(raw)

        builtins.open = counted_open

    def _wrap_sqlite(self):
        def write(statement):
            try:
                if statement.lstrip().startswith(("INSERT", "UPDATE", "DELETE", "REPLACE")):
                    self._write(True)
            except OSError:
                error = sqlite3.OperationalError("database or disk is full")
                error.sqlite_errorcode, error.sqlite_errorname = sqlite3.SQLITE_FULL, "SQLITE_FULL"
                raise error from None

        class Connection(sqlite3.Connection):
            def execute(self, statement, *values):
                write(statement)
                return super().execute(statement, *values)

            def executemany(self, statement, rows):
                write(statement)
                return super().executemany(statement, rows)

        sqlite3.connect = functools.partial(sqlite3.connect, factory=Connection)
