"""Run a command under Seatbelt, the sandbox of macOS. No Mac has run this yet."""

import ctypes
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cache, partial

from casel.sandboxes import protections, seatbelt
from casel.sandboxes.base import HOST_PLATFORM, Command, Mount, Result, SandboxPolicy
from casel.sandboxes.errors import StartError
from casel.sandboxes.folders import Folders
from casel.sandboxes.names import folded
from casel.sandboxes.network import listeners
from casel.sandboxes.network.gateway import Gateway
from casel.sandboxes.protections import Protection
from casel.sandboxes.runners import job_sessions, path_rules, probe, process
from casel.sandboxes.runners.connections import Connections
from casel.sandboxes.runners.environment import inherited
from casel.sandboxes.runners.hints import with_hints
from casel.sandboxes.runners.path_rules import PathRules
from casel.sandboxes.runners.policy_mounts import expanded

_KEYCHAINS = "~/Library/Keychains"
# A known reader that is given one of these finds its login in the keychain instead.
_LOGINS_IN_KEYCHAIN = frozenset({"~/.git-credentials", "~/.config/gh", "~/.docker"})
# Xcode's `git`, `python3` and `cc` write to these, whatever TMPDIR says: each number of `confstr`,
# and a name in the folder that it gives.
_USER_FOLDERS = ((65537, ""), (65538, "clang"))
_NAME_SERVER_PORT = 53
_NOT_STARTED = (65, 71)  # a profile that does not compile; one that cannot be applied
_NO_NETWORK = ("nodename nor servname", "Could not resolve host", "ENOTFOUND", "no such host")
_NESTED = (
    "macOS cannot start a sandbox inside another: turn the program's own off, as with "
    "`swift build --disable-sandbox`"
)


def examined(folders: Folders, *, again: bool = False) -> tuple["Seatbelt", probe.Findings]:
    """The runner may be used only if the findings name no obstacle."""
    runner = Seatbelt(folders)
    with open(seatbelt.__file__, "rb") as source:
        profile = zlib.crc32(source.read())
    is_nested = ctypes.CDLL(None).sandbox_check(os.getpid(), None, 0)
    found = probe.examine(folders, runner, f"{profile} {is_nested}", again=again)
    runner.unenforced |= found.unenforced
    return runner, found


