"""One step of a command that runs under remembered rules: its shell text, and its messages."""

import os
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

from casel.harness.pipeline.steps import shell_state
from casel.harness.pipeline.steps.channel import Channel, on_one_line
from casel.harness.pipeline.steps.host_calls import IN_THE_SANDBOX, Call, HostCalls, Made
from casel.harness.pipeline.steps.shell_state import Description, ShellState
from casel.harness.remembered.calls import Need
from casel.harness.remembered.checkouts import NotCoveredError
from casel.harness.shell.steps import Step
from casel.sandboxes.base import Listener, Stream
from casel.sandboxes.errors import WAITING
from casel.sandboxes.files import is_within

# mise puts its own tools before the stand-ins on PATH, so it is given a stand-in's path.
_MISE = """mise() {
  local _casel_at
  case ${1-} in exec | x) for ((_casel_at = 2; _casel_at <= $#; _casel_at++)); do
    [ -f "$_casel_folder/${!_casel_at}" ] || continue
    set -- "${@:1:_casel_at-1}" "$_casel_folder/${!_casel_at}" "${@:_casel_at+1}"; break
  done ;; esac
  command mise "$@"
}"""


class Stop(NamedTuple):
    """A call that turned out not to be covered."""

    call: Call
    error: NotCoveredError


class StepShell:
    def __init__(
        self,
        root: str,
        cwd: str,
        listener: Listener,
        need_of: Callable[[Call], Need | None],
        host: HostCalls,
        made: Sequence[Made],
    ) -> None:
        """It starts in `cwd`, from the `root`. `made` are the calls of an earlier try."""
        self.channel = Channel(self._on_message, self._on_output)
        self.made = list(made)
        self.stop: Stop | None = None
        self.end: Description | None = None  # none if the command ended its shell
        self._start = Description("", (), {})
        self._root = root
        self._cwd = cwd
        self._listener = listener
        self._need_of = need_of
        self._host = host
        self._to_repeat: list[Made] = []

    def script(
        self,
        step: Step,
        state: ShellState,
        statuses: Sequence[int],
        programs: Sequence[str],
        prelude: str,
    ) -> str:
        """`programs` are those whose calls may leave the sandbox."""
        opening = [self.channel.opening(), shell_state.DESCRIBE, "_casel_path=$PATH"]
        opening += [self.channel.stand_ins(programs)] if programs else []
        restore, start = [prelude], os.path.normpath(os.path.join(self._root, self._cwd))
        if state.folder != start:
            is_inside = is_within(state.folder, self._root)
            folder = f"./{os.path.relpath(state.folder, start)}" if is_inside else state.folder
            restore.append(f"cd -P {shlex.quote(folder)} 2>&198 || exit")
        restore.append(state.code)
        if programs:
            restore.append(
                "PATH=$_casel_folder:$PATH; sh -c 'echo $PPID' >\"$_casel_folder/shell\""
            )
            restore += [f"trap 'exit {WAITING}' USR1", _MISE]
        begin = [shell_state.report("start"), on_one_line("\n".join(restore)), state.options]
        quietly = "; ".join(filter(None, begin))
        status = '{ _casel_status="$? ${PIPESTATUS[*]}"; } 2>/dev/null'
        text = f"{{ {step.text}\n{status}; }}"
        if step.is_tested:
            text += " || :"
        finish = f'{shell_state.report("end")}; {{ exit "${{_casel_status%% *}}"; }} 2>/dev/null'
        body = f"{{ {quietly}; {shell_state.with_statuses(statuses)}; }} 2>/dev/null"
        body += f"; {step.before}{text}; {finish}"
        if programs:
            body = f'({body}); _casel_status=$?; rm -rf "$_casel_folder"; exit $_casel_status'
        return on_one_line("\n".join(opening)) + f"; {body}"

    def state(self) -> ShellState:
        assert self.end
        stand_ins = self._start.things.get("variable _casel_folder", "").partition('"')[2][:-2]
        end = self.end
        if "_casel_at" in end.things.get("function mise", ""):
            end = end._replace(things={k: v for k, v in end.things.items() if k != "function mise"})
        return shell_state.state_after(self._start, end, self._on_host(end.folder), stand_ins)

    def _on_output(self, stream: Stream, data: bytes) -> None:
        if not self.stop:
            self._listener(stream, data)

    def _on_message(self, fields: list[str]) -> None:
        kind, *fields = fields
        if kind == "start":
            self._start, self.end = shell_state.description_in(fields), None
            self._to_repeat = list(self.made)
        elif kind == "end":
            self.end = shell_state.description_in(fields)
        else:
            turn, *fields = fields
            self.channel.reply(turn, self._reply(self._call_in(fields)))

    def _call_in(self, fields: list[str]) -> Call:
        folder, size, *rest = fields
        words, (size, *rest) = rest[: int(size)], rest[int(size) :]
        answers, variables = (
            dict(zip(pairs[::2], pairs[1::2], strict=True))
            for pairs in (rest[: int(size)], rest[int(size) :])
        )
        usual = self._start.exported()
        assigned = {name: value for name, value in variables.items() if usual.get(name) != value}
        return Call(words, self._on_host(folder), assigned, answers)

    def _reply(self, call: Call) -> str:
        for made in self._to_repeat:
            if list(made.words) == list(call.words):
                self._to_repeat.remove(made)
                return made.reply
        if not self.stop:
            try:
                need = self._need_of(call)
                answer = self._host.answer(call, need) if need else IN_THE_SANDBOX
            except NotCoveredError as error:
                self.stop = Stop(call, error)
            else:
                if isinstance(answer, str):
                    return answer
                self.made.append(answer)
                return answer.reply
        return f'kill -USR1 "$(cat "$folder/shell")"; exit {WAITING}'

    def _on_host(self, folder: str) -> str:
        """A runner that cannot mount shows the workspace's copy at another path."""
        depth = len([name for name in os.path.normpath(self._cwd).split("/") if name != "."])
        view = os.path.normpath(self._start.folder + "/.." * depth)
        return self._root + folder.removeprefix(view) if is_within(folder, view) else folder
