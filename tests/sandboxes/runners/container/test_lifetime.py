"""Real containers: which commands share one, what each command finds there, and when it goes."""

import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from casel.harness.workspace import Workspace
from casel.sandboxes.files import slot
from live import NOTES, ended, fetch, free_port, serve
from support import IMAGE, casel, need_docker, repository, sh, wait_for

pytestmark = pytest.mark.slow


def docker(*words):
    return subprocess.check_output(["docker", *words], text=True).split()


def containers(root):
    return docker("ps", "-aq", "--filter", f"label=casel={root}")


@pytest.fixture
def root(tmp_path, resident):
    need_docker()
    files = {"page.txt": "one\n", ".devcontainer.json": f'{{"image": "{IMAGE}"}}'}
    yield (root := repository(tmp_path / "app", files))
    assert casel(root, "stop", "--all").returncode == 0
    assert not containers(root)


def run(root, command, **options):
    return Workspace.open(root, "docker").execute(command, **options)


def test_commands_share_a_container_and_nothing_else(root, monkeypatch):
    (root / "sub").mkdir()
    monkeypatch.setenv("NODE_ENV", "first\udcff")
    first = run(root, "hostname; printf %s $NODE_ENV > seen; cat", stdin=lambda: iter([b"piped"]))
    name, piped = first.stdout.split()
    assert (piped, (root / "seen").read_bytes()) == ("piped", b"first\xff")
    monkeypatch.delenv("NODE_ENV")
    earlier = os.umask(0o077)
    second = run(
        root, "python3 -c 'print(1)'; kill -TERM -1; hostname; echo ${NODE_ENV-none} > new"
    )
    os.umask(earlier)
    assert second.stdout.split() == ["1", name]
    assert ((root / "new").read_text(), (root / "new").stat().st_mode & 0o777) == ("none\n", 0o600)
    assert containers(root) == [name]

    (root / "leave.sh").write_text("setsid env -i sleep 600 > /dev/null 2>&1 &\n")
    assert "left processes running" in run(root, "sh leave.sh").notes[0]
    assert not containers(root)


def test_no_command_gets_a_container_that_is_out_of_date(root):
    (root / "secret").write_text("hidden")
    assert run(root, "cat secret").stdout == "hidden"
    (root / "casel.toml").write_text('[sandbox]\nhide = ["secret"]\n')
    assert run(root, "cat secret").stdout == ""
    outside = run(root, f"ps -o pid= -p {os.getpid()}; cat secret")  # in the host's own sandbox
    assert (outside.stdout.split(), outside.confined) == ([str(os.getpid())], True)
    (root / "secret").write_text("hidden anew")  # its copy is replaced, which ends the mount
    assert run(root, "cat secret").stdout == ""
    (root / "casel.toml").write_text('[sandbox]\nhide = ["secret"]\nmemory = "64m"\n')
    assert "cap of 64m" in run(root, "python3 -c \"b'x' * 300_000_000\"").notes[0]
    assert run(root, "true").notes == ()
    (name,) = containers(root)
    docker("kill", name)
    assert run(root, "echo again").stdout == "again\n"


def test_an_idle_container_goes_with_its_holder_and_with_gc(root):
    run(root, "true")
    (holder,) = Path(os.environ["CASEL_HOME"]).glob("resident/containers-*/pid")
    os.kill(int(holder.read_text()), signal.SIGKILL)
    wait_for(lambda: not containers(root))
    run(root, "true")
    assert containers(root)
    assert casel(root, "gc").returncode == 0
    assert not containers(root)


