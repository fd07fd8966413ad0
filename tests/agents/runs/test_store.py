import pytest

from casel.agents.runs import store
from casel.agents.state import Answer, RunState, Turn


@pytest.mark.parametrize(("written", "kept"), [(slice(None), True), (slice(-1), False)])
def test_a_save_that_was_killed_counts_if_it_was_written_whole(tmp_path, written, kept):
    state = RunState(id="r", started=0, milestones=[])
    with store.locked(tmp_path, "r"):
        store.save(tmp_path, state)
    state.turn = Turn(role="founder", answer=Answer(text="paid for"))
    (store.folder(tmp_path, "r") / "state.draft").write_text(state.model_dump_json()[written])
    with store.locked(tmp_path, "r"):
        assert store.load(tmp_path, "r").turn == (state.turn if kept else None)
