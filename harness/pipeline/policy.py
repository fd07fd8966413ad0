"""What a command may read, write and reach: the user's settings, and what the router adds."""

from casel.harness.actions import Action, Assessment
from casel.harness.catalogue.load import package_tools
from casel.harness.settings import Settings
from casel.sandboxes.base import SandboxPolicy
from casel.sandboxes.files import is_within
from casel.sandboxes.hosts import ProxyPolicy
from casel.sandboxes.names import as_listed
from casel.sandboxes.runners.policy_mounts import hidden_paths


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
        recording = ProxyPolicy(package_tools=package_tools(), only_records=True)
        return recording if assessment.installs else None
    if not (assessment.runs_unknown_code or assessment.installs or settings.sandbox.hosts):
        return None  # `ls` and `mv` download nothing, and need not wait for a proxy
    return ProxyPolicy(settings.sandbox.hosts, package_tools(), assessment.package_urls)


def hidden_refusal(settings: Settings, root: str, action: Action) -> str | None:
    """Why a file tool may not act, if `hide` lists one of its paths. Links are already resolved."""
    hidden = hidden_paths(policy_of(settings), root)
    for path in filter(None, (action.path, *action.paths)):
        if any(is_within(as_listed(f"{root}/{path}"), folder) for folder in hidden):
            return f"{path} can be neither read nor changed: `hide` under [sandbox] lists it"
    return None