def test_a_trial_changes_tmp_only_if_it_is_applied(root, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="casel-test-") as folder:
        tmp = Path(folder)
        (tmp / "in").write_text("question\n")
        (tmp / "old").write_text("draft\n")
        command = f"echo answer >> {tmp}/in; mkdir {tmp}/a; mv {tmp}/old {tmp}/a/new"
        assert run(root, f"{command}; false").status == "discarded"
        assert sorted(os.listdir(tmp)) == ["in", "old"]
        applied = run(root, command)
        assert (tmp / "in").read_text() == "question\nanswer\n"
        assert (os.listdir(tmp / "a"), (tmp / "old").exists()) == (["new"], False)
        (tmp / "a/new").write_text("typed\n")
        assert run(root, f"cat {tmp}/a/new").stdout == "typed\n"
        Workspace.open(root).undo(applied.id)
        assert ((tmp / "in").read_text(), (tmp / "old").read_text()) == ("question\n", "draft\n")


def test_the_containers_venv_serves_parallel_commands_and_outlasts_a_dry_run(root):
    sh(root, "mkdir -p api/venv; touch api/venv/pyvenv.cfg api/app.py; git add api/app.py")
    sh(root, "git commit -qm api")
    run(root, "mkdir .venv api/venv && echo own | tee .venv/mark api/venv/pyvenv.cfg")
    ruin = "cat .venv/mark; echo x >> .venv/mark; rm -r api; mkdir venv; touch venv/pyvenv.cfg"
    look = "cat .venv/mark api/venv/pyvenv.cfg; test ! -e venv"
    with ExitStack() as stack:
        for _ in range(2):
            assert run(root, ruin, dry_run=True).stdout == "own\n"
            seen = run(root, look)
            assert (seen.stdout, seen.exit_code, seen.changes) == ("own\nown\n", 0, ())
            # As if another command were running on the first copy.
            stack.enter_context(slot(f"{Workspace.open(root).folders.views}/containers"))

    moved = run(root, "git mv api server")
    assert (moved.status, os.listdir(root / "server")) == ("committed", ["app.py"])
    assert os.listdir(root / "api") == ["venv"] and "api/venv; yours" in moved.notes[0]
    assert run(root, "cat server/venv/pyvenv.cfg").stdout == "own\n"
    Workspace.open(root).undo(moved.id)
    assert sorted(os.listdir(root / "api")) == ["app.py", "venv"]


def test_the_users_certificates_reach_the_container_without_a_key(root, tmp_path, monkeypatch):
    block = "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n".format
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(bundle := tmp_path / "company.pem"))
    for text in ("first", "renewed"):
        bundle.write_text(block("PRIVATE KEY", "secret") + block("CERTIFICATE", text))
        assert run(root, 'cat "$NODE_EXTRA_CA_CERTS"').stdout == block("CERTIFICATE", text)


def test_a_job_is_published_reached_and_killed_and_has_the_containers_venv(root):
    (root / "notes.txt").write_text(NOTES)
    run(root, "mkdir .venv && echo own > .venv/mark")

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(root, "touch half; echo on; sleep 600", listener=interrupt)
    assert run(root, "ls .venv half").stdout == ".venv:\nmark\n"
    port = free_port()
    started = run(root, f"{serve(port)} > /dev/null 2>&1 & echo $!")
    assert wait_for(lambda: fetch(port, ".venv/mark")) == "own\n"
    assert not (root / ".venv/mark").exists()
    get = f"import urllib.request as r; print(r.urlopen('http://localhost:{port}/page.txt').read())"
    edit = run(root, f'sed -i s/one/two/ page.txt && python3 -c "{get}"')
    assert (edit.stdout, edit.backend) == ("b'two\\n'\n", "in-place")
    (root / "tidy.py").write_text("import os\nos.remove('notes.txt')\n")
    assert run(root, "python3 tidy.py").status == "pending"
    assert (root / "notes.txt").read_text() == NOTES
    assert run(root, f"kill {started.stdout}").exit_status == 0
    assert ended(Workspace.open(root), started.job).reason == "the job ended"
    assert not fetch(port)

    polite = run(root, "trap 'echo bye; exit 7' TERM; touch up; sleep 600 & wait", background=True)
    wait_for((root / "up").exists)
    assert Workspace.open(root).stop(polite.id)
    outcome = ended(Workspace.open(root), polite.id)
    assert (outcome.stdout, outcome.exit_code) == ("bye\n", 7)
