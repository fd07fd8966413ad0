"""What a command may read, write and reach: the user's settings, and what the router adds."""

from casel.harness.actions import Assessment
from casel.harness.settings import Settings
from casel.sandboxes.base import SandboxPolicy


def policy_of(settings: Settings) -> SandboxPolicy:
    """What `[sandbox]` allows to every command."""
    chosen = settings.sandbox
    return SandboxPolicy(
        network=chosen.network,
        ports=chosen.ports,
        env=chosen.env,
        readable=chosen.readable,
        writable=chosen.writable,
        hide=chosen.hide,
        sockets=chosen.sockets,
        devices=chosen.devices,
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
    )