class Seatbelt:
    confined = True
    can_mount = False
    platform = HOST_PLATFORM

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self.unenforced: frozenset[Protection] = frozenset({*protections.NEED_MOUNTS, "resources"})

    def run(self, command: Command, mounts: Sequence[Mount]) -> Result:
        command = command._replace(policy=_with_keychain(command.policy))
        with closing(Gateway(command, self._folders)) as gateway:
            gateway.listen_on_host()
            env = gateway.environment({**inherited(command), **command.env})
            with path_rules.prepared(self._folders, command, mounts, env) as prepared:
                reach = self._reach(command, prepared.rules, gateway)
                line = seatbelt.command_line(self._access(command, prepared.rules), reach)
                env = _for_macos(prepared.env, gateway.is_isolated)
                result = self._start(command._replace(argv=prepared.argv), line, prepared.cwd, env)
            # These ports are not relayed, so it is not known whether one was used.
            reached_out = command.may_reach_out or bool(command.policy.ports)
            result = gateway.added_to(result._replace(reached_out=reached_out))
        if "sandbox_apply" in result.stderr:
            result = result.with_notes(_NESTED)
        return with_hints(command, result, prepared.files, env, _failures(command, result, reach))

    def _access(self, command: Command, rules: PathRules) -> dict[str, str]:
        access: dict[str, str] = {**rules.access}
        for number, name in _USER_FOLDERS:
            with suppress(OSError, ValueError):
                if folder := os.confstr(number):
                    path = os.path.realpath(os.path.join(folder, name))
                    if path not in access and rules.of(path) == "read":
                        access[path] = "write"
        # Unlike a mount, a rule also holds for a file that does not exist yet.
        for name in command.read_only:
            path = os.path.realpath(os.path.join(self._folders.root, name))
            if not os.path.lexists(path) and rules.of(path) == "write":
                access[path] = "read"
        return _as_listed(access)

    def _reach(self, command: Command, rules: PathRules, gateway: Gateway) -> seatbelt.Reach:
        policy = command.policy
        keychains = os.path.realpath(os.path.expanduser(_KEYCHAINS))
        # A folder that is only `readable`, such as ~/.docker, does not open the sockets in it.
        sockets = [*map(os.path.realpath, expanded(policy.sockets, self._folders.root))]
        sockets += [path for path in rules.sockets if not os.path.isdir(path)]
        # The command's own servers share the host's loopback and /tmp. So both are open, less what
        # is already in use there.
        host, jobs = listeners.of_mac(), listeners.of_processes(self._jobs(command))
        open_ports = {*jobs.ports, *gateway.ports, *policy.ports}
        return seatbelt.Reach(
            network=not gateway.is_isolated,
            loopback=True,
            closed_ports={_NAME_SERVER_PORT, *host.ports} - open_ports,
            certificates=policy.proxy is not None or bool(policy.ports),
            sockets=["/"] if policy.services else sockets,
            closed_sockets=host.sockets - jobs.sockets,
            devices=rules.devices,
            keychain=os.path.isdir(keychains) and rules.of(keychains) != "deny",
            processes=policy.services or command.joins_jobs,
        )

    def _start(self, command: Command, line: list[str], cwd: str, env: dict[str, str]) -> Result:
        def within_reach() -> list[int]:
            return process.in_session(child.pid) + self._jobs(command)

        with ExitStack() as stack:
            if command.joins_jobs or "kill" in command.argv[-1]:
                from casel.sandboxes.runners import signal_relay

                folder = stack.enter_context(signal_relay.relay(within_reach))
                env = {**env, "PATH": f"{folder}:{env.get('PATH', os.defpath)}"}
                line = [*line, *signal_relay.PREFIX]
            child = process.start([*line, *command.argv], cwd, env, command)
            stack.enter_context(process.if_casel_dies("kill", "-9", f"-{child.pid}"))
            if command.supervisor:
                stack.enter_context(job_sessions.registered(self._folders, child.pid))
            stop = partial(process.kill_session, child.pid)
            pids = partial(process.in_session, child.pid)
            result = process.finish(child, command, stop, confined=True, pids=pids)
        has_failed = result.exit_code in _NOT_STARTED and result.stderr.startswith("sandbox-exec: ")
        if has_failed and "sandbox-exec" not in command.argv[-1]:
            raise StartError(" ".join(result.stderr.split())[:400])
        return result

    def _jobs(self, command: Command) -> list[int]:
        return job_sessions.pids(self._folders) if command.joins_jobs else []


def _with_keychain(policy: SandboxPolicy) -> SandboxPolicy:
    if _LOGINS_IN_KEYCHAIN.isdisjoint(policy.readable):
        return policy
    return policy._replace(readable=(*policy.readable, _KEYCHAINS))


def _as_listed(access: Mapping[str, str]) -> dict[str, str]:
    """The disk finds a file under any spelling, and a rule must name the one that it lists."""

    @cache
    def entries(folder: str) -> set[str]:
        with suppress(OSError):
            return set(os.listdir(folder or "/"))
        return set()

    @cache
    def spelled(path: str) -> str:
        folder, _, name = path.rpartition("/")
        folder = folder and spelled(folder)
        if name not in entries(folder) and os.path.lexists(path):
            name = next((n for n in entries(folder) if folded(n) == folded(name)), name)
        return f"{folder}/{name}"

    return {spelled(path): kind for path, kind in access.items()}


def _for_macos(env: dict[str, str], is_isolated: bool) -> dict[str, str]:
    found = {**env, "CFFIXED_USER_HOME": env["HOME"]}  # Apple's frameworks do not read HOME
    if is_isolated:
        # Java would ask for 127.0.0.1 as ::ffff:127.0.0.1, which no rule can name.
        options = f"{env.get('JAVA_TOOL_OPTIONS', '')} -Djava.net.preferIPv4Stack=true"
        found["JAVA_TOOL_OPTIONS"] = options.lstrip()
    return found


def _failures(command: Command, result: Result, reach: seatbelt.Reach) -> Connections:
    """Going by its words: the system counts none for a single command."""
    errors = result.stderr[-8000:] + (result.stdout[-8000:] if result.exit_code else "")
    named = set(map(int, re.findall(r"\b\d{2,5}\b", f"{command.argv[-1]} {errors}")))
    was_refused = "connect" in errors.lower() or "not permitted" in errors or result.exit_code
    refused = named.intersection(reach.closed_ports) - {_NAME_SERVER_PORT} if was_refused else ()
    return Connections(sum(phrase in errors for phrase in _NO_NETWORK), len(refused))
