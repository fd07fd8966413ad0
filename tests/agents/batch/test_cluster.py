import subprocess
import sys
from pathlib import Path

import pytest

from support import need_overlay

pytestmark = pytest.mark.slow


def test_on_a_real_cluster(tmp_path):
    """Dask runs whatever is sent to its ports, so they are opened where only loopback exists."""
    need_overlay()
    isolation = ["--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"]
    cases = Path(__file__).with_name("cluster_cases.py")
    inner = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", cases]
    command = ["bwrap", *isolation, *inner, "--basetemp", tmp_path / "cases"]
    assert subprocess.run(command, timeout=600).returncode == 0
