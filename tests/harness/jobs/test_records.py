import pytest

from casel.sandboxes.errors import FailedError
from live import NOTES, ended
from support import sh, wait_for


@pytest.mark.parametrize("accident", ["rm notes.txt", "echo oops > notes.txt", "rm -rf .git *"])
def test_what_a_job_destroyed_comes_back(site, live, accident):
    script = site.parent / "home/bin/job.sh"
    script.parent.mkdir()
    script.write_text(accident)
    job = ended(live, live.execute(f"sh {script}", background=True).id)
    assert "notes.txt" in [change.path for change in job.changes]
    live.undo(job.id)
    assert (site / "notes.txt").read_text() == NOTES
    assert sh(site, "git status --short") == "?? notes.txt\n"


def test_a_running_jobs_losses_come_back_and_nobody_elses_work_is_touched(site, live):
    (site / "job.sh").write_text("until test -e go; do sleep 0.01; done; rm notes.txt; sleep 600")
    id = live.execute("sh job.sh", background=True).id
    assert live.execute("git rm -q .gitignore").status == "committed"
    (site / "page.txt").write_text("one\nand a line by a person\n")
    (site / "go").touch()
    wait_for(lambda: not (site / "notes.txt").exists())
    assert live.undo(id).changes == (("notes.txt", "created"),)


def test_a_bare_undo_never_means_a_job(site, live, idle_job):
    (site / "notes.txt").unlink()
    live.stop(idle_job)
    with pytest.raises(FailedError, match="nothing to undo"):
        live.undo()
    assert live.undo(idle_job).changes == (("notes.txt", "created"),)
