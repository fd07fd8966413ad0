"""What a job may not write, since nobody could hold it."""

import shutil

from live import ended


def test_a_job_that_would_create_an_agents_settings_is_refused(live, site):
    outcome = live.execute("(sleep 0.2; echo {} > .mcp.json) &")
    assert (outcome.status, outcome.job) == ("refused", "")
    assert "write .mcp.json in a command of its own" in outcome.reason


def test_a_job_cannot_add_the_first_hook(live, site):
    shutil.rmtree(site / ".git/hooks")
    (site / "setup.sh").write_text("mkdir -p .git/hooks && echo true > .git/hooks/pre-commit\n")
    assert ended(live, live.execute("sh setup.sh", background=True).id).exit_code
    assert not (site / ".git/hooks/pre-commit").exists()
