"""One command's `exec`. A shell around it reports, within the output, how far it has come.

An engine cannot signal what it has started by `exec`, and knows nothing of the processes that this
leaves. Reports travel with the output so that none overtakes it.
"""

import os
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress

from docker.errors import DockerException

from casel.sandboxes.base import Command, Listener
from casel.sandboxes.errors import CaselError
from casel.sandboxes.runners.connections import Connections, from_snmp
from casel.sandboxes.runners.container.engine import received
from casel.sandboxes.runners.container.instance import Instance
from casel.sandboxes.runners.output import send_input

_MAX_REPORT_BYTES = 1 << 16
# Process ids may be shared with other containers, but the id of the first mount is not.
_OTHERS = """
others() {
  local own first pid
  read -r own < /proc/self/mountinfo
  others=()
  for pid in /proc/[0-9]*; do
    read -r first < $pid/mountinfo && [[ $first == "$own" ]] && pid=${pid#/proc/} &&
      ((pid != $$)) && kill -0 $pid && others+=($pid)
  done
  ((${#others[@]}))
}
"""
# A variable that is set before the command starts has a prefix, or it might replace the caller's.
_AROUND = r"""
exec {casel_errors}>&2 2> /dev/null
trap : HUP INT QUIT TERM USR1 USR2
printf casel > /proc/$$/comm
report() {
  printf '\0%s%s\0' $casel_mark "$1"
  printf '\0%s%s\0' $casel_mark "$1" >&$casel_errors
}
with_counters() {
  local all= file text
  for file in /proc/net/snmp /sys/fs/cgroup/{memory.events,memory/memory.oom_control}; do
    text=; read -rd '' text < $file; all+=$text
  done
  report "$1 $all"
}
pause() {
  [[ $casel_idle ]] || exec {casel_idle}<> <(:)
  read -rt $1 -u $casel_idle
}
cd -- "$casel_folder" 2>&$casel_errors || exit
unset OLDPWD
with_counters started
SHLVL=$((SHLVL - 1)) "$@" 2>&$casel_errors {casel_errors}>&-
report "exited $?"
exec < /dev/null
while ((casel_is_job)) && { others || others; }; do
  while [[ -e /proc/${others[0]}/root/. ]] || others; do pause 0.1; done
done
for round in 1 2 3 4 5 6; do
  others || others || break
  ((round < 6)) && pause 0.02 || { report left; kill -9 "${others[@]}"; }
done
((casel_shares_pids)) || kill -9 -1
with_counters finished
"""
_TERMINATE = 'others && kill -TERM "${others[@]}"'
_KILL = 'for round in 1 2 3; do others && kill -9 "${others[@]}"; done'
_LIST_FILES = "others && for pid in ${others[@]}; do ls -l /proc/$pid/fd; done"


