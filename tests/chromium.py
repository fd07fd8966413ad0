"""A report in a real Chromium, driven over its debugging pipe."""

import json
import subprocess
from contextlib import contextmanager

from support import need_overlay, need_program

MARKUP = "</pre></details><script>window.ran=1</script><img src=x onerror='window.ran=1'>"
SHOWN = "[...document.querySelectorAll('.event')].filter((row) => row.offsetHeight)"


@contextmanager
def browser(page):
    """Yields a function that evaluates JavaScript in the loaded page."""
    need_program("chromium")
    need_overlay()
    isolation = "bwrap --unshare-net --unshare-pid --die-with-parent --dev-bind / / --proc /proc"
    flags = "--headless --no-sandbox --disable-gpu --remote-debugging-pipe"
    command = f"exec {isolation} chromium {flags} --user-data-dir=profile 3<&0 4>&1 <&- >&2"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", command], cwd=page.parent, **pipes) as process:

        def receive():
            return json.loads(b"".join(iter(lambda: process.stdout.read(1) or b"\0", b"\0")))

        def call(method, session, **params):
            message = {"id": 1, "method": method, "params": params, **session}
            process.stdin.write(json.dumps(message).encode() + b"\0")
            process.stdin.flush()
            return next(each for each in iter(receive, None) if "id" in each)["result"]

        def evaluate(expression):
            answer = call("Runtime.evaluate", tab, expression=expression, returnByValue=True)
            assert "exceptionDetails" not in answer, answer
            return answer["result"].get("value")

        try:
            target = call("Target.createTarget", {}, url="about:blank")
            tab = call("Target.attachToTarget", {}, flatten=True, **target)
            call("Page.navigate", tab, url=page.as_uri())
            while not evaluate("location.protocol == 'file:' && document.readyState == 'complete'"):
                pass
            yield evaluate
        finally:
            process.kill()
