import sys

import pytest

from casel.cli.main import main
from support import casel, casel_json


@pytest.mark.slow
def test_it_prints_tables_beside_the_paper_and_draws_plots(tmp_path):
    done = casel(tmp_path, "simulate", "--seeds", 2, "--plots", "new/plots")
    (row,) = [line for line in done.stdout.splitlines() if line.startswith("| CASEL  ")]
    assert "(7.02)" in row
    for name in ("harm.png", "risk-coverage.png"):
        assert (tmp_path / "new/plots" / name).read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_json_holds_each_figure_with_its_interval(tmp_path):
    status, found = casel_json(tmp_path, "simulate", "--seeds", 2)
    figures = {(each["table"], each["row"], each["measure"]): each for each in found["figures"]}
    hsr = figures["policies", "CASEL", "hsr"]
    assert (status, hsr["paper"], found["plots"]) == (0, 0.0702, [])
    assert hsr["low"] < hsr["value"] < hsr["high"]
    assert not list(tmp_path.glob("*.png"))


@pytest.mark.parametrize("flags", [["--seeds", 1], ["--seeds", 10**9], ["--plots", "taken"]])
@pytest.mark.slow
def test_bad_flags_get_one_line(tmp_path, flags):
    (tmp_path / "taken").write_text("mine")
    done = casel(tmp_path, "simulate", *flags)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_a_missing_library_gets_one_line(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert main(["simulate"]) == 2
    assert capsys.readouterr().err.splitlines() == [
        "casel: this command needs matplotlib: install casel with its extra, `casel[lab]`"
    ]
