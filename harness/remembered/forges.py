"""Which repository a call of `gh` or `glab` goes to, worked out as those programs do."""

from collections.abc import Mapping
from typing import NamedTuple

from casel.harness.catalogue.kinds import Use
from casel.harness.remembered.checkouts import Checkout, NotCoveredError, address_of
from casel.harness.shell.scope import is_known


class Forge(NamedTuple):
    server: str  # its default
    server_variables: tuple[str, ...]
    repository_variable: str
    preferred_remotes: tuple[str, ...]


FORGES = {
    "gh": Forge("github.com", ("GH_HOST",), "GH_REPO", ("upstream", "github", "origin")),
    "glab": Forge(
        "gitlab.com",
        ("GITLAB_HOST", "GITLAB_URI", "GL_HOST"),
        "GITLAB_REPO",
        ("upstream", "gitlab", "origin"),
    ),
}
VARIABLES = tuple(
    name
    for forge in FORGES.values()
    for name in (*forge.server_variables, forge.repository_variable)
)
_OWNER, _REPOSITORY = ("{owner}", ":owner"), ("{repo}", ":repo")


def destination(use: Use, checkout: Checkout, env: Mapping[str, str]) -> str:
    """`server/owner/name`, or the server alone for a kind that names no repository."""
    forge = FORGES[use.kind.program]
    servers = [*(env.get(name, "") for name in forge.server_variables), *use.values("--hostname")]
    chosen = {server.lower() for server in servers if server and is_known(server)}
    if len(chosen) > 1:
        raise NotCoveredError("names more than one server")
    server = next(iter(chosen), forge.server)
    if use.kind.target == "server":
        return server
    names = [env.get(forge.repository_variable, ""), *use.values("-R", "--repo")]
    named = [name for name in names if name and is_known(name)]
    found = _in_full(named[-1], server) if named else _of_remotes(use.kind.program, checkout)
    owner, _, name = use.repository.partition("/")
    is_current = owner in _OWNER and name in _REPOSITORY
    if use.repository and is_known(use.repository) and not is_current:
        return _in_full(_filled(use.repository, found), server)
    if chosen and not named and not found.startswith(f"{server}/"):
        return f"{server}/{found.partition('/')[2]}"
    return found


def _filled(repository: str, current: str) -> str:
    """`gh api` fills `{owner}` and `{repo}` from the current repository."""
    if repository.count("/") != 1:
        return repository
    owner, name = repository.split("/")
    own_owner, own_name = ["", "", *current.split("/")][-2:]
    owner = own_owner if owner in _OWNER else owner
    return f"{owner}/{own_name if name in _REPOSITORY else name}"


def _in_full(name: str, server: str) -> str:
    if address := address_of(name):
        return address
    return (name if name.count("/") > 1 else f"{server}/{name}").lower()


def _of_remotes(program: str, checkout: Checkout) -> str:
    """The one that `repo set-default` chose, or else the first in the program's own order."""
    preferred = FORGES[program].preferred_remotes
    urls = {name: checkout.value(f"remote.{name}.url") for name in sorted(checkout.remotes())}

    def rank(name: str) -> tuple[bool, bool, int]:
        is_chosen = bool(checkout.value(f"remote.{name}.{program}-resolved"))
        place = preferred.index(name) if name in preferred else len(preferred)
        return not address_of(urls[name]), not is_chosen, place

    if not urls:
        return ""
    name = min(urls, key=rank)
    address = address_of(urls[name]) or checkout.shown(urls[name])
    resolved = checkout.value(f"remote.{name}.{program}-resolved")
    if resolved in ("", "base", "head"):
        return address
    return _in_full(resolved.removeprefix("base:"), address.partition("/")[0])
