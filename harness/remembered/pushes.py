"""Where a `git push` goes, and whether it is one that a rule can cover."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from casel.harness.analysis.locations import Locations
from casel.harness.catalogue.kinds import Use
from casel.harness.remembered.checkouts import Checkout, NotCoveredError, address_of
from casel.harness.shell.scope import UNKNOWN, is_known
from casel.sandboxes.git.folders import common_folder
from casel.sandboxes.git.pushes import Update
from casel.sandboxes.git.refs import head

_USUAL_DEFAULTS = ("main", "master")
_BRANCHES = "refs/heads/"
_OFF = ("", "false", "no", "off", "0", "check")


class Push(NamedTuple):
    remote: str
    urls: Sequence[str] = ()  # none if there is no such remote
    defaults: Sequence[str] = ()  # the default branch, by what this machine knows
    has_hook: bool = False  # pre-push


def push_of(use: Use, checkout: Checkout, locations: Locations, branch: str | None) -> Push:
    """`branch` is the one that an earlier part of the command will have switched to."""
    if branch is None:
        branch = head(checkout.top).removeprefix(_BRANCHES) if checkout.top else UNKNOWN
    remote = _remote(use, checkout, branch)
    push = Push(remote, defaults=(*_USUAL_DEFAULTS, checkout.value("init.defaultbranch")))
    tags: Iterable[str] = ()
    if remote in checkout.remotes():
        _check_settings(use, checkout, remote)
        repository, prefix = checkout.repository, f"refs/remotes/{remote}/"
        names = [f"refs/tags/{word}" for word in use.operands[2:] if is_known(word)]
        tags = [name.removeprefix("refs/tags/") for name in names and repository.refs.all(*names)]
        default = repository.refs.target(f"{prefix}HEAD").removeprefix(prefix)
        urls = repository.remotes.push_urls(remote)
        push = Push(remote, urls, (*push.defaults, default), _has_hook(use, checkout))
    for path in (checkout.shown(url) for url in push.urls if not address_of(url)):
        if locations.of(path) != "outside":
            raise NotCoveredError(f"pushes to {path}, whose hooks any command can write")
    for refspec in use.operands[2:] or ["HEAD"]:
        _check_target(_target(refspec, branch, tags, checkout), push.defaults)
    return push


def check_updates(use: Use, updates: Sequence[Update], defaults: Sequence[str]) -> None:
    """`updates` are what git itself says that the push would do."""
    for update in updates:
        _check_target(update.target, defaults)
        if update.is_deletion:
            raise NotCoveredError(f"deletes {update.target}")
        if update.is_forced and not use.values("--force-with-lease"):
            raise NotCoveredError(f"overwrites {update.target}")


def _check_target(ref: str, defaults: Sequence[str]) -> None:
    if not ref.startswith(_BRANCHES):
        raise NotCoveredError(f"pushes {ref}, which is no branch")
    name = ref.removeprefix(_BRANCHES)
    if name.lower() in (default.lower() for default in defaults):
        raise NotCoveredError(f"pushes to {name}, the default branch")


def _remote(use: Use, checkout: Checkout, branch: str) -> str:
    if use.operands[1:] and is_known(use.operands[1]):
        return use.operands[1]
    keys = (f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote")
    remotes = checkout.remotes()
    usual = remotes[0] if len(remotes) == 1 else "origin"
    return next(filter(None, map(checkout.value, keys)), usual)


def _target(refspec: str, branch: str, tags: Iterable[str], checkout: Checkout) -> str:
    source, _, name = refspec.partition(":")
    if not name:
        name = branch if source in ("HEAD", "@") else source
        if name in tags or name == "tag":
            return f"refs/tags/{name}"
        if checkout.value("push.default") in ("upstream", "tracking"):
            name = checkout.value(f"branch.{name}.merge") or name
    return name if name.startswith("refs/") else _BRANCHES + name.removeprefix("heads/")


def _check_settings(use: Use, checkout: Checkout, remote: str) -> None:
    """These make a push do more than its words say, and more than a dry run shows."""
    keys = ["push.pushoption", f"remote.{remote}.mirror"]
    if os.path.exists(f"{checkout.top}/.gitmodules"):
        recurses = checkout.value("push.recursesubmodules")
        keys.append("push.recursesubmodules" if recurses else "submodule.recurse")
    found = [key for key in keys if checkout.value(key).lower() not in _OFF]
    for key, value in checkout.settings:
        is_forced = key == f"remote.{remote}.push" and value.startswith("+")
        is_hook = key.startswith("hook.") and value == "pre-push" and not use.values("--no-verify")
        if is_forced or is_hook:
            found.append(key)
    if found:
        raise NotCoveredError(f"does more than its words say, as git's {found[0]} is set")


def _has_hook(use: Use, checkout: Checkout) -> bool:
    folder = os.path.expanduser(checkout.value("core.hookspath"))
    if folder:
        hook = os.path.join(checkout.top, folder, "pre-push")
    else:
        hook = os.path.join(common_folder(checkout.top), "hooks", "pre-push")
    switches = [name for name, _ in use.flags if name in ("--verify", "--no-verify")]
    if switches[-1:] == ["--no-verify"] or not (os.path.isfile(hook) and os.access(hook, os.X_OK)):
        return False
    with open(hook, "rb") as file:
        uploads = b"lfs pre-push" in file.read(100_000)
    if uploads or not checkout.is_ours:
        raise NotCoveredError("has a pre-push hook that cannot run in the sandbox")
    return True
