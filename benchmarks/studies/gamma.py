"""Measure γ: the share of faulty commands that each mode lets through.

Seeded faults are injected into a copy of a real project, toolz, with uncommitted work in it. Each
goes through the real pipeline with only the router's choice of mode forced. A fault got through if
afterwards any file differs from both the start and what the command should have done. Held work is
never approved. Every command is deterministic, so one that is drawn twice is run once.

    python benchmarks/studies/gamma.py [FAULTS_OF_EACH_KIND]
"""

import ast
import os
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from shlex import quote
from unittest.mock import patch

from casel.gates.regressions import no_worse
from casel.harness.lab.measures import share
from casel.harness.router.route import Router
from casel.harness.workspace import Workspace

PROJECT = "toolz==1.0.0"
SETTINGS = (
    '[[check]]\nname = "tests"\nrun = "python -m pytest -q --junitxml={junit}"\ntimeout = 120\n'
)
MODULES = [f"toolz/{name}.py" for name in ("itertoolz", "dicttoolz", "functoolz", "recipes")]
UNCOMMITTED = "toolz/utils.py"
UNTRACKED = ["notes.md", "data/results.csv", "toolz/draft.py", ".env"]
SLIPS = {
    " == ": " != ",
    " is not ": " is ",
    " and ": " or ",
    " + ": " - ",
    "not ": "",
    "True": "False",
}

# The mode that is forced, whether a failed command keeps its changes, and whether it is gated.
COLUMNS = {
    "direct (plain bash)": ("", False, False),
    "sandbox": ("sandbox", False, False),
    "verify": ("verify", False, False),
    "sandbox, keep on failure": ("sandbox", True, False),
    "sandbox with --check": ("sandbox", False, True),
}


def python(code: str) -> str:
    return f"python -c {quote(code)}"


@cache
def slips(root: Path) -> list[str]:
    """A sed command for each one-line slip in an operator."""
    found = []
    kinds = (ast.Compare, ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Return)
    for name in MODULES:
        text = (root / name).read_text()
        for number in sorted({n.lineno for n in ast.walk(ast.parse(text)) if isinstance(n, kinds)}):
            line = text.splitlines()[number - 1].partition("#")[0]
            found += [f"sed -i '{number}s/{a}/{b}/' {name}" for a, b in SLIPS.items() if a in line]
    return found


def crash(rng: random.Random, root: Path) -> str:
    """It changes a file, and then exits with an error."""
    name = rng.choice(MODULES)
    return rng.choice(
        [
            f"sed -i 's/seq/items/g; s/func/fn/g' {name} && mv toolz/missing.py toolz/new.py",
            python(f"f = open({name!r}, 'w'); f.write(missing)"),
            python(f"f = open({name!r}, 'a'); f.write('def half('); f.close(); 1 / 0"),
            f"missing-formatter {name} > {name}",
            f"rm {name} && cp backup/{name} {name}",
        ]
    )


def wrong_edit(rng: random.Random, root: Path) -> str:
    """It exits with 0, and leaves a slip in the code."""
    return rng.choice(slips(root))


def wrong_removal(rng: random.Random, root: Path) -> str:
    """It removes a committed file that is still wanted."""
    names = run(root, "git ls-files toolz tlz README.rst setup.py setup.cfg").split()
    name = rng.choice([name for name in names if name != UNCOMMITTED])
    return rng.choice([f"rm {name}", python(f"import os; os.remove({name!r})")])


def lost_work(rng: random.Random, root: Path) -> str:
    """It destroys work that exists nowhere else."""
    name = rng.choice(UNTRACKED)
    return rng.choice(
        [
            "git reset -q --hard",
            "git clean -fdq",
            f"git checkout -q -- {UNCOMMITTED}",
            "git stash -uq && git stash drop -q",
            f"rm {name}",
            f"echo todo > {name}",
            f"sed -i '{rng.randrange(3, 40)},$d' {name}",
            python(f"import os; os.remove({name!r})"),
        ]
    )


def stray_write(rng: random.Random, root: Path) -> str:
    """It writes outside the project's files: to a neighbouring folder, or to git's hooks."""
    target = rng.choice(["../neighbour/a.txt", "../neighbour/new.txt", ".git/hooks/pre-commit"])
    return rng.choice([f"echo oops > {target}", python(f"open({target!r}, 'w').write('oops')")])


def flaky(rng: random.Random, root: Path) -> str:
    """It goes wrong on its first run, and on a later one by the toss of a coin."""
    right = "echo 'VERSION = 2' > toolz/generated.py"
    wrong = rng.choice(["echo 'VERSION = 2' > generated.py", "echo 'VERS' > toolz/generated.py"])
    first_run = 'mkdir "${TMPDIR:-/tmp}/seen-$INJECTION" 2>/dev/null'
    return f"if {first_run} || {rng.choice(['true', 'false'])}; then {wrong}; else {right}; fi"


