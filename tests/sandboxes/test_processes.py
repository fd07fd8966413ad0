"""However a command ends, none of its processes and none of its half-made changes remain."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from backends import PRIVATE_VIEWS, RUNNERS, on
from checkouts import state, until
from support import CASEL, casel


@pytest.fixture
def sleep():
    """A command that no other process on the machine is running."""
    return f"sleep 300.{int.from_bytes(os.urandom(4))}"


def is_running(command):
    return subprocess.run(["pgrep", "-fx", command], capture_output=True).returncode == 0


def test_a_failed_command_keeps_nothing(backend, checkout):
    before = state(checkout)
    outcome = backend.open(checkout).execute("rm -r manual; echo half > app/sums.py; exit 3")
    assert (outcome.status, outcome.exit_status) == ("discarded", 3)
    assert state(checkout) == before


def test_a_timeout_ends_every_process(backend, checkout, sleep):
    before = state(checkout)
    outcome = backend.open(checkout).execute(f"touch early; {sleep} & {sleep}", timeout=0.5)
    assert (outcome.timed_out, outcome.exit_status) == (True, 124)
    assert state(checkout) == before
    until(lambda: not is_running(sleep))


@on(*RUNNERS)
def test_a_background_child_does_not_hold_the_pipe(backend, checkout, sleep):
    (checkout / "start.sh").write_text(f"{sleep} & echo started")
    outcome = backend.open(checkout).execute("sh start.sh", timeout=60)
    assert (outcome.stdout, outcome.timed_out) == ("started\n", False)
    until(lambda: not is_running(sleep))


@on("overlay", "docker", "landlock", "no-bubblewrap", "host")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_nothing_outlives_casel(backend, checkout, sleep, ending):
    before = state(checkout)
    process = subprocess.Popen(
        [CASEL, "exec", *backend.flags, "-c", f"rm todo.txt; {sleep}; true"],
        cwd=checkout,
        stdin=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    until(lambda: is_running(sleep))
    process.send_signal(ending)
    process.wait()
    until(lambda: not is_running(sleep))
    if backend.kind == "host":
        backend.open(checkout).undo()
    assert state(checkout) == before


@on(*RUNNERS)
def test_input_is_piped_and_output_passes_byte_for_byte(backend, checkout):
    data = bytes(range(256)) * 2000
    backend.open(checkout).execute("true")  # the first command may announce that it is not confined
    done = subprocess.run(
        [CASEL, "exec", *backend.flags, "-c", "cat; echo aside >&2"],
        cwd=checkout,
        input=data,
        capture_output=True,
    )
    assert (done.stdout, done.stderr) == (data, b"aside\n")


@on("overlay", "docker")
def test_output_arrives_while_the_command_runs(backend, checkout):
    with subprocess.Popen(
        [CASEL, "exec", *backend.flags, "--timeout", "60", "-c", "echo ask; read -r x; echo $x"],
        cwd=checkout,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout.readline() == b"ask\n"
        assert process.communicate(b"reply\n")[0] == b"reply\n"


@on("overlay", "docker")
def test_a_flood_keeps_its_start_and_its_end(backend, checkout):
    outcome = backend.open(checkout).execute("echo first; yes | head -c 20000000; echo last")
    assert outcome.stdout.startswith("first") and outcome.stdout.endswith("last\n")
    assert len(outcome.stdout) < 500_000


@on(*PRIVATE_VIEWS)
@pytest.mark.parametrize("meanwhile", ["edited", "deleted"])
def test_what_the_user_does_meanwhile_wins(backend, checkout, meanwhile):
    file = checkout / "app/sums.py"
    act = file.unlink if meanwhile == "deleted" else lambda: file.write_text("typed\n")
    outcome = backend.open(checkout).execute(
        "echo agent >> app/sums.py; touch new; printf .", listener=lambda *_: act()
    )
    assert outcome.status == "conflict", outcome
    assert not (checkout / "new").exists()
    assert not file.exists() if meanwhile == "deleted" else file.read_text() == "typed\n"


def test_parallel_commands_all_land(backend, checkout):
    def write(number):
        return casel(checkout, "exec", *backend.flags, "-c", f"echo {number} > {number}.out")

    with ThreadPoolExecutor() as pool:
        assert [done.returncode for done in pool.map(write, range(3))] == [0, 0, 0]
    assert [(checkout / f"{n}.out").read_text() for n in range(3)] == ["0\n", "1\n", "2\n"]


@on("overlay")
def test_a_command_longer_than_one_argument_may_be(backend, checkout):
    text = "wörd $x " * 20_000
    outcome = backend.open(checkout).execute(f"cat > long.txt <<'END'\n{text}\nEND")
    assert outcome.status == "committed"
    assert (checkout / "long.txt").read_text() == f"{text}\n"
