import os

import pytest

from casel.harness.journal.renames import open_journal
from casel.sandboxes.errors import CaselError


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_the_error_says_how_to_keep_the_state_elsewhere(tmp_path, home, monkeypatch):
    monkeypatch.delenv("CASEL_HOME")
    home.chmod(0o555)
    with pytest.raises(CaselError, match="set CASEL_HOME"):
        open_journal(str(tmp_path))
