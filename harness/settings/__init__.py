"""The schema of casel.toml. Each table is a named tuple, and its fields are the keys.

Invariant: a key that is unknown or has the wrong type is an error, and is never passed over.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from casel.harness.settings.gate import Check, GateSettings
from casel.harness.settings.router import RouterSettings, Rule, Tool
from casel.harness.settings.run import Milestone, RoleSettings, RunSettings


class SandboxSettings(NamedTuple):
    backend: Literal["auto", "overlay", "docker", "worktree", "host"] = "auto"
    image: str = ""
    memory: str = "4g"
    processes: int = 1024
    cpus: float = 0.0  # 0 is no cap
    network: bool | tuple[str, ...] | None = None  # a list names hosts; unset is package hosts
    ports: tuple[int, ...] = ()
    env: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()
    sockets: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()

    @property
    def hosts(self) -> tuple[str, ...]:
        return self.network if isinstance(self.network, tuple) else ()

    def problem(self) -> str | None:
        if not all(0 < port < 65536 for port in self.ports):
            return "ports must be from 1 to 65535"
        for host in self.hosts:
            if not _is_host_pattern(host):
                return (
                    f'network lists hosts, as "example.com" or "*.example.com:8443"; not {host!r}'
                )
        for key in ("readable", "writable", "hide", "sockets", "devices"):
            if any(not path.strip() or "\0" in path for path in getattr(self, key)):
                return f"{key} must list paths, and none of them may be empty"
        if any(not path.strip("./") for path in self.hide):
            return "hide must not list the workspace itself, or a folder that holds it"
        if not all(path.startswith("/dev/") and ".." not in path for path in self.devices):
            return 'devices must be under /dev, such as "/dev/kvm"'
        if self.processes < 1:
            return "processes must be at least 1"
        if not self.memory.rstrip("kmg").isdecimal():
            return 'memory must look like "512m" or "4g"'
        return None


def _is_host_pattern(text: str) -> bool:
    import re

    name = r"\*|(\*\.)?[\w-]+(\.[\w-]+)*\.?|\[[0-9a-f:.]+\]"
    return bool(
        re.fullmatch(rf"({name})(:\d{{1,5}})?|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*", text, re.I | re.A)
    )


class Profile(NamedTuple):
    """What `casel wrap` opens to one agent, besides what [sandbox] opens to all."""

    include: tuple[str, ...] = ()  # other profiles
    network: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()  # variables that may hold the address of a model's server
    ports: tuple[int, ...] = ()
    env: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()

    def problem(self) -> str | None:
        shared = ("network", "ports", "env", "readable", "writable")
        return SandboxSettings(**{key: getattr(self, key) for key in shared}).problem()


class HookSettings(NamedTuple):
    harmless: tuple[str, ...] = ()  # patterns for an agent's other hooks that rewrite no command


class JournalSettings(NamedTuple):
    max_megabytes: int = 2048


class Settings(NamedTuple):
    mission: str = ""
    sandbox: SandboxSettings = SandboxSettings()
    journal: JournalSettings = JournalSettings()
    router: RouterSettings = RouterSettings()
    rule: tuple[Rule, ...] = ()
    tool: tuple[Tool, ...] = ()
    gate: GateSettings = GateSettings()
    check: tuple[Check, ...] = ()
    run: RunSettings = RunSettings()
    role: Mapping[str, RoleSettings] = {}
    milestone: tuple[Milestone, ...] = ()
    hooks: HookSettings = HookSettings()
    profile: Mapping[str, Profile] = {}

    @property
    def turn_checks(self) -> list[Check]:
        return [check for check in self.check if "turn" in check.when]

    def problem(self) -> str | None:
        for what, names in (
            ("check name", [check.name for check in self.check]),
            ("milestone id", [milestone.id for milestone in self.milestone]),
        ):
            for name in names:
                if names.count(name) > 1:
                    return f"the {what} {name!r} is used twice"
        return None
