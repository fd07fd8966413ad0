import pytest

from live import free_port, serve
from runs import COMPLETE, FIX, QUICK, events, project, reply, run_script
from support import casel, casel_json, need_overlay, sh

pytestmark = pytest.mark.slow

READ = {"type": "read", "path": "calc.py"}


@pytest.fixture(autouse=True)
def _confined():
    need_overlay()


def start(name, command):
    return {"type": "start_job", "name": name, "command": command}


def shell(command):
    return {"type": "run", "command": command}


def history(tmp_path):
    [state] = tmp_path.rglob("state.json")
    return state.read_text()


def test_a_job_is_started_reached_read_and_stopped(tmp_path):
    root, port = project(tmp_path, QUICK), free_port()
    get = shell(f"curl -s --retry 20 --retry-connrefused localhost:{port}/calc.py; sleep 1")
    read, stop = ({"type": kind, "name": "web"} for kind in ("read_job", "stop_job"))
    after = shell(f"curl -s localhost:{port}; echo status=$?")
    replies = [reply(start("web", serve(port)), get, read), reply(stop, after, FIX, COMPLETE)]
    assert run_script(root, replies)[0] == 0
    for seen in ("def add", "[running]", "GET /calc.py", "status=7"):
        assert seen in history(tmp_path)


def test_a_run_ends_its_own_jobs_and_no_other(tmp_path):
    root = project(tmp_path, QUICK)
    theirs = casel_json(root, "exec", "--background", "-c", "sleep 600")[1]["id"]
    job = start("a", "sleep 600")
    run_script(root, [reply(job, shell("sleep 600 &"), job)], "--in-place")
    assert "a job of that name is running" in history(tmp_path)
    assert [event["reason"] for event in events(root, "job")].count("the job was stopped") == 2
    assert casel_json(root, "show", theirs)[1]["status"] == "running"
    casel(root, "stop", theirs)


def test_what_a_job_breaks_is_rolled_back(tmp_path):
    root = project(tmp_path, "run.mend_turns = 1\n" + QUICK)
    job = start("a", "sed -i 's/a + b/a - b/' calc.py; sleep 600")
    wait = shell("until grep -q 'a - b' calc.py; do sleep 0.1; done")
    status, report = run_script(
        root,
        [
            reply(job),
            reply(wait),
            reply(shell("touch a")),
            reply(shell("touch b")),
            reply(READ, FIX, COMPLETE),
        ],
    )
    assert status == 0
    [rollback] = events(root, "rollback")
    assert "calc.py" in rollback["summary"]
    assert "a + b" in sh(root, f"git show {report['branch']}:calc.py")


def test_a_job_cannot_write_what_its_role_may_not(tmp_path):
    root = project(tmp_path, 'role.founder.writes = ["*.py"]\n' + QUICK)
    job = start("a", "echo x > other.txt; sleep 600")
    wait = shell("test -e other.txt || sleep 1")
    status, report = run_script(root, [reply(job), reply(wait), reply(FIX, COMPLETE)])
    assert status == 0
    assert sh(root, f"git diff --name-only main {report['branch']}") == "calc.py\n"
    assert "put back other.txt" in history(tmp_path)
