"""Get the tests from Mocha, Jest, Vitest and Node's runner, however a package script starts them.

`node_hook.cjs` has each runner write one file, so a script may start any number of them.
"""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from casel.gates.checks.reports import ReportError, Status, new_case
from casel.gates.verdicts.results import SUITE, Case

FILES = "junit.xml/*.json"  # in the folder of a command's reports
_HOOK = Path(__file__).with_name("node_hook.cjs")
# A script that sets NODE_OPTIONS itself drops the hook. This stands in for `node`, and adds it.
_WRAPPER = """#!/bin/sh
export CASEL_NODE_HOOK="--require \\"${0%/*}/casel_hook.cjs\\""
case "$NODE_OPTIONS" in
  *"$CASEL_NODE_HOOK"*) ;;
  *) export NODE_OPTIONS="$NODE_OPTIONS $CASEL_NODE_HOOK" ;;
esac
exec "${0%/*}/real/node" "$@"
"""
_STATUSES: dict[str, Status] = {
    "passed": "passed",
    **dict.fromkeys(("pending", "skipped", "todo", "disabled"), "skipped"),
}
_NOISE = re.compile(r"\x1b\[[0-9;]*m|\n +at [^\n]*(?:\bnode:|/node_modules/)[^\n]*")


def script(command: str) -> str:
    """`command`, with the hook in place. It is written from inside, so every sandbox has it."""
    return f"""mkdir -p {{junit}}/real
printf %s {shlex.quote(_HOOK.read_text())} > {{junit}}/casel_hook.cjs
if type -P node > /dev/null; then
  ln -s "$(type -P node)" {{junit}}/real/node
  printf %s {shlex.quote(_WRAPPER)} > {{junit}}/node
  chmod +x {{junit}}/node
fi
export PATH={{junit}}:$PATH CASEL_NODE_HOOK='--require "'{{junit}}'/casel_hook.cjs"'
export NODE_OPTIONS="${{NODE_OPTIONS-}} $CASEL_NODE_HOOK"
{command}"""


def read(content: bytes) -> list[Case]:
    try:
        return [case for file in json.loads(content)["testResults"] for case in _cases(file)]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ReportError(f"its report is cut off or is not a runner's ({error!r})") from None


def _cases(file: Any) -> Iterator[Case]:
    path, has_failed_test = file["name"], False
    for test in file.get("assertionResults", ()):
        status = _STATUSES.get(test["status"], "failed")
        has_failed_test |= status == "failed"
        name = " > ".join([*filter(None, test["ancestorTitles"]), str(test["title"])])
        message = _NOISE.sub("", "\n".join(test.get("failureMessages") or ()))
        yield new_case(path, name, status, message, path)
    if file.get("status") == "failed" and not has_failed_test:
        yield new_case(path, SUITE, "failed", _NOISE.sub("", file.get("message") or ""), path)
