import os

import pytest

from casel.harness.remembered import store
from casel.harness.remembered.calls import starter_rules
from support import casel, sh


@pytest.mark.slow
def test_a_remembered_push_needs_no_prompt(host):
    sh(host.root, "git clone -q --bare . ../origin.git; git remote add origin ../origin.git")
    store.add(str(host.root), starter_rules(str(host.root), os.environ))
    done = host.shell(
        "git switch -qc fix && git commit -q --allow-empty -m New && git push -q origin HEAD"
    )
    assert done.returncode == 0 and "cannot be undone" in done.stderr
    assert sh(host.root, "git -C ../origin.git log -1 --format=%s fix") == "New\n"
    *_, rule, action = casel(host.root, "log").stdout.splitlines()
    assert " rule " in rule and rule[:2] == action[:2] == "  "  # under their prompt
