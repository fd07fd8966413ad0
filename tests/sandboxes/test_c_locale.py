import sys

import pytest

from support import casel, repository


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
@pytest.mark.parametrize(("given", "end"), [(None, ""), ("C", " & wait"), ("C.UTF-8", "")])
def test_a_command_gets_the_callers_locale_and_not_pythons(tmp_path, monkeypatch, given, end):
    root = repository(tmp_path / "app", {"a.txt": "one\n"})
    monkeypatch.setenv("LANG", "C")
    monkeypatch.delenv("LC_ALL", raising=False)
    monkeypatch.delenv("LC_CTYPE", raising=False)
    if given:
        monkeypatch.setenv("LC_CTYPE", given)
    done = casel(root, "exec", "-c", f"echo ${{LC_CTYPE-None}}{end}", fresh=True)
    assert done.stdout == f"{given}\n"


@pytest.mark.slow
def test_a_wrapped_agent_gets_none_of_pythons_locale(tmp_path, monkeypatch):
    monkeypatch.setenv("LANG", "C")
    for name in ("LC_ALL", "LC_CTYPE"):
        monkeypatch.delenv(name, raising=False)
    root = repository(tmp_path / "app", {"a": ""})
    done = casel(root, "wrap", "--", "sh", "-c", "echo ${LC_CTYPE-None}", fresh=True)
    assert done.stdout == "None\n"
