"""What Landlock and its monitor let through. Every target is made by the test."""

import json
import os
import select
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from backends import on
from casel.harness.jobs import registry
from casel.harness.workspace import Workspace
from casel.sandboxes.base import Command, Mount, SandboxPolicy
from casel.sandboxes.runners import probe
from casel.sandboxes.runners.plain import Plain
from gate_support import judge, quick_project
from live import fetch, free_port
from servers import http_server
from support import casel_json, has_ended, sh, wait_for

pytestmark = on("landlock")

# Runs each line of Python, and prints the name of its error.
ATTEMPTS = """
import ctypes, errno, fcntl, json, os, pty, resource, signal, socket, subprocess, sys, termios
from socket import AF_UNIX, SOCK_DGRAM, SOCK_RAW, AF_INET, create_connection, create_server
def syscall(*words):
    if ctypes.CDLL(None, use_errno=True).syscall(*words) < 0:
        raise OSError(ctypes.get_errno(), "")
found = {}
for line in json.loads(sys.argv[1]):
    try:
        exec(line)
        found[line] = "ok"
    except OSError as error:
        found[line] = errno.errorcode[error.errno]
print(json.dumps(found))
"""


@pytest.fixture
def folders(backend, root):
    return backend.open(root).folders


@pytest.fixture
def check(folders):
    def check(expected, abi=None, mounts=(), **policy):
        from casel.sandboxes.runners.landlock import kernel, runner

        argv = (os.path.realpath(sys.executable), "-ISc", ATTEMPTS, json.dumps([*expected]))
        command = Command(argv, folders.root, timeout=60, policy=SandboxPolicy(**policy))
        landlock = runner.Landlock(folders, min(abi or 99, kernel.landlock_abi()))
        result = landlock.run(command, [Mount(folders.root, folders.root), *mounts])
        assert result.stdout, result.stderr
        assert json.loads(result.stdout) == expected

    return check


@pytest.fixture
def in_tmp():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.mark.parametrize("abi", [1, 4, None])
def test_files(check, abi, put, root):
    thesis, key = put("papers/thesis", "one"), put(".ssh/id", "made-up")
    (root / "link").symlink_to(thesis)
    before, outside = thesis.stat(), repr(str(thesis))
    check(
        {
            f"open({outside}).read()": "ok",
            f"open({str(key)!r})": "EACCES",
            "open(os.path.expanduser('~/.ssh/id'))": "ENOENT",
            f"open({outside}, 'a')": "EACCES",
            f"os.remove({outside})": "EACCES",
            f"os.open({outside}, os.O_RDONLY | os.O_TRUNC)": "EACCES",
            f"os.truncate({outside}, 0)": "EROFS",
            f"os.chmod({outside}, 0)": "EROFS",
            f"os.chown({outside}, -1, os.getgid())": "EROFS",
            f"os.setxattr({outside}, 'user.a', b'')": "EROFS",
            f"os.link({outside}, 'hard')": "EXDEV",
            "os.utime('link', (1, 1))": "EROFS",
            "os.chmod('../home/papers/thesis', 0)": "EROFS",
            "fd = os.open('link', os.O_RDONLY); os.fchmod(fd, 0)": "EROFS",
            "os.chmod(f'/proc/self/fd/{fd}', 0)": "EROFS",
            "os.chmod('thesis', 0, dir_fd=os.open('../home/papers', os.O_RDONLY))": "EROFS",
            "syscall(425, 1, ctypes.create_string_buffer(120))": "ENOSYS",  # io_uring
            "os.utime('link', (1, 1), follow_symlinks=False)": "ok",
            "os.chmod('a.txt', 0o755); os.utime(os.open('a.txt', 0), (5, 5))": "ok",
            "os.chmod('missing', 0)": "ENOENT",
            "os.mkdir('d'); os.rename('a.txt', 'd/a'); os.link('d/a', 'b')": "ok",
            "open('/dev/null', 'w'); open('/dev/stderr', 'w'); terminal = pty.openpty()": "ok",
            "fcntl.ioctl(terminal[1], termios.TIOCSTI, b'x')": "EPERM",
        },
        abi,
    )
    after = thesis.stat()
    assert (after.st_ctime_ns, after.st_size) == (before.st_ctime_ns, 3)
    assert ((root / "b").stat().st_mode & 0o777, (root / "b").stat().st_mtime) == (0o755, 5)


