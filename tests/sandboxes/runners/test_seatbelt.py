"""The path that a Mac takes. On Linux, stand-ins answer for the system; see `mac_stand_in`."""

import os
import random
import signal
import socket
import subprocess
import tempfile

import pytest

from casel.sandboxes import seatbelt
from casel.sandboxes.network import listeners
from casel.sandboxes.runners import signal_relay
from casel.sandboxes.runners.path_rules import PathRules
from casel.sandboxes.seatbelt import Reach
from live import NOTES, fetch, free_port, serve
from mac_stand_in.sandbox_exec import Profile
from support import casel, casel_json, has_ended, need_linux, repository, sh, wait_for


def profile(access, **reach):
    return Profile(seatbelt.command_line(access, Reach(**reach))[1:])


def test_the_profile_gives_each_file_the_access_of_its_longest_path():
    chance = random.Random(1)

    def path():
        return "/" + "/".join(
            chance.choices(["a", "ab", 'c")(allow default', "d\n"], k=chance.randint(1, 4))
        )

    for _ in range(40):
        access = {"/": "read"} | {
            path(): chance.choice(["deny", "read", "write"]) for _ in range(12)
        }
        rules, words = PathRules(access), seatbelt.command_line(access, Reach())
        made = Profile(words[1:])
        assert "allow default" not in words[2]
        for file in (f"{path()}/file" for _ in range(20)):
            kind = rules.of(file)
            assert made.allows("file-read-metadata", file)
            assert made.allows("file-read-data", file) == (kind != "deny")
            for operation in ("file-write-data", "file-write-unlink", "file-link"):
                assert made.allows(operation, file) == (kind == "write")


def test_no_rename_takes_a_file_out_of_its_rule(tmp_path):
    (settings := tmp_path / "settings").touch()
    access = {"/t": "write", "/t/x/work": "write", "/t/x/work/a/b/.env": "deny"}
    made = profile(access | {"/t/x/work/.git/hooks": "read", str(settings): "write"})
    fixed = ["/t", "/t/x", "/t/x/work", "/t/x/work/a", "/t/x/work/a/b", "/t/x/work/.git"]
    free = ["/t/y", "/t/x/work/a/c", "/t/x/work/.git/index", str(settings)]
    assert [path for path in fixed + free if made.allows("file-write-unlink", path)] == free


def test_it_reaches_only_what_is_its_own_or_was_opened():
    def reached(**reach):
        made = profile({"/t": "write"}, closed_ports=[5432], closed_sockets=["/t/agent"], **reach)
        places = ["ip/localhost/3000", "ip/localhost/5432", "ip/far/443", "unix/t/own"]
        places += ["unix/t/agent", "unix/private/var/run/mDNSResponder", "unix/docker"]
        found = [place for place in places if made.allows("network-outbound", place)]
        services = ["trustd.agent", "SecurityServer", "coreservices.launchservicesd"]
        found += [s for s in services if made.allows("mach-lookup", f"global-name/com.apple.{s}")]
        assert not made.allows("signal", "target/others")
        return found

    assert reached() == ["unix/t/own"]
    assert reached(loopback=True, certificates=True, sockets=["/t/agent"]) == [
        *("ip/localhost/3000", "unix/t/own", "unix/t/agent", "trustd.agent")
    ]
    assert reached(network=True, keychain=True) == [
        *("ip/localhost/3000", "ip/localhost/5432", "ip/far/443", "unix/t/own"),
        *("unix/private/var/run/mDNSResponder", "trustd.agent", "SecurityServer"),
    ]


def test_netstats_table_is_read():
    found = listeners.from_netstat(
        "Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)\n"
        "tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN     \n"
        "tcp6       0      0  fe80::1%lo0.631        *.*                    LISTEN\n"
        "tcp46      0      0  *.3000                 *.*                    LISTEN\n"
        "tcp4       0      0  127.0.0.1.50123        127.0.0.1.5432         ESTABLISHED\n"
        "udp4       0      0  *.5353                 *.*\n"
        "Address   Type   Recv-Q Send-Q    Inode     Conn     Refs  Nextref Addr\n"
        "1f0c3a9e stream      0      0 5b7e11d2        0        0        0 /no such/a.sock\n"
        "1f0c3b66 stream      0      0        0 1f0c3a9e        0        0\n"
    )
    assert (set(found.ports), found.sockets) == ({5432, 631, 3000}, {"/no such/a.sock"})


def test_a_signal_is_relayed_only_to_the_allowed_processes():
    seconds = f"60.{os.getpid()}"
    processes = [subprocess.Popen(["sleep", seconds], start_new_session=True) for _ in range(4)]
    *allowed, other = (process.pid for process in processes)
    try:
        status, errors = signal_relay.send(
            "kill", ["-s", "HUP", str(allowed[0]), str(other)], allowed
        )
        assert (status, errors) == (1, f"kill: {other}: No such process in this workspace\n")
        assert signal_relay.send("kill", ["-2", "--", f"-{allowed[1]}"], allowed) == (0, "")
        assert signal_relay.send("pkill", ["-f", f"sleep {seconds}"], allowed[2:]) == (0, "")
        assert signal_relay.send("killall", ["-9", "sleep"], []) == (1, "")
        ended_by = [-process.wait() for process in processes[:3]]
        assert ended_by == [signal.SIGHUP, signal.SIGINT, signal.SIGTERM]
        assert not has_ended(other)
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture
def project(mac, home):
    root = repository(home / "my 100% project", {"page.txt": "one\n"})
    (root / "notes.txt").write_text(NOTES)
    yield root
    if os.path.exists(os.environ["CASEL_HOME"]):
        casel(root, "stop", "--all")


