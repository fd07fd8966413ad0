"""Codex. Its hooks cannot ask, so what is held waits in casel."""

import json
import mmap
import os
import shlex
from collections.abc import Sequence

from casel.agents.hosts import codex_rules, held, ticket
from casel.agents.hosts.call import Call, Reply, denial, replacement, text_of, updated_command
from casel.agents.hosts.host import Event, Host
from casel.agents.hosts.patches import files_in_patch
from casel.agents.hosts.shell import note_for, only_reads
from casel.agents.hosts.ticket import Ticket
from casel.harness.actions import Action
from casel.harness.text import one_line

_HOOKS, _RULES = ".codex/hooks.json", ".codex/rules/casel.rules"


def _before_command(call: Call) -> Reply:
    action = call.command()
    route = call.route(action)
    if route.mode == "abstain":
        return _held(call, action)
    if (ruled := codex_rules.reply_for(call, action)) is not None:
        call.session.put("changed", True)
        return ruled
    sandbox = _sandbox_of(call)
    if sandbox == "read-only" or (sandbox == "writing" and not call.is_confined()):
        # Leaving Codex's sandbox would give the command more room than the user gave it.
        if route.mode in ("approve", "clarify"):
            return _held(call, action)
        if route.in_steps:  # only casel's own run of it would keep to the remembered rules
            return _held(call, action._replace(on_host=True))
        if sandbox == "writing" and not only_reads(route):
            call.session.put("changed", True)
        return {}
    leaves_sandbox = sandbox == "writing"
    what = Ticket(call.root, action, confined=leaves_sandbox, note=note_for(call, action))
    return _rewritten(what, leaves_sandbox)


def _held(call: Call, action: Action) -> Reply:
    return denial(held.log(call, action))


def _rewritten(what: Ticket, leaves_sandbox: bool) -> Reply:
    """Codex lets a command out of its sandbox by a rule, which matches plain words only."""
    words = [*ticket.program(), "hook", "run"]
    if leaves_sandbox:
        words.append("--outside")
    label = one_line(what.action.command, 1000)
    return replacement(shlex.join([*words, ticket.issue(what), "--", label]))


def _sandbox_of(call: Call) -> str:
    """Codex's own sandbox: "read-only", "writing", or "" where it has none or does not tell.

    The payload is silent on it. The session's record has it, at the start of each turn.
    """
    path = text_of(call.payload, "transcript_path", "")
    if not os.path.isfile(path) or not os.path.getsize(path):
        return ""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as record:
        if (at := record.rfind(b'"type":"turn_context"')) < 0:
            return ""
        record.seek(record.rfind(b"\n", 0, at) + 1)
        policy = json.loads(record.readline())["payload"].get("sandbox_policy", {})
    return {"read-only": "read-only", "workspace-write": "writing"}.get(policy.get("type"), "")


def _hook_files(root: str, start: str) -> list[str]:
    user = os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")
    return [f"{user}/hooks.json", f"{root}/{_HOOKS}", f"{start}/{_HOOKS}"]


def _rule(program: Sequence[str]) -> dict[str, str]:
    pattern = json.dumps([*program, "hook", "run", "--outside"], ensure_ascii=False)
    return {
        _RULES: (
            "# Written by `casel install codex`. casel cannot work inside Codex's sandbox, so the\n"
            "# commands that its hook has rewritten leave that sandbox, and run in casel's own.\n"
            f'prefix_rule(pattern = {pattern}, decision = "allow")\n'
        )
    }


HOST = Host(
    name="codex",
    title="Codex",
    events={
        "PreToolUse": Event("PreToolUse", "Bash|apply_patch"),
        "PostToolUse": Event("PostToolUse", "apply_patch"),
        "Stop": Event("Stop"),
        "UserPromptSubmit": Event("UserPromptSubmit"),
    },
    shell_tools=("Bash",),
    before_command=_before_command,
    edited_files=lambda call: files_in_patch(call.argument("command")),
    deny=denial,
    rewritten_command=updated_command,
    hook_files=_hook_files,
    first_step="start Codex in the project, trust the project, and trust casel's hooks in /hooks: "
    "until then Codex skips them",
    files=(_HOOKS,),
    other_files=_rule,
)
