"""Answer an agent host's hook: read its event as JSON, and print the decision.

`casel install` sets this up. `casel hook run` is what the hook rewrites a shell command to.
If casel fails or overruns, it exits with 2, which blocks the tool. It never blocks a prompt.

Example:
  casel hook claude < event.json
"""

import argparse
import signal
import sys
from typing import NoReturn

from casel.agents.hosts import DEADLINES, NAMES
from casel.agents.hosts.call import MAX_BYTES, read_payload, text_of
from casel.agents.hosts.hook import answer, sender
from casel.agents.hosts.host import Host
from casel.agents.hosts.prompts import NOT_CHECKED
from casel.cli.diagnostics import save_traceback
from casel.cli.output import emit, say
from casel.sandboxes import errors

BLOCK = 2  # With any other status, the hosts run the tool all the same.


class Overrun(BaseException):
    """No handler of ordinary errors may swallow it."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", choices=(*NAMES, "run"))
    parser.add_argument("ticket", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    if args.host == "run":
        # The other words are for the host's rules, and for the person who watches.
        return _run_ticket(next((word for word in args.ticket if word[:1] != "-"), ""))
    host, kind, is_repeat = None, "PreToolUse", False
    signal.signal(signal.SIGALRM, _overrun)
    try:
        signal.alarm(DEADLINES[kind])
        payload = read_payload(sys.stdin.buffer.read(MAX_BYTES + 1))
        host = sender(args.host, payload)
        if event := host.events.get(text_of(payload, "hook_event_name")):
            kind, is_repeat = event.kind, bool(payload.get("stop_hook_active"))
            signal.alarm(DEADLINES[kind])
            reply = answer(host, event, payload)
            signal.alarm(0)
            if reply:
                emit(reply)
    except BaseException as error:
        signal.alarm(0)
        return _block(_cause(error), host, kind, is_repeat)
    return errors.DONE


def _overrun(_number: int, _frame: object) -> NoReturn:
    raise Overrun("the hook ran out of time")


def _cause(error: BaseException) -> str:
    if isinstance(error, errors.CaselError | Overrun | OSError):
        return str(error)
    if isinstance(error, Exception):
        return save_traceback(error)
    return "the hook was interrupted"


def _block(cause: str, host: Host | None, kind: str, is_repeat: bool) -> int:
    if kind == "UserPromptSubmit":
        say(f"the prompt was not recorded: {cause}")
        return errors.FAILED
    if kind == "Stop" and is_repeat:  # Codex would send the agent back for ever.
        emit({"systemMessage": f"casel: the agent stopped, and {NOT_CHECKED}: {cause}"})
        return errors.DONE
    if kind == "Stop":
        cause = f"{NOT_CHECKED}: {cause}"
    if host and not host.tells_errors and kind == "Stop":
        emit({"decision": "block", "reason": f"casel: {cause}"})
        return errors.DONE
    if host and not host.tells_errors and kind == "PreToolUse":
        emit(host.deny(cause))
        return errors.DONE
    say(cause)
    return BLOCK


def _run_ticket(token: str) -> int:
    from casel.agents.hosts.run_ticket import execute
    from casel.cli import outcomes

    return outcomes.report(execute(token, outcomes.pass_through), as_json=False)
