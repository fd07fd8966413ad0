"""Which profile an agent gets, and the sandbox policy that follows from it."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from casel.harness.catalogue.load import package_tools
from casel.harness.pipeline.policy import policy_of
from casel.harness.settings import Profile, Settings
from casel.harness.settings.load import parse
from casel.sandboxes.base import SandboxPolicy
from casel.sandboxes.errors import UsageError
from casel.sandboxes.hosts import ProxyPolicy

_LOOPBACK = ("localhost", "127.0.0.1", "0.0.0.0", "::1")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def known(settings: Settings) -> dict[str, Profile]:
    """A project's profile adds to the built-in one of its name."""
    file = Path(__file__).with_name("profiles.toml")
    found = dict(parse(file.read_bytes(), file.name).profile)
    for name, own in settings.profile.items():
        found[name] = _joined(found.get(name, Profile()), own)
    return found


def name_for(settings: Settings, program: str) -> str:
    """Empty if the program has no profile."""
    name = os.path.basename(program)
    return name if name in known(settings) else ""


def policy_for(settings: Settings, name: str) -> SandboxPolicy:
    """What [sandbox] allows to every command, and the profile, if one is named, to this agent."""
    profile = _with_included(known(settings), name)
    hosts, ports = [*settings.sandbox.hosts, *profile.network], [*profile.ports]
    for host, port in _servers(profile):
        if host in _LOOPBACK:
            ports.append(port)
        else:
            hosts.append(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    policy, proxy = policy_of(settings), None
    if settings.sandbox.network is False and hosts:
        proxy = ProxyPolicy(tuple(hosts))
    elif not isinstance(settings.sandbox.network, bool):
        proxy = ProxyPolicy(tuple(hosts), package_tools())
    return policy._replace(
        ports=tuple(dict.fromkeys([*policy.ports, *ports])),
        env=(*policy.env, *profile.env, *profile.urls),
        readable=policy.readable + profile.readable,
        writable=policy.writable + profile.writable,
        proxy=proxy,
    )


def _with_included(profiles: Mapping[str, Profile], name: str) -> Profile:
    whole, names = Profile(), [name] if name else []
    for one in names:
        if one not in profiles:
            raise UsageError(
                f"no profile is named {one!r}; there are {', '.join(sorted(profiles))}"
            )
        whole = _joined(whole, profiles[one])
        names += [other for other in profiles[one].include if other not in names]
    return whole


def _joined(one: Profile, other: Profile) -> Profile:
    return Profile._make((*first, *second) for first, second in zip(one, other, strict=True))


def _servers(profile: Profile) -> Iterator[tuple[str, int]]:
    for variable in profile.urls:
        if not (address := os.environ.get(variable, "").strip()):
            continue
        try:
            url = urlsplit(address)
            host, port = url.hostname, url.port or _DEFAULT_PORTS.get(url.scheme)
        except ValueError:
            host, port = None, None
        if not host or not port or "*" in host:
            raise UsageError(f"{variable} must hold an address such as https://example.com/v1")
        yield host, port