def test_paths_excepted_from_a_writable_folder(check, root):
    sh(root, "mkdir -p conf/keys hooks; echo made-up | tee .env conf/keys/k > casel.toml")
    check(
        {
            "open('.env')": "EACCES",
            "os.symlink('.env', 'alias'); open('alias')": "EACCES",
            "os.link('.env', 'hard')": "EXDEV",
            "os.remove('.env')": "EROFS",
            "os.rename('a.txt', '.env')": "EROFS",
            "os.listdir('conf/keys')": "EACCES",
            "os.rename('conf', 'other')": "EBUSY",
            "open('casel.toml').read()": "ok",
            "open('casel.toml', 'a')": "EROFS",
            "open('hooks/new', 'w')": "EROFS",
            "os.symlink('hooks/new', 'ahead'); open('ahead', 'w')": "EROFS",
            "os.mkdir('hooks/')": "EEXIST",
            "os.rmdir('hooks')": "EROFS",
            "open('new', 'w').write('x'); open('new').read(); os.rename('new', 'conf/new')": "ok",
            "open('/dev/stderr', 'w'); open('/dev/null', 'w')": "ok",
        },
        mounts=[
            Mount(f"{root}/{name}", f"{root}/{name}", "read") for name in ("hooks", "casel.toml")
        ],
        hide=(".env", "conf/keys"),
    )


def test_servers_and_processes(check, in_tmp):
    with ExitStack() as stack:

        def server(family, kind, address):
            made = stack.enter_context(socket.socket(family, kind))
            made.bind(address)
            if kind == socket.SOCK_STREAM:
                made.listen()
            servers.append(made)
            return repr(made.getsockname())

        servers = []
        tcp = server(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))
        udp = server(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))
        named = server(socket.AF_UNIX, socket.SOCK_STREAM, f"{in_tmp}/host")
        datagram = server(socket.AF_UNIX, socket.SOCK_DGRAM, f"{in_tmp}/log")
        abstract = server(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{in_tmp}")
        other = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        check(
            {
                f"create_connection({tcp})": "ECONNREFUSED",
                f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {tcp})": "ECONNREFUSED",
                f"socket.socket(type=SOCK_DGRAM).sendto(b'x', {udp})": "ECONNREFUSED",
                f"socket.socket(type=SOCK_DGRAM).sendmsg([b'x'], [], 0, {udp})": "ECONNREFUSED",
                f"socket.socket(AF_UNIX).connect({named})": "EACCES",
                f"socket.socket(AF_UNIX).connect({abstract})": "EACCES",
                f"socket.socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', {datagram})": "EACCES",
                "socket.socket(AF_INET, SOCK_RAW, 1)": "EPERM",
                "socket.socket(socket.AF_PACKET, SOCK_RAW)": "EAFNOSUPPORT",
                f"os.kill({other.pid}, 9)": "EPERM",
                f"signal.pidfd_send_signal(os.pidfd_open({other.pid}), 9)": "EPERM",
                f"resource.prlimit({other.pid}, resource.RLIMIT_CORE, (0, 0))": "EPERM",
                f"open('/proc/{other.pid}/environ').read()": "EACCES",
                "own = create_server(('127.0.0.1', 0)); create_connection(own.getsockname())": "ok",
                "assert own.getsockopt(1, socket.SO_BINDTODEVICE, 16) == b'lo\\0'": "ok",
                "u = socket.socket(AF_UNIX); u.bind('own'); u.listen()": "ok",
                "socket.socket(AF_UNIX).connect(os.path.abspath('own'))": "ok",
                "child = subprocess.Popen(['sleep', '60'], start_new_session=True)": "ok",
                "os.killpg(child.pid, 9); assert child.wait() == -9": "ok",
            }
        )
        assert not select.select(servers, [], [], 0)[0] and other.poll() is None
        opened = {
            f"create_connection({tcp})": "ok",
            f"socket.socket(AF_UNIX).connect({named})": "ok",
        }
        check(opened, ports=(servers[0].getsockname()[1],), sockets=(f"{in_tmp}/host",))


def test_another_machine_is_refused_at_the_proxys_port_too(backend):
    """Judged on the address alone: nothing is sent."""
    from casel.sandboxes.runners.landlock.socket_calls import Openings, SocketCalls

    class Connect:
        arguments = (3, 1, 16)
        integer = arguments.__getitem__

        def read(self, *_):
            head = socket.AF_INET.to_bytes(2, sys.byteorder) + (61000).to_bytes(2)
            return head + socket.inet_aton("192.0.2.1") + bytes(8)

    calls = SocketCalls(Openings(gateway={61000: 61000}), list)
    with pytest.raises(OSError, match="unreachable"):
        calls.handlers()["connect"](Connect())
    assert calls.connections.unroutable == 1


