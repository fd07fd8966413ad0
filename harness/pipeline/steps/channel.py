"""Messages between casel and a step's shell: in on its standard input, out on its standard error.

Every runner has those two, so nothing here needs a mount, a socket or a port.
"""

import binascii
import os
import queue
import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from casel.sandboxes.base import Listener, Stream

# Each line is one short write, so that other writers cannot cut into it.
_SEND = r"""_casel_send() {
  base64 | awk -v start="MARK $$$RANDOM$RANDOM" '
    function put(text) { printf "\001%s %s\n", start, text; fflush() }
    { for (rest = rest $0; length(rest) > 400; rest = substr(rest, 401)) put(substr(rest, 1, 400)) }
    END { put(rest); put(".") }' >&198
}"""
# Stands in for a program on PATH. It runs the shell code with which casel answers.
_STAND_IN = """SEND
folder=${0%/*} words=("${0##*/}" "$@") answers=()
PATH=:$PATH:; PATH=${PATH//":$folder:"/:}; PATH=${PATH#:}; PATH=${PATH%:}
if ! { : <&199 >&198; } 2>/dev/null; then exec "${words[@]}"; fi
while :; do
  until mkdir "$folder/lock" 2>/dev/null; do [ -d "$folder" ] || exit 1; sleep 0.05; done
  trap 'rmdir "$folder/lock"' EXIT
  turn=$$$RANDOM
  { printf '%s\\0' call "$turn" "$(pwd -P)" \\
      ${#words[@]} "${words[@]}" ${#answers[@]} "${answers[@]}"
    for name in $(compgen -e); do printf '%s\\0' "$name" "${!name}"; done; } | _casel_send
  reply=
  until [ "${reply%% *}" = "$turn" ]; do IFS= read -r -d '' reply <&199 || exit 1; done
  trap - EXIT; rmdir "$folder/lock"
  eval "${reply#* }"
done
"""


class Channel:
    def __init__(self, on_message: Callable[[list[str]], None], listener: Listener) -> None:
        """`listener` gets the step's own output."""
        self._on_message = on_message
        self._listener = listener
        self._name = f"casel{os.urandom(6).hex()}"
        self._mark = f"\1{self._name} ".encode()
        self._unread = b""
        self._pieces: dict[bytes, list[bytes]] = {}
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def opening(self) -> str:
        """Shell code after which `_casel_send` sends the NUL-ended fields that it reads."""
        return f"exec 198>&2; {self._send()}"

    def stand_ins(self, programs: Sequence[str]) -> str:
        """Shell code that writes them into the new folder `$_casel_folder`."""
        text = shlex.quote(_STAND_IN.replace("SEND", self._send()))
        return f"""exec 199<&0 </dev/null
_casel_folder=$(mktemp -d "${{TMPDIR:-/tmp}}/casel.XXXXXX") || exit
for _casel_name in {shlex.join(programs)}; do
  printf '#!%s\\n%s' "$BASH" {text} >"$_casel_folder/$_casel_name"
  chmod +x "$_casel_folder/$_casel_name"
done"""

    def reply(self, turn: str, code: str) -> None:
        self._replies.put(os.fsencode(f"{turn} {code}".replace("\0", "")) + b"\0")

    def input(self) -> Iterator[bytes]:
        """A step that is tried again gets a new one."""
        self.close()
        self._replies = queue.SimpleQueue()
        return iter(self._replies.get, b"")

    def close(self) -> None:
        self._replies.put(b"")

    def listen(self, stream: Stream, data: bytes) -> None:
        if stream == "stdout":
            self._listener(stream, data)
            return
        self._unread += data
        while self._unread:
            own, mark, rest = self._unread.partition(self._mark)
            if not mark and self._mark.startswith(start := own[own.rfind(b"\1") :]):
                own, rest = own.removesuffix(start), start  # the mark may go on in the next chunk
            if own:
                self._listener(stream, own)
            line, is_whole, after = rest.partition(b"\n")
            self._unread = after if is_whole else mark + rest
            if not is_whole:
                return
            self._take(*line.partition(b" ")[::2])

    def without_messages(self, stderr: str) -> str:
        return re.sub(f"\1{self._name} .*\n", "", stderr)

    def _take(self, sender: bytes, piece: bytes) -> None:
        if piece != b".":
            self._pieces.setdefault(sender, []).append(piece)
            return
        data = binascii.a2b_base64(b"".join(self._pieces.pop(sender, ())))
        self._on_message(os.fsdecode(data).split("\0")[:-1])

    def _send(self) -> str:
        return _SEND.replace("MARK", self._name)


def on_one_line(code: str) -> str:
    """So that bash numbers the lines of the command that follows as it would without this."""
    for sign, escaped in (("\\", "\\\\"), ("'", "\\'"), ("\n", "\\n")):
        code = code.replace(sign, escaped)
    return f"eval $'{code}'"
