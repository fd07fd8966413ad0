"""The caller's side: find the resident process, hand the call over, and stand in for it.

A call costs little more than Python's start, so only what is built in is imported.

The exchange, each message a tuple:
  fork    ("ready", pid)     after it has checked the caller, and that its code is current
  caller  (request,)         with its standard streams, its folder, and a pipe that it holds open
  fork    ("started",)       before it does anything; without this, the caller runs the call itself
  fork    ("read", size)     for input from a terminal, which the caller answers with (data,)
  fork    ("exit", status)
"""

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    import socket
    from typing import Any, NoReturn
else:  # the modules that wrap these take longer to import than a whole call of the hook
    import _signal as signal
    import _socket as socket

COMMANDS = ("exec", "hook")
# Python reads these as it starts, so a fork cannot take them from its caller.
START_VARIABLES = ("PYTHON", "LANG", "LC_", "LD_", "HOME", "GLIBC_", "MALLOC_")
_NAMESPACES = ("mnt", "net", "user", "pid", "pid_for_children", "ipc", "uts", "cgroup", "time")
_STATUS_LINES = (
    *(b"Uid", b"Gid", b"Groups", b"Cap", b"NoNewPrivs", b"Seccomp"),
    *(b"Cpus_allowed", b"Mems_allowed", b"TracerPid"),
)
_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP)
_READY_SECONDS = 1.0
_O_PATH = 0o10000000  # as in `linux_numbers`, whose package would be slow to import


class Resident:
    """The resident process that suits this caller. It may not be running."""

    def __init__(self, root: str, folder: str, options: list[str]) -> None:
        self.root = root
        self.folder = folder
        self.options = options  # of Python itself


def find() -> Resident | None:
    """None if this call must do without one."""
    if sys.platform != "linux" or os.environ.get("CASEL_RESIDENT") == "0":
        return None
    python_path = os.environ.get("PYTHONPATH")
    if python_path and not all(map(os.path.isabs, python_path.split(":"))):
        return None  # which code runs would depend on the folder
    try:
        root = os.getcwd()
        while not os.path.lexists(f"{root}/.git"):
            if root == "/":
                return None
            root = os.path.dirname(root)
        inherited = inherited_by_forks("self")
        personality = _read("/proc/self/personality")
    except OSError:
        return None
    if b"NoNewPrivs:\t1" in inherited:
        return None  # it may be under Landlock, whose rules cannot be compared
    options = sys.orig_argv[1 : -len(sys.argv)]
    if options[-1:] == ["-m"]:
        options.pop()
    if b"TracerPid:\t0" not in inherited or not all(map(_is_plain_option, options)):
        return None  # a debugger or profiler wants to see this very process
    variables = sorted(
        (name, os.environ[name]) for name in os.environ if name.startswith(START_VARIABLES)
    )
    python = (sys.executable, __file__, options, variables)
    name = f"calls-{_digest(root)}.{_digest((inherited, personality, python))}"
    base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    state_home = os.environ.get("CASEL_HOME") or f"{base}/casel"
    return Resident(root, f"{state_home}/resident/{name}", options)


def _is_plain_option(word: str) -> bool:
    return word.startswith("-") and set(word[1:]) <= set("BEIOPbsu")


def inherited_by_forks(pid: int | str) -> list[object]:
    """What a fork of that process would keep, and could not be trusted to change."""
    folder = f"/proc/{pid}"
    status = _read(f"{folder}/status").split(b"\n")
    found: list[object] = [line for line in status if line.startswith(_STATUS_LINES)]
    for name in (*(f"ns/{kind}" for kind in _NAMESPACES), "root"):
        try:
            found.append(os.readlink(f"{folder}/{name}"))
        except FileNotFoundError:  # an older kernel
            found.append(None)
    found += [_read(f"{folder}/{name}") for name in ("cgroup", "limits", "oom_score_adj")]
    try:
        found.append(_read(f"{folder}/attr/current"))
    except OSError:  # no security module
        found.append(None)
    number = 0 if pid == "self" else int(pid)
    return [*found, os.getpriority(os.PRIO_PROCESS, number), os.sched_getscheduler(number)]