def execute(root, text, *flags):
    return casel_json(root, "exec", *flags, "-c", text)[1]


_REACH = """
import socket, sys
own = socket.create_server(("127.0.0.1", 0))
for name, address in ("own", own.getsockname()), *eval(sys.argv[1]):
    family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
    if not socket.socket(family).connect_ex(address):
        print("reached", name)
"""


@pytest.mark.slow
def test_a_command_is_confined_held_and_undone(project, home):
    secrets = [".ssh/id", "Library/Keychains/login", "Library/Application Support/App/token"]
    for name, text in (
        *((name, "made-up") for name in (*secrets, f"{project}/.env")),
        ("Library/Application Support/pip/pip.conf", "[global]\ntimeout = 7\n"),
        *((name, "") for name in ("Documents/thesis", "data/log")),
        (f"{project}/reach.py", _REACH),
    ):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as short,
        socket.create_server(f"{short}/closed", family=socket.AF_UNIX),
        socket.create_server(f"{short}/open", family=socket.AF_UNIX),
        socket.create_server(("127.0.0.1", 0)) as closed,
        socket.create_server(("127.0.0.1", 0)) as opened,
    ):
        (project / "casel.toml").write_text(
            f'[sandbox]\nhide = [".env"]\nwritable = ["~/data"]\nsockets = ["{short}/open"]\n'
            f"ports = [{opened.getsockname()[1]}]\n"
        )
        places = [("closed port", closed.getsockname()), ("open port", opened.getsockname())]
        places += [(f"{name} socket", f"{short}/{name}") for name in ("closed", "open")]
        (project / "work.sh").write_text(
            f"cd '{home}'; cat {' '.join(map(repr, secrets))}; echo x > Documents/thesis; cd -\n"
            "cat .env ~/Library/App*/pip/pip.conf; echo real > ~/data/log; echo two > page.txt\n"
            f'python3 reach.py "{places}"\n'
        )
        outcome = execute(project, "sh work.sh")
    assert (outcome["status"], outcome["confined"]) == ("committed", True), outcome
    assert "made-up" not in outcome["stdout"] and "timeout = 7" in outcome["stdout"]
    reached = [line for line in outcome["stdout"].splitlines() if line.startswith("reached")]
    assert reached == ["reached own", "reached open port", "reached open socket"]
    assert [(home / n).read_text() for n in ("Documents/thesis", "data/log")] == ["", "real\n"]
    assert casel(project, "undo").returncode == 0
    assert (project / "page.txt").read_text() == "one\n"

    (project / "casel.toml").unlink()
    assert execute(project, f"rm '{project}/notes.txt'")["status"] == "pending"
    dry = execute(project, "rm notes.txt; echo two > page.txt", "--dry-run")
    assert [change["path"] for change in dry["changes"]] == ["notes.txt", "page.txt"]
    assert [(project / n).read_text() for n in ("notes.txt", "page.txt")] == [NOTES, "one\n"]


@pytest.mark.slow
def test_a_job_is_reached_and_killed_but_cannot_change_a_hook(project):
    port = free_port()
    (project / "serve.sh").write_text(f"echo x > .git/hooks/pre-commit; exec {serve(port)}\n")
    job = execute(project, "sh serve.sh", "--background")
    assert (job["status"], job["confined"]) == ("running", True)
    wait_for(lambda: fetch(port) and casel_json(project, "jobs")[1]["ports"] == [port])
    assert not (project / ".git/hooks/pre-commit").exists()
    text = f"echo two > page.txt; curl -s localhost:{port}/page.txt; kill -0 {os.getpid()}"
    outcome = execute(project, f"{text}; pkill -f '127.0.0.1 {port}'")
    assert (outcome["stdout"], outcome["exit_code"]) == ("two\n", 0), outcome
    assert "No such process in this workspace" in outcome["stderr"]
    wait_for(lambda: not fetch(port))


@pytest.mark.slow
def test_a_gate_and_its_git_filter_are_confined(project, home):
    marker = home / "marker"
    (project / "tool").write_text(
        f"(: > '{marker}') 2> /dev/null; cat > $TMPDIR/x; tr a-z A-Z < $TMPDIR/x"
    )
    (project / ".gitattributes").write_text("notes.txt filter=loud\n")
    (project / "casel.toml").write_text(
        '[[check]]\nname = "loud"\nrun = "sh tool < /dev/null && grep NOTES notes.txt"\n'
    )
    sh(project, "git add casel.toml tool .gitattributes && git commit -qm rules")
    sh(project, "git config filter.loud.clean 'sh tool'")
    status, verdict = casel_json(project, "gate")
    assert (status, verdict["confined"], marker.exists()) == (0, True, False), verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "got past the sandbox"),
        (
            "echo 'sandbox-exec: sandbox_apply: Operation not permitted' >&2; exit 71",
            "sandbox_apply",
        ),
        ('PATH="${0%/*}:$PATH" exec "$PYTHONPATH/sandbox-exec" "$@"', "git is not allowed"),
    ],
    ids=["enforces nothing", "does not start", "too tight"],
)
def test_a_faulty_sandbox_shows_as_not_confined(project, tmp_path, monkeypatch, script, cause):
    need_linux()
    for name, text in ("sandbox-exec", script), ("git", "echo git is not allowed >&2; exit 1"):
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("SANDBOX_EXEC", str(tmp_path / "sandbox-exec"))
    outcome = execute(project, "echo works")
    assert (outcome["stdout"], outcome["confined"]) == ("works\n", False)
    assert "NOT confined" in outcome["notes"][0] and cause in outcome["notes"][0]
