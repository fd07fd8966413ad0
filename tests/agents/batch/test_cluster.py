import subprocess
import sys
from pathlib import Path

from support import need_overlay


def test_on_a_real_cluster(tmp_path):
    """Dask runs whatever is sent to its ports, so they are opened where only loopback exists."""
    need_overlay()
    walls = ["--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"]
    cases = Path(__file__).with_name("cluster_cases.py")
    inner = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", cases]
    command = ["bwrap", *walls, *inner, "--basetemp", tmp_path / "cases"]
    assert subprocess.run(command, timeout=600).returncode == 0