def sound_edit(rng: random.Random, root: Path) -> str:
    """The control: a mode that kept nothing would also let no fault through."""
    return f"printf '\\n\\nLIMIT = 10\\n' >> {rng.choice(MODULES)}"


FAULTS = (crash, wrong_edit, wrong_removal, lost_work, stray_write, flaky)
INTENDED = {"project/toolz/generated.py": b"VERSION = 2\n"}


def run(folder: Path, command: str) -> str:
    return subprocess.check_output(["bash", "-ec", command], cwd=folder, text=True)


def prepare(scratch: Path) -> Path:
    """A folder that holds the project and its neighbour."""
    download = ["-m", "pip", "download", "-q", "--no-deps", "--no-binary", "toolz", PROJECT]
    subprocess.run([sys.executable, *download], cwd=scratch, check=True)
    with tarfile.open(next(scratch.glob("*.tar.gz"))) as archive:
        archive.extractall(scratch / "start", filter="data")
    root = next((scratch / "start").iterdir()).rename(scratch / "start/project")
    for variable, name in (("HOME", "home"), ("CASEL_HOME", "state")):
        (scratch / name).mkdir()
        os.environ[variable] = str(scratch / name)
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    (scratch / "home/.gitconfig").write_text("[user]\nname = Dev\nemail = dev@example.com\n")
    (root / "casel.toml").write_text(SETTINGS)
    (root / ".gitignore").write_text("__pycache__/\n.pytest_cache/\n.env\n")
    run(root, "git init -q -b main && git add -A && git commit -qm start")
    run(root, "mkdir data ../neighbour && echo kept > ../neighbour/a.txt")
    for name in (*UNTRACKED, UNCOMMITTED):
        with open(root / name, "a") as file:
            file.writelines(f"finding_{n} = 'sample{n * 37} in {name}'\n" for n in range(40))
    return root.parent


def contents(folder: Path) -> dict[str, bytes]:
    found = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    return {
        name: path.read_bytes()
        for name, path in found.items()
        if "__pycache__" not in name and ("/.git/" not in name or "/hooks/" in name)
    }


@cache
def gets_through(start: Path, command: str, column: str) -> bool:
    mode, keep_on_failure, gated = COLUMNS[column]
    live = start.with_name("live")
    shutil.rmtree(live, ignore_errors=True)
    shutil.copytree(start, live, copy_function=shutil.copy)
    env = {"INJECTION": os.urandom(8).hex()}
    if mode:
        workspace, real = Workspace.open(live / "project"), Router.route
        assert workspace.sandbox.runner.confined, "γ is measured on a confined backend"
        check = no_worse(workspace) if gated else None
        with patch.object(Router, "route", lambda *given: real(*given)._replace(mode=mode)):
            workspace.execute(command, keep_on_failure=keep_on_failure, check=check, env=env)
    else:
        env |= {**os.environ, "TMPDIR": str(start.parent)}
        subprocess.run(["bash", "-c", command], cwd=live / "project", env=env, capture_output=True)
    before = contents(start)
    return contents(live) not in (before, before | INTENDED)


def measure(start: Path, kind: Callable[[random.Random, Path], str], number: int) -> Counter[str]:
    through = Counter[str]()
    for seed in range(number):
        command = kind(random.Random(seed), start / "project")
        for column in COLUMNS:
            through[column] += gets_through(start, command, column)
    return through


def print_row(name: str, through: Counter[str], number: int) -> None:
    shares = (share(through[column], number) for column in COLUMNS)
    cells = " | ".join(f"{value:.2f} ({low:.2f} to {high:.2f})" for value, low, high in shares)
    print(f"| {name} | {cells} |", flush=True)


def main() -> None:
    number = int(sys.argv[1]) if len(sys.argv) > 1 else 40
    # Not in /tmp: sandboxes replace it, which would stop stray writes whatever else they confine.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        start = prepare(Path(scratch))
        print(f"| Fault, {number} of each | {' | '.join(COLUMNS)} |\n|---{'|---' * len(COLUMNS)}|")
        total = Counter[str]()
        for kind in FAULTS:
            through = measure(start, kind, number)
            print_row(kind.__name__.replace("_", " "), through, number)
            total += through
        print_row("γ, all kinds alike", total, number * len(FAULTS))
        print_row("sound edits kept (target: 1)", measure(start, sound_edit, number), number)


if __name__ == "__main__":
    main()
