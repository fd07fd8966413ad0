"""Pass the person's prompts on to the journal of each workspace in which they lead to actions."""

import os
import time

from casel.agents.hosts.call import Call, text_of, workspace_store
from casel.agents.hosts.store import JsonStore
from casel.harness.home import state_home
from casel.harness.text import cut_middle

NOT_DONE = "casel: not done yet."
NOT_CHECKED = "the checks could not be run"
_LONGEST = 4000  # characters


def latest_prompts() -> JsonStore:
    """By session. They are not a workspace's, since an agent may go on in a linked worktree."""
    return JsonStore(os.path.join(state_home(), "prompts"))


def submitted(call: Call) -> None:
    text = cut_middle(text_of(call.payload, "prompt", ""), _LONGEST)
    if not call.turn_id and any(mark in text for mark in (NOT_DONE, NOT_CHECKED)):
        return  # some hosts pass the stop hook's answer on as a prompt; it is still the same turn
    turn = call.turn() if call.turn_id else ""
    latest_prompts().put(call.trajectory, {"turn": turn, "text": text})
    if turn:
        _record(call, text)
    else:
        # An interrupted turn has had no stop. The first tool call tells the new one's id.
        call.session.take("turn")


def record_if_new(call: Call) -> None:
    """Before each tool call."""
    if call.session.get("prompt") == call.turn():
        return
    latest = latest_prompts().get(call.trajectory)
    if latest and not latest["turn"]:
        latest_prompts().put(call.trajectory, latest := {**latest, "turn": call.turn()})
    _record(call, latest["text"] if latest and latest["turn"] == call.turn() else "")


def _record(call: Call, text: str) -> None:
    from casel.harness.journal import prompts
    from casel.harness.journal.renames import open_journal

    journal, turn = open_journal(call.root), call.turn()
    with journal.database.transaction():  # a host may make several tool calls at once
        known = [event.summary for event in journal.events(id=prompts.id_for(turn))]
        if not known or (text and text not in known):  # the person may add to a turn under way
            prompts.record(journal, turn, call.host, call.trajectory, text)
    call.session.put("prompt", turn)
    workspace_store(call.root).put(f"called-by-{call.host}", time.time())
