import os
import pty
import select
import subprocess

import pytest

from support import casel, need_program, wait_for

TYPED = {
    "casel und": "undo",
    "casel --vers": "--version",
    "casel exec --dr": "--dry-run",
    "casel exec --backend ov": "overlay",
    "casel batch pla": "plan.toml",
}


@pytest.fixture
def folder(home):
    (home / "plan.toml").touch()
    return home


@pytest.mark.parametrize("shell", [("bash", "--norc"), ("zsh", "-f")], ids=lambda argv: argv[0])
def test_the_tab_key_completes_commands_flags_choices_and_files(folder, shell):
    need_program(shell[0])
    (folder / "script").write_text(casel(folder, "completion", shell[0]).stdout)
    keys, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    seen = b""

    def shows(text):
        nonlocal seen
        if select.select([keys], [], [], 0)[0]:
            seen += os.read(keys, 65536)
        return text.encode() in seen

    with subprocess.Popen(["setsid", "--ctty", *shell], cwd=folder, **streams) as child:
        try:
            os.write(keys, b'eval "$(cat script)"; casel() { echo "<$*>"; }; echo $((6 * 7))!\n')
            wait_for(lambda: shows("42!"))
            for typed, completed in TYPED.items():
                os.write(keys, f"{typed}\t\n".encode())
                expected = " ".join([*typed.split()[1:-1], completed])
                wait_for(lambda expected=expected: shows(f"<{expected}>"), 20)
        finally:
            child.kill()
            os.close(keys)
            os.close(terminal)


def test_fish_completes_them_too(folder):
    need_program("fish")
    script = casel(folder, "completion", "fish").stdout
    script += "".join(f"\ncomplete -C '{typed}'" for typed in TYPED)
    said = subprocess.check_output(["fish", "--no-config", "-c", script], cwd=folder, text=True)
    assert [line.split("\t")[0] for line in said.splitlines()] == list(TYPED.values())
