"""What an approval is bound to. If any of it has changed, the person saw something else."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase

from casel.harness.actions import Action
from casel.harness.journal.store import Store, digest_of
from casel.sandboxes.files import is_within
from casel.sandboxes.git.process import GitError
from casel.sandboxes.git.repository import Repository

# Variables that choose what a command acts on.
_TARGETS = (
    *("AWS_PROFILE", "AWS_*REGION", "KUBECONFIG", "DOCKER_HOST", "DOCKER_CONTEXT", "*DATABASE_URL"),
    *("PGHOST", "PGPORT", "PGDATABASE", "REDIS_URL", "TF_WORKSPACE", "GH_REPO", "GH_HOST"),
    *("RAILS_ENV", "NODE_ENV", "APP_ENV", "CLOUDSDK_CORE_PROJECT"),
)
_MAX_WORDS = 200


def head(root: str) -> dict[str, str]:
    """In the form in which released versions stored it with their requests."""
    return {"HEAD": Repository(root, hot_path=True).refs.describe_head()}


def subjects(store: Store, root: str, action: Action) -> dict[str, str]:
    """HEAD, and the refs and files that a command names."""
    words = list(dict.fromkeys(re.findall(r"[\w./@~-]+", action.command)))[:_MAX_WORDS]
    bound = head(root)
    with suppress(GitError):  # a workspace need not be a repository
        refs = Repository(root, hot_path=True).refs.all("refs/heads", "refs/tags")
        for full_name, ref in refs.items():
            name = full_name.split("/", 2)[2]
            if any(word.endswith(name) for word in words):
                bound[f"the ref {name}"] = ref.id
    for word in words:
        path = os.path.realpath(os.path.join(root, action.cwd, word))
        if is_within(path, root) and os.path.isfile(path) and (version := store.identify(path)):
            bound[os.path.relpath(path, root)] = version.digest
    return bound


def variables(action: Action, salt: str) -> dict[str, str]:
    """Digests of the variables that decide what the command does."""
    named = set(re.findall(r"\$\{?(\w+)", action.command)) - {"PWD", "OLDPWD", "PATH", "_"}
    return {
        name: digest_of(os.fsencode(salt + value))
        for name, value in os.environ.items()
        if name in named or any(fnmatchcase(name, pattern) for pattern in _TARGETS)
    }


def differing(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return sorted(name for name in then.keys() | now.keys() if then.get(name) != now.get(name))
