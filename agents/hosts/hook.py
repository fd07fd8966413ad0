"""Answer one event of a host. Whatever is raised here blocks the tool."""

from contextlib import suppress
from importlib import import_module

from casel.agents.hosts import copilot, prompts, ticket
from casel.agents.hosts.call import Call, Reply, text_of
from casel.agents.hosts.host import Event, Host
from casel.agents.hosts.shell import only_reads
from casel.sandboxes.errors import CaselError

SEND_BACKS = 3
PROBE = "casel_probe"  # a key in the events that `casel doctor` sends, which are no agent's


def host_named(name: str) -> Host:
    host: Host = import_module(f"casel.agents.hosts.{name}").HOST
    return host


def sender(name: str, payload: Reply) -> Host:
    """Copilot CLI also runs the hooks in Claude Code's settings."""
    if name == "claude" and copilot.has_sent(payload):
        return copilot.HOST
    return host_named(name)


def answer(host: Host, event: Event, payload: Reply) -> Reply:
    if event.kind == "Stop":
        return _stop(Call(host.name, payload))
    if event.kind == "UserPromptSubmit":
        prompts.submitted(Call(host.name, payload))
        return {}
    if (tool := text_of(payload, "tool_name")) not in event.matcher.split("|"):
        return {}
    call = Call(host.name, payload)
    if event.kind == "PreToolUse" and PROBE not in payload:
        prompts.record_if_new(call)
        _note_the_start(call, tool in host.shell_tools)
    if tool in host.shell_tools:
        return host.before_command(call)
    from casel.agents.hosts import edits

    if event.kind != "PreToolUse":
        text = "\n".join(f"casel: {note}" for note in edits.after(call, host.edited_files(call)))
        return host.tell(call, text) if text else {}
    if not (protected := edits.before(call, host.edited_files(call))):
        return {}
    if host.ask:
        return host.ask(protected)
    return host.deny(f"{protected}: ask the user to make this change")


def _note_the_start(call: Call, is_command: bool) -> None:
    """Once between two stops, before the first call that may write: the files as they were."""
    with suppress(CaselError):  # the tool's own answer tells of a broken casel.toml
        if call.session.get("began") is not None or not call.settings.turn_checks:
            return
        if is_command and only_reads(call.route(call.command())):
            return
        from casel.gates.trees import working_tree

        call.session.put("began", "")  # so that a slow or failing git is asked only once
        if not call.session.get("changed"):
            call.session.put("began", working_tree(call.root))


def _stop(call: Call) -> Reply:
    """Send the agent back while its work makes the `turn` checks red, but not for ever."""
    if sent_at := call.payload.get("timestamp"):
        if call.session.get("stopped-at") == sent_at:  # a host may find the hook in several files
            return {}
        call.session.put("stopped-at", sent_at)
    note = ""
    if call.session.get("changed") and call.settings.turn_checks:
        from casel.agents.hosts.finish import judge_turn

        verdict, faults = judge_turn(call.ws, call.session.get("began") or "")
        # A turn that the person interrupted has left its own count.
        times = (call.session.get("sent-back") or {}).get(call.turn(), 0)
        if faults and times < SEND_BACKS:
            call.session.put("sent-back", {call.turn(): times + 1})
            return {"decision": "block", "reason": f"{prompts.NOT_DONE}\n{faults}"}
        if verdict.verdict == "fail" and not faults:
            note = f"casel: the checks fail as they did before the agent began.\n{verdict.report()}"
        elif verdict.verdict != "pass":
            note = f"casel: the agent stopped, and the gate has not passed.\n{verdict.report()}"
    for name in ("changed", "sent-back", "turn", "began"):
        call.session.take(name)
    call.session.remove_expired()
    ticket.tickets().remove_expired()
    prompts.latest_prompts().remove_expired()
    return {"systemMessage": note} if note else {}
