"""What a command may read, write and reach: the user's settings, and what the router adds."""

from casel.harness.actions import Assessment
from casel.harness.catalogue.load import package_tools
from casel.harness.settings import Settings
from casel.sandboxes.base import SandboxPolicy
from casel.sandboxes.hosts import ProxyPolicy


def policy_of(settings: Settings) -> SandboxPolicy:
    """What `[sandbox]` allows to every command."""
    chosen = settings.sandbox
    return SandboxPolicy(
        network=chosen.network is True,
        ports=chosen.ports,
        env=chosen.env,
        readable=chosen.readable,
        writable=chosen.writable,
        hide=chosen.hide,
        sockets=chosen.sockets,
        devices=chosen.devices,
        proxy=ProxyPolicy(chosen.hosts, package_tools()) if chosen.hosts else None,
    )


def policy_for(settings: Settings, assessment: Assessment, *, dry_run: bool) -> SandboxPolicy:
    """The user's policy, with what the router found this command to need."""
    policy = policy_of(settings)
    if dry_run:
        readable = policy.readable + policy.writable
        policy = policy._replace(readable=readable, writable=(), sockets=(), devices=())
    return policy._replace(
        network=policy.network or assessment.network,
        services=assessment.services,
        env=policy.env + assessment.credential_env,
        readable=policy.readable + assessment.credential_paths,
        proxy=_proxy_for(settings, assessment),
    )


def _proxy_for(settings: Settings, assessment: Assessment) -> ProxyPolicy | None:
    if isinstance(settings.sandbox.network, bool) or assessment.services:
        return None
    if assessment.network:
        # A proxy would show in what a reader prints, as in `curl -I`.
        return ProxyPolicy(only_records=True) if assessment.installs else None
    return ProxyPolicy(settings.sandbox.hosts, package_tools(), assessment.package_urls)