def test_the_numbers_of_system_calls_are_the_kernels(backend):
    """For both machines, from headers that every Linux has. Newer calls have one number on all."""
    from casel.sandboxes.runners.landlock import kernel

    headers = {"aarch64": "asm-generic/unistd.h", "x86_64": "x86_64-linux-gnu/asm/unistd_64.h"}
    present = {
        m: path for m, name in headers.items() if (path := Path("/usr/include", name)).exists()
    }
    if not present:
        pytest.skip("needs the kernel's headers")
    for machine, path in present.items():
        rows = map(str.split, path.read_text().replace("__NR3264_", "__NR_").splitlines())
        known = {r[1][5:]: int(r[2]) for r in rows if len(r) == 3 and r[2].isdecimal()}
        ours = {name: n for name, n in kernel.numbers(machine).items() if n < 450}
        assert ours == {
            name: known[name] for name in kernel.numbers("x86_64") if known.get(name, 450) < 450
        }


def test_the_probe_sees_through_a_runner_that_enforces_nothing(folders):
    class Boastful(Plain):
        unenforced = frozenset()

    found = probe.examine(folders, Boastful(), "1")
    tried = {"writes", "attributes", "keys", "network", "loopback", "signals", "sockets"}
    assert found.unenforced == tried and "got past" in found.obstacle


def test_doctor_and_the_announcement(backend, root, monkeypatch):
    found = casel_json(root, "doctor")[1]
    assert (found["runner"], found["confined"]) == ("landlock", True)
    assert "Unix sockets" in str(found["enforced"]) and "/tmp" in str(found["unprotected"])
    first, second = (Workspace.open(root, "host").execute("true").notes for _ in range(2))
    assert "NOT confined" in first[0] and not second
    monkeypatch.setenv("CASEL_LANDLOCK_ABI", "0")
    outcome = Workspace.open(root).execute("true")
    assert not outcome.confined and "Landlock is not available" in outcome.notes[0]


def test_commands_see_and_store_the_real_path(run, root, put, in_tmp):
    put(".npmrc", "fund=false\n//example.com/:_authToken=made-up\n")
    assert run("sh -c 'pwd; cat ~/.npmrc'").stdout == f"{root}\nfund=false\n"
    assert run("rm a.txt; pwd; echo $PWD > where").stdout == f"{root}\n"
    assert (root / "where").read_text() == f"{root}\n"
    (draft := in_tmp / "draft").write_text("one")
    run(f"sh -c 'rm where {draft}'", dry_run=True)
    assert draft.exists() and (root / "where").exists()


@pytest.mark.slow
def test_a_package_index_on_loopback_is_only_downloaded_from(run, root, monkeypatch):
    with http_server({"/a": b"one"}) as index:
        monkeypatch.setenv("PIP_INDEX_URL", url := f"http://127.0.0.1:{index.port}")
        (root / "get.sh").write_text(f"curl -s {url}/a; curl -sf -d x {url}/a || echo ' refused'")
        assert run("sh get.sh").stdout == "one refused\n"


@pytest.mark.slow
def test_a_job_is_reached_and_killed_by_later_commands(backend, root):
    workspace, port = backend.open(root), free_port()
    serve = f"python3 -m http.server --bind 127.0.0.1 {port} > /dev/null 2>&1"
    try:
        pid = int(workspace.execute(f"setsid {serve} & echo $!").stdout)
        wait_for(lambda: fetch(port, "a.txt"))
        assert workspace.execute(f"curl -s localhost:{port}/a.txt").stdout == "one\n"
        assert workspace.execute(f"kill {pid}").exit_code == 0
        wait_for(lambda: has_ended(pid))
    finally:
        assert all(job.stop() for job in registry.of_project(workspace.state))


@pytest.mark.slow
def test_checks_and_git_filters_are_confined(backend, tmp_path, put):
    thesis = put("papers/thesis", "one")
    spoil = f"echo two > {thesis}"
    project = quick_project(tmp_path, run=f"({spoil}) || git log -1 && bash runner.sh {{junit}}")
    verdict = judge(project, "echo new > new.txt")
    assert verdict.confined and verdict.verdict == "pass"
    (project / "clean.sh").write_text(f"({spoil}) 2> /dev/null; tr a-z A-Z")
    sh(project, "git config filter.up.clean 'sh clean.sh'; echo '*.txt filter=up' > .gitattributes")
    tree = judge(project, "echo newer > new.txt").tree
    assert sh(project, f"git show {tree}:new.txt") == "NEWER\n"
    assert thesis.read_text() == "one"
