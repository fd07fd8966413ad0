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

from casel.agents.hosts import DEADLINES
from casel.agents.hosts.call import MAX_BYTES, Reply, read_payload, text_of
from casel.agents.hosts.hook import answer
from casel.cli.diagnostics import save_traceback
from casel.cli.output import emit, say
from casel.sandboxes import errors

BLOCK = 2  # With any other status, the hosts run the tool all the same.


class Overrun(BaseException):
    """No handler of ordinary errors may swallow it."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", choices=("claude", "codex", "run"))
    parser.add_argument("ticket", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    if args.host == "run":
        # The other words are for the host's rules, and for the person who watches.
        return _run_ticket(next((word for word in args.ticket if word[:1] != "-"), ""))
    payload: Reply = {}
    signal.signal(signal.SIGALRM, _overrun)
    try:
        signal.alarm(DEADLINES["PreToolUse"])
        payload = read_payload(sys.stdin.buffer.read(MAX_BYTES + 1))
        event = text_of(payload, "hook_event_name")
        if event in DEADLINES:
            signal.alarm(DEADLINES[event])
            reply = answer(args.host, event, payload)
            signal.alarm(0)
            if reply:
                emit(reply)
    except BaseException as error:
        signal.alarm(0)
        return _block(error, payload)
    return errors.DONE


def _overrun(_number: int, _frame: object) -> NoReturn:
    raise Overrun("the hook ran out of time")


def _block(error: BaseException, payload: Reply) -> int:
    if isinstance(error, errors.CaselError | Overrun | OSError):
        cause = str(error)
    elif isinstance(error, Exception):
        cause = save_traceback(error)
    else:
        cause = "the hook was interrupted"
    if payload.get("hook_event_name") == "UserPromptSubmit":
        say(f"the prompt was not recorded: {cause}")
        return errors.FAILED
    if payload.get("hook_event_name") != "Stop":
        say(cause)
        return BLOCK
    if not payload.get("stop_hook_active"):
        say(f"the checks could not be run: {cause}")
        return BLOCK
    # Codex would send the agent back for ever.
    emit({"systemMessage": f"casel: the agent stopped, and the checks could not be run: {cause}"})
    return errors.DONE


def _run_ticket(token: str) -> int:
    from casel.agents.hosts.run_ticket import execute
    from casel.cli import outcomes

    return outcomes.report(execute(token, outcomes.pass_through), as_json=False)
