"""Which casel.toml a tree is held to."""

from contextlib import suppress
from typing import Literal, NamedTuple

from casel.harness.settings import Settings, load
from casel.harness.settings.run import Milestone
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository


class Rules(NamedTuple):
    settings: Settings
    origin: Literal["base", "candidate", "fixed"]


def settings_in(root: str, revision: str) -> Settings | None:
    """None where the file is missing or wrong."""
    if content := Repository(root).objects.file_at(revision, load.FILE):
        with suppress(UsageError):
            return load.parse(content)
    return None


def rules_for(root: str, tree: str, base: str, fixed: Settings | None = None) -> Rules:
    if fixed is not None:
        rules = Rules(fixed, "fixed")
    elif (settings := settings_in(root, base)) and settings.check:
        rules = Rules(settings, "base")
    else:
        content = Repository(root).objects.file_at(tree, load.FILE)
        rules = Rules(load.parse(content or b""), "candidate")
    if not rules.settings.check:
        raise UsageError(
            "there is no check to judge by: run `casel init`, or add a [[check]] to a casel.toml "
            "that git does not ignore"
        )
    return rules


def milestone_named(root: str, tree: str, base: str, name: str) -> Milestone:
    """The base's version wins, so that a tree cannot lower its own bar."""
    sources = filter(None, (settings_in(root, tree), settings_in(root, base)))
    known = {milestone.id: milestone for settings in sources for milestone in settings.milestone}
    if name not in known:
        raise UsageError(
            f"casel.toml has no milestone {name!r}; it has {', '.join(known) or 'none'}"
        )
    return known[name]
