import pytest

from runs import COMPLETE, FIX, QUICK, SED, project, reply, run_script, shell
from support import casel_json, sh

pytestmark = pytest.mark.slow


def seen_by(who, root, command):
    """What the command prints in the checkout of a run, or in an external agent's clone."""
    command = f"({command}) > seen"
    if who == "agent":
        status, report = casel_json(root, "run", "--agent", f"{command}; {SED}")
    else:
        status, report = run_script(root, [reply(shell(command), FIX, COMPLETE)])
    assert status == 0
    assert sh(root, f"git diff --name-only main {report['branch']}") == "calc.py\nseen\n"
    return sh(root, f"git show {report['branch']}:seen")


@pytest.mark.parametrize("who", ["model", "agent"])
def test_packages_and_carried_files_are_there_and_are_never_committed(tmp_path, who):
    root = project(tmp_path, 'gate.carry = ["env*.local", "secret"]\n' + QUICK)
    sh(root, "mkdir node_modules; echo a > node_modules/a; echo b > env.local; echo c > c.local")
    sh(root, "echo node_modules >> .git/info/exclude; echo key > secret; echo secret >> .gitignore")
    assert seen_by(who, root, "cat node_modules/a *.local") == "a\nb\n"


@pytest.mark.parametrize("who", ["model", "agent"])
def test_an_editable_install_leads_to_the_runs_own_code(tmp_path, monkeypatch, who):
    root = project(tmp_path, **{"src/lib.py": "WHOSE = 'run'\n"})
    sh(root, "python -m venv --without-pip .venv; echo '*' > .venv/.gitignore")
    next(root.glob(".venv/lib/*/site-packages")).joinpath("lib.pth").write_text(f"{root}/src\n")
    tool = root / ".venv/bin/tool"
    tool.write_text(f'#!/bin/sh\n"{root}/.venv/bin/python" -Bc "import lib; print(lib.WHOSE)"\n')
    tool.chmod(0o755)
    (root / "src/lib.py").write_text("WHOSE = 'user'\n")
    monkeypatch.setenv("VIRTUAL_ENV", str(root / ".venv"))
    monkeypatch.setenv("PATH", str(root / ".venv/bin"), prepend=":")
    assert seen_by(who, root, ".venv/bin/tool; tool") == "run\nrun\n"
    assert sh(root, "tool") == "user\n"
