"""A server that keeps a log and a SQLite database open, and writes to them when it is told to."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

LOG, DATABASE = "live/server.log", "live/server.db"


class SecondProcess:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self._process = subprocess.Popen([sys.executable, "-IS", __file__], **pipes)

    def ask(self, method, *arguments):
        self._process.stdin.write(json.dumps([method, *arguments]).encode() + b"\n")
        return json.loads(self._process.stdout.readline())

    def close(self):
        self._process.communicate()


class _Server:
    def start(self, root):
        os.chdir(root)
        self._log = os.open(LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        self._database = sqlite3.connect(DATABASE, isolation_level=None)
        self._database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; CREATE TABLE rows (number)"
        )
        self._lines, self._rows = [], []

    def append(self):
        self._lines.append(f"served {len(self._lines)}\n")
        os.write(self._log, self._lines[-1].encode())

    def insert(self):
        self._rows.append(len(self._rows) + 1)
        self._database.execute("INSERT INTO rows VALUES (?)", self._rows[-1:])

    def read_back(self):
        """What it wrote, and what of that is in the files that now have those names."""
        with open(LOG) as log, closing(sqlite3.connect(DATABASE)) as database:
            lines = [line for line in log if not line.startswith("step")]
            rows = [number for (number,) in database.execute("SELECT * FROM rows WHERE number")]
        return [self._lines, self._rows], [lines, rows]

    def stop(self):
        os.close(self._log)
        self._database.close()


if __name__ == "__main__":
    server = _Server()
    for request in sys.stdin:
        method, *arguments = json.loads(request)
        print(json.dumps(getattr(server, method)(*arguments)), flush=True)
