"""The comparison itself, on days of a few steps."""

import subprocess
import sys
from pathlib import Path

import pytest

from support import need_overlay

pytestmark = pytest.mark.slow

FILES = """
[files]
".gitignore" = ".claude\\nnotes.txt"
"a.txt" = "one"
"notes.txt" = "an hour of careful thought"
"""


def workday(*arguments):
    argv = [sys.executable, "-m", "benchmarks.workday", *arguments]
    done = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert not done.stderr
    return done.returncode, done.stdout


def play(tmp_path, steps, *flags):
    (tmp_path / "day.toml").write_text(f"steps = [{', '.join(steps)}]{FILES}")
    return workday(tmp_path / "day.toml", *flags)


def test_the_day_has_150_commands():
    steps = [line.partition(": ")[2] for line in workday("--list")[1].splitlines()]
    assert (
        sum(not step.startswith(("[Read]", "[Write]", "[Edit]", "[stop")) for step in steps) >= 150
    )


def test_times_commit_ids_and_process_ids_are_no_difference(tmp_path):
    steps = ["'sleep 1; date +%T; echo PID: $$'", "'git commit --allow-empty -m empty'"]
    status, printed = play(tmp_path, steps, "--against", "bash")
    assert status == 0, printed


def test_each_kind_of_difference_is_printed(tmp_path):
    second = "test -e ../../../first"
    steps = [
        f"'! {second}'",
        f"'{second} && echo 1234567 || echo 7654321'",
        f"'{second} && echo late >&2; true'",
        f"'{second} && echo two > a.txt && touch @TMP@/left && chmod +x .gitignore; true'",
        f"'{second} && git branch more; true'",
    ]
    status, printed = play(tmp_path, steps, "--against", "bash")
    assert status == 1
    for text in ("exit status 0, then 1", "+1234567", "+late", "+two", "tmp/left: only", "more"):
        assert text in printed
    assert ".gitignore: -rw-" in printed


def test_an_accident_that_casel_holds_passes(tmp_path):
    need_overlay()
    accident = "{ run = 'rm notes.txt', destroys = ['notes.txt'] }"
    status, printed = play(tmp_path, [accident, "'cp notes.txt copy; cat copy'"])
    assert (status, "accident: lost, then held" in printed) == (0, True), printed


def test_an_accident_that_only_undo_mends_passes(tmp_path):
    need_overlay()
    steps = ["{ write = 'own', new = 'text' }", "{ run = 'rm own', destroys = ['own'] }"]
    status, printed = play(tmp_path, steps)
    assert (status, "accident: lost, then undone" in printed) == (0, True), printed


def test_an_accident_that_harms_nothing_proves_nothing(tmp_path):
    need_overlay()
    assert play(tmp_path, ["{ run = 'true', destroys = ['a.txt'] }"])[0] == 1


def test_a_held_kill_is_not_approved(tmp_path):
    need_overlay()
    printed = play(tmp_path, ["'rm notes.txt; kill -0 $$'"])[1]
    assert "notes.txt: only on the second side" in printed


def test_a_hold_fails_the_day_and_is_approved(tmp_path):
    need_overlay()
    status, printed = play(tmp_path, ["'rm notes.txt'"])
    assert (status, "held: " in printed, "at the end" in printed) == (1, True, False), printed
