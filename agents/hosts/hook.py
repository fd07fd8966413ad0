"""Answer one event of a host. Whatever is raised here blocks the tool."""

from casel.agents.hosts import prompts, ticket
from casel.agents.hosts.call import Call, Reply, text_of

SEND_BACKS = 3
TOOLS = {
    "claude": ("Bash", "Monitor", "Write", "Edit", "MultiEdit", "NotebookEdit"),
    "codex": ("Bash", "apply_patch"),
}


def answer(host: str, event: str, payload: Reply) -> Reply:
    if event == "Stop":
        return _stop(Call(host, payload))
    if event == "UserPromptSubmit":
        prompts.submitted(Call(host, payload))
        return {}
    tool = text_of(payload, "tool_name")
    if tool not in TOOLS[host]:
        return {}
    call = Call(host, payload)
    if event != "PreToolUse":
        from casel.agents.hosts import edits

        edits.after(call)
        return {}
    prompts.record_if_new(call)
    if host == "claude":
        from casel.agents.hosts.claude import before_tool
    else:
        from casel.agents.hosts.codex import before_tool
    return before_tool(call, tool)


def _stop(call: Call) -> Reply:
    """Send the agent back while the `turn` checks are red, but not for ever."""
    note = ""
    if call.session.get("changed") and any("turn" in one.when for one in call.settings.check):
        from casel.agents.hosts.finish import judge

        verdict = judge(call.ws, "turn")
        # A turn that the person interrupted has left its own count.
        times = (call.session.get("sent-back") or {}).get(call.turn(), 0)
        if verdict.verdict == "fail" and times < SEND_BACKS:
            call.session.put("sent-back", {call.turn(): times + 1})
            return {"decision": "block", "reason": f"casel: not done yet.\n{verdict.report()}"}
        if verdict.verdict != "pass":
            note = f"casel: the agent stopped, and the gate has not passed.\n{verdict.report()}"
    for name in ("changed", "sent-back", "turn"):
        call.session.take(name)
    call.session.remove_expired()
    ticket.tickets().remove_expired()
    prompts.latest_prompts().remove_expired()
    return {"systemMessage": note} if note else {}
