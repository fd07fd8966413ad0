"""Find the rule that one call needs: its kind, and where it goes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from casel.harness.actions import RememberedRule
from casel.harness.analysis.locations import Locations
from casel.harness.catalogue.kinds import Use, kinds, use_of
from casel.harness.remembered import forges, pushes
from casel.harness.remembered.checkouts import Checkout, NotCoveredError, address_of
from casel.harness.remembered.pushes import Push
from casel.harness.shell.scope import is_known, locate
from casel.sandboxes.git.process import GitError

# A call on the host gets none of a command's own variables, so it must not rest on these.
_STEERING = (
    *("GIT_", "GH_", "GITHUB_TOKEN", "GITHUB_ENTERPRISE", "GLAB_", "GITLAB_", "GL_", "SSH_"),
    *("LD_PRELOAD", "DYLD_INSERT", "XDG_CONFIG", "SSL_CERT", "HTTP_PROXY", "HTTPS_PROXY"),
    "ALL_PROXY",
)
_HARMLESS = (
    *("GIT_PAGER", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GIT_TERMINAL_PROMPT", "GIT_AUTHOR_"),
    *("GIT_COMMITTER_", "GIT_OPTIONAL_LOCKS", "GH_PAGER", "GH_PROMPT_DISABLED", "GH_NO_"),
)


class Need(NamedTuple):
    rule: RememberedRule
    use: Use
    folder: str  # in which it works
    checkout: Checkout
    variables: Mapping[str, str]  # those of the command's own that the call is given
    push: Push | None = None

    def is_met_by(self, rules: Sequence[RememberedRule]) -> bool:
        if self.rule.destination:
            return self.rule in rules
        # With no repository to go to, the program can only say so.
        return not self.push and any(rule.kind == self.rule.kind for rule in rules)


def need_of(
    words: Sequence[str],
    folder: str,
    assigned: Mapping[str, str],
    env: Mapping[str, str],
    locations: Locations,
    branch: str | None = None,
) -> Need:
    """`assigned` are the variables that the command has set. Raises NotCoveredError."""
    use = use_of(words)
    if not use:
        raise NotCoveredError("is of no kind that can be remembered")
    if own := sorted(set(steering(assigned)) - set(forges.VARIABLES)):
        raise NotCoveredError(f"rests on a {own[0]} of its own")
    for file in use.files():
        path = locate(file, folder)
        is_file = file != "-" and is_known(path) and not path.startswith("/dev/")
        if is_file and locations.of(os.path.realpath(path)) == "outside":
            raise NotCoveredError(f"sends {path}, which is outside the workspace")
    variables = {name: assigned[name] for name in forges.VARIABLES if name in assigned}
    try:
        checkout = Checkout(folder, locations)
        if use.kind.target != "remote":
            destination = forges.destination(use, checkout, {**env, **variables})
            return Need(
                RememberedRule(use.kind.name, destination), use, folder, checkout, variables
            )
        push = pushes.push_of(use, checkout, locations, branch)
    except GitError as error:
        raise NotCoveredError(f"cannot be checked: {error}") from None
    destination = " and ".join(map(checkout.shown, push.urls))
    return Need(RememberedRule(use.kind.name, destination), use, folder, checkout, variables, push)


def steering(names: Iterable[str]) -> list[str]:
    """Those of these variables that can change where a call goes, or as whom."""
    return [
        name
        for name in names
        if name == "HOME" or (name.upper().startswith(_STEERING) and not name.startswith(_HARMLESS))
    ]


def starter_rules(root: str, env: Mapping[str, str]) -> list[RememberedRule]:
    """For pushing branches to this checkout's remote, and for pull requests on its forge."""
    checkout = Checkout(root, Locations(root, env, ()))
    remotes = checkout.remotes()
    remote = checkout.value("remote.pushdefault") or (remotes[0] if len(remotes) == 1 else "origin")
    if remote not in remotes:
        return []
    urls = checkout.repository.remotes.push_urls(remote)
    program = "glab" if "gitlab" in address_of(urls[0]).partition("/")[0] else "gh"
    rules = []
    for kind in kinds():
        if kind.starter and kind.target == "remote":
            rules.append(RememberedRule(kind.name, " and ".join(map(checkout.shown, urls))))
        elif kind.starter and kind.program == program:
            destination = forges.destination(Use(kind, (), ()), checkout, env)
            rules.append(RememberedRule(kind.name, destination))
    return rules


def allowed_by(rule: RememberedRule) -> str:
    return next((kind.allows for kind in kinds() if kind.name == rule.kind), "nothing any more")
