"""Carry a shell's folder, variables, functions and options from one step to the next."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from casel.harness.text import word_set

# Prints fields: the two below, then a key and the code that restores it, for each thing.
DESCRIBE = r"""_casel_describe() {
  local _casel_name _casel_line IFS=$'\n'
  printf '%s\0' "$1" "$(pwd -P)" "${_casel_status-}"
  for _casel_name in $(compgen -v); do
    [ "$_casel_name" = IFS ] && continue
    printf 'variable %s\0' "$_casel_name"; declare -p "$_casel_name" || :; printf '\0'
  done
  for _casel_name in $(compgen -e); do
    printf '%s\0' "exported $_casel_name" "${!_casel_name-}"
  done
  for _casel_name in $(compgen -A function); do
    printf 'function %s\0' "$_casel_name"; declare -f "$_casel_name"; printf '\0'
  done
  printf 'other IFS\0IFS=%q\0' "$2"
  printf 'other umask\0'; umask -p; printf '\0other folders\0'
  for _casel_line in $(dirs -l -p | sed 1d | sed -n '1!G;h;$p'); do
    printf 'pushd -n %q >/dev/null\n' "$_casel_line"
  done
  printf '\0other shopt\0'; shopt -p; printf '\0other set\0'; set +o; printf '\0'
}"""
_BASHS_OWN = word_set(
    "_ PWD RANDOM SRANDOM SECONDS LINENO PIPESTATUS FUNCNAME DIRSTACK SHELLOPTS HISTCMD "
    "EPOCHSECONDS EPOCHREALTIME"
)


class Description(NamedTuple):
    """A shell at the start or at the end of a step."""

    folder: str
    statuses: Sequence[int]  # `$?`, then PIPESTATUS
    things: Mapping[str, str]

    def exported(self) -> dict[str, str]:
        return {k[9:]: value for k, value in self.things.items() if k.startswith("exported ")}


class ShellState(NamedTuple):
    folder: str  # as the host names it
    code: str = ""  # makes a new shell like this one
    options: str = ""  # run last, since `set -x` would print the rest


def report(moment: str) -> str:
    """Shell code that sends a `Description`, whatever the command has done to PATH."""
    send = "PATH=$_casel_path _casel_send"
    return f'{{ _casel_describe {moment} "${{IFS-}}" | {send}; }} 2>/dev/null'


def description_in(fields: Sequence[str]) -> Description:
    folder, statuses, *rest = fields
    things = dict(zip(rest[::2], rest[1::2], strict=True))
    return Description(folder, [int(word) for word in statuses.split()], things)


def state_after(start: Description, end: Description, folder: str, stand_ins: str) -> ShellState:
    """Only what changed is carried: each step has its own proxy, credentials and folders."""
    lines = []
    for key in dict.fromkeys([*start.things, *end.things]):
        kind, _, name = key.partition(" ")
        is_bashs_own = name in _BASHS_OWN or name.startswith(("BASH", "_casel_"))
        code = end.things.get(key)
        if code and stand_ins:
            code = code.replace(f"{stand_ins}:", "")
        if code == start.things.get(key) or is_bashs_own or kind == "exported" or name == "set":
            continue
        if kind != "other":
            lines.append(f"unset {'-f' if kind == 'function' else '-v'} {shlex.quote(name)}")
        lines.append(code or "")
    usual = start.things["other set"].split("\n")
    options = [line for line in end.things["other set"].split("\n") if line not in usual]
    return ShellState(folder, "\n".join(lines), "; ".join(options))


def with_statuses(statuses: Sequence[int]) -> str:
    """Shell code after which `$?` and PIPESTATUS are these."""
    status, *piped = statuses
    if not any(statuses):
        return " | ".join([":"] * max(len(piped), 1))
    if status not in piped[-1:] and not (status and status in piped):  # as after `!`
        piped = [status]
    return " | ".join(f"(exit {one})" for one in piped) + (" && :" if status else "")