def hand_over(resident: Resident) -> None:
    """Have the resident process run this call, and exit as it does. Returns if nothing ran."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    opened: list[int] = []
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        try:
            if connection.fileno() <= 2:
                return  # a standard stream is closed
            # A socket's path may have only 107 bytes, so it is reached through a descriptor.
            opened.append(os.open(resident.folder, _O_PATH))
            connection.settimeout(_READY_SECONDS)
            connection.connect(f"/proc/self/fd/{opened[0]}/socket")
            request = _request(blocked)
            opened.append(os.open(".", _O_PATH))
            opened += os.pipe()  # when this process ends, however it does, so does the fork
            _, pid = receive(connection)
            connection.settimeout(None)
            signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
            send(connection, (request,), (0, 1, 2, opened[1], opened[2]))
            receive(connection)
        except (OSError, EOFError):
            return
        _forward_signals(pid)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        _stand_in(connection)
    finally:
        connection.close()
        for descriptor in opened:
            os.close(descriptor)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def send(connection: "socket.socket", message: "tuple[Any, ...]", fds: "Any" = ()) -> None:
    data = marshal.dumps(message)
    data = len(data).to_bytes(4) + data
    numbers = b"".join(number.to_bytes(4, sys.byteorder) for number in fds)
    attached = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, numbers)] if fds else []
    sent = connection.sendmsg([data], attached, socket.MSG_NOSIGNAL)
    if sent < len(data):
        connection.sendall(data[sent:], socket.MSG_NOSIGNAL)


def receive(connection: "socket.socket", header: bytes = b"") -> "Any":
    """`header` is the start of the message, if that was read along with descriptors."""
    header += _receive_exactly(connection, 4 - len(header))
    return marshal.loads(_receive_exactly(connection, int.from_bytes(header)))


def _receive_exactly(connection: "socket.socket", size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := connection.recv(size - len(data))):
            raise EOFError
        data += more
    return data


def _request(blocked: "set[Any]") -> dict[str, object]:
    os.umask(umask := os.umask(0o077))
    streams: Any = (sys.stdin, sys.stdout, sys.stderr)
    return {
        "client": __file__,
        "argv": sys.argv,
        "variables": dict(os.environb),
        "umask": umask,
        "blocked": blocked,
        "ignored": [n for n in signal.valid_signals() if signal.getsignal(n) == signal.SIG_IGN],
        "encodings": [(stream.encoding, stream.errors) for stream in streams],
    }


def _forward_signals(pid: int) -> None:
    """Any other signal that ends this process ends the fork too, through the pipe."""

    def forward(number: int, _frame: object) -> None:
        try:
            if number != signal.SIGTSTP:
                os.kill(pid, number)
                return
            os.kill(pid, signal.SIGSTOP)
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
            signal.signal(number, forward)
            os.kill(pid, signal.SIGCONT)
        except ProcessLookupError:
            return

    for number in _FORWARDED:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, forward)


def _stand_in(connection: "socket.socket") -> "NoReturn":
    while True:
        try:
            kind, *values = receive(connection)
        except (OSError, EOFError):
            _report_kill()
        if kind == "exit":
            os._exit(values[0])
        _read_terminal(connection, values[0])


def _read_terminal(connection: "socket.socket", size: int) -> None:
    """Only this process belongs to the shell's job, which decides who may read."""
    import contextlib
    import select

    if connection.fileno() in select.select([0, connection.fileno()], [], [])[0]:
        return  # a signal has ended the call
    data = b""
    with contextlib.suppress(OSError):
        data = os.read(0, size)
    with contextlib.suppress(OSError):
        send(connection, (data,))


def _report_kill() -> "NoReturn":
    try:
        os.write(2, b"casel: the process that ran this call was killed; see `casel log`\n")
    finally:
        # Only with status 2 does a host block the tool that its hook could not judge.
        is_decision = sys.argv[1] == "hook" and sys.argv[2:3] != ["run"]
        os._exit(2 if is_decision else 128 + signal.SIGKILL)


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 1 << 16)
    finally:
        os.close(descriptor)


def _digest(value: object) -> str:
    """The remainder by a 64-bit prime, which needs no import."""
    return f"{int.from_bytes(ascii(value).encode()) % 0xC96C5795D7870FB1:016x}"