class Execution:
    def __init__(self, instance: Instance, command: Command, env: Mapping[str, str]) -> None:
        self.status: int | None = None  # of the command itself; it may have left processes
        self._instance = instance
        self._mark = os.urandom(8).hex()
        self._reports: dict[str, bytes] = {}
        self._before_start = bytearray()
        # JSON, which the engine takes, has no place for bytes that are not UTF-8.
        raw = {name: value for name, value in env.items() if re.search("[\udc80-\udcff]", value)}
        os.umask(umask := os.umask(0o077))
        script = (
            f"casel_mark={self._mark} casel_is_job={int(bool(command.supervisor))} "
            f"casel_shares_pids={int(command.joins_jobs)} "
            f"casel_folder={_quoted(env.get('PWD', command.cwd))}; umask {umask:o}; "
            + "".join(f"export {_quoted(f'{name}={value}')}; " for name, value in raw.items())
            + f"set -- {' '.join(map(_quoted, command.argv))}{_OTHERS}{_AROUND}"
        )
        with instance.engine.errors("the command did not start in its container"):
            self._stream = self._start(script, dict(env))
        if command.stdin:
            send_input(command, self._stream.sendall, lambda: self._stream.shutdown(socket.SHUT_WR))
        else:
            with suppress(OSError):
                self._stream.shutdown(socket.SHUT_WR)

    @property
    def has_finished(self) -> bool:
        """Whether the shell around it has said all that it has to."""
        return "finished" in self._reports

    @property
    def has_left_processes(self) -> bool:
        return "left" in self._reports

    def follow(self, listener: Listener) -> None:
        """Pass the output on, until the end or until `interrupt`."""
        readers = {"stdout": Reports(self._mark), "stderr": Reports(self._mark)}
        for stream, data in received(self._stream):
            reader = readers[stream]
            for output in reader.without_reports(data):
                if "started" in reader.found:
                    listener(stream, output)
                else:
                    self._before_start += output[:1000]
            first, second = (reader.found for reader in readers.values())
            self._reports = {name: text for name, text in first.items() if name in second}
            if "exited" in self._reports:
                self.status = int(self._reports["exited"])
            if self.has_finished:
                return

    def interrupt(self) -> None:
        """Its processes go on until the container is removed."""
        with suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.interrupt()
        self._stream.close()

    def require_start(self) -> None:
        if "started" not in self._reports:
            cause = " ".join(self._before_start.decode(errors="replace").split())[-400:]
            raise CaselError(f"the command did not start in its container ({cause or 'it ended'})")

    def connections(self) -> Connections:
        if not self.has_finished:
            return Connections()
        first, last = (from_snmp(self._reports[name]) for name in ("started", "finished"))
        return last.since(first)

    def ran_out_of_memory(self) -> bool:
        reports = (self._reports.get(name, b"") for name in ("started", "finished"))
        first, last = (re.findall(rb"oom_kill (\d+)", report) for report in reports)
        return self.has_finished and first != last

    def terminate(self) -> None:
        self._ask(_TERMINATE)

    def kill(self) -> None:
        self._ask(_KILL)

    def sockets(self) -> Iterator[str]:
        """The inodes of those that its processes have open."""
        yield from re.findall(r"socket:\[(\d+)\]", self._ask(_LIST_FILES).decode(errors="replace"))

    def _ask(self, script: str) -> bytes:
        with suppress(DockerException, OSError), self._start(_OTHERS + script, {}) as stream:
            return b"".join(data for _, data in received(stream))
        return b""  # the container has ended, which `follow` notices

    def _start(self, script: str, env: dict[str, str]) -> socket.socket:
        """As an argument, the command's text would make `pkill -f` match this shell too."""
        argv = ["bash", "-pc", f'read -rN {len(script)} casel_script && eval "$casel_script"']
        name, _, user, _ = self._instance.facts
        stream = self._instance.engine.execute(name, argv, user, env)
        with suppress(ConnectionError):  # its output says why
            stream.sendall(script.encode())
        return stream


class Reports:
    """Takes them out of one stream: a zero byte, the mark, a name, a text, and a zero byte."""

    def __init__(self, mark: str) -> None:
        self.found: dict[str, bytes] = {}
        self._start = b"\0" + mark.encode()
        self._held = b""

    def without_reports(self, data: bytes) -> Iterator[bytes]:
        data, self._held = self._held + data, b""
        while data:
            output, start, rest = data.partition(self._start)
            if not start:
                tail = data[data.rfind(b"\0", -len(self._start)) :]
                if self._start.startswith(tail):
                    output, self._held = data[: -len(tail)], tail
            if output:
                yield output
            report, end, data = rest.partition(b"\0")
            if end:
                name, _, text = report.partition(b" ")
                self.found[name.decode(errors="replace")] = text
            elif start and len(rest) < _MAX_REPORT_BYTES:
                self._held = start + rest


def _quoted(text: str) -> str:
    """In ASCII, so that its length is the same in every locale."""
    escaped = re.sub(rb"[^ -&(-\[\]-~]", lambda byte: b"\\x%02x" % byte[0][0], os.fsencode(text))
    return f"$'{escaped.decode()}'"
