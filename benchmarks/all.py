"""Run every benchmark, or those that are named, one after another, and print Markdown."""

import os
import platform
import subprocess
import sys
from pathlib import Path

NAMES = (
    "commands",
    "views",
    "scale",
    "hook",
    "resident",
    "routing",
    "proxy",
    "gate",
    "turns",
    "batch",
    "report",
    "rewind",
)


def main() -> int:
    # Without bytecode files, every start of casel would compile it anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{system}, Python {platform.python_version()}")
    failed = False
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}\n", flush=True)
        failed |= bool(subprocess.call([sys.executable, Path(__file__).with_name(f"{name}.py")]))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
