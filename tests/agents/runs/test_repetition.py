import pytest

from casel.agents.runs.repetition import ROUNDS, fingerprint, repeats


@pytest.mark.parametrize("period", [1, 2, 3, 7, 20])
def test_a_cycle_is_noticed_in_its_fourth_round(period):
    turns = ["start", *[f"turn {n % period}" for n in range(4 * period)]]
    assert repeats(turns) >= ROUNDS > repeats(turns[:-1])


@pytest.mark.parametrize("status", ["{}%", "ready in {}s", "rows\t{}", "queued; {}"])
def test_polling_whose_result_changes_is_progress(status):
    turns = []
    for done in range(40):
        turns += [fingerprint("t", "sleep 5", ""), fingerprint("t", "status", status.format(done))]
        assert repeats(turns[:-1]) < ROUNDS
        assert repeats(turns) == 0


def test_timings_are_no_news_and_a_changed_tree_is():
    first = fingerprint("t", "pytest", "<A at 0x7f00aa10>\n1 failed in 0.03s")
    assert first == fingerprint("t", "pytest", "<A at 0x7f99bb20>\n1 failed in 0.12s")
    assert first != fingerprint("t", "pytest", "<A at 0x7f00aa10>\n2 failed in 0.03s")
    assert first != fingerprint("u", "pytest", "<A at 0x7f00aa10>\n1 failed in 0.03s")
