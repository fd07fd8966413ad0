"""What the name of a task, or the words of a program that is not in the catalogue, announce.

These guesses only ever add a question. What they miss runs in a trial with no network.
"""

import os
from collections.abc import Sequence
from itertools import islice, takewhile

from casel.harness.catalogue import verbs
from casel.harness.catalogue.addresses import is_remote
from casel.harness.catalogue.patterns import Arguments
from casel.harness.settings.router import Effect
from casel.harness.shell.scope import Scope
from casel.harness.text import word_set

_TASKS = verbs.table(
    change="deploy redeploy publish release ship shipit upload provision rollback promote migrate",
    destroy="destroy undeploy unpublish deprovision nuke",
)
_STORES = word_set(
    "db database databases tables prisma ecto migration migrations schema docker image images git "
    "terraform tf infra k8s helm cdk pulumi s3 bucket cluster dns prod production staging"
)
_STORE_TASKS = verbs.table(
    change="push seed apply up upgrade setup restore load sync import restart backfill",
    destroy="drop reset wipe purge truncate flush fresh delete prune teardown down revert undo",
)
_MIGRATION_WORDS = word_set(
    "db database databases tables prisma ecto migrate migration migrations schema seed"
)
_HARMLESS = word_set(
    "test tests spec check lint build dry dryrun local status plan diff validate verify notes help "
    "list show generate gen create new make repro reproduce debug format info preview"
)
_BUILDS = word_set("assemble bundle compile package")  # `bundleRelease`, but `publishBundle`
_STARTS = ("run", "start", "serve", "dev")
_PLAIN_VERBS = verbs.table(
    change="push", destroy="delete purge wipe drop terminate teardown revoke yank"
)
# As the first word of an installed program, these speak to a server more often than not.
_LEADING = word_set("converge submit send transfer up")
_RESOURCES = _STORES | word_set(
    "instance instances server servers vm vms machine machines clusters node nodes buckets volume "
    "volumes snapshot snapshots backup backups deployment deployments environment environments "
    "service services app apps site sites function functions secret secrets domain domains zone "
    "zones queue queues topic topics stack stacks namespace tenant webhook webhooks certificate"
)
REMOTE_FLAGS = word_set(
    "--host --server --endpoint --endpoint-url --url --api-url --region --profile --cluster "
    "--context --namespace --token --api-key --account --org --tenant --remote --prod "
    "--production"
)
_SENDING = ("--push", "--publish", "--upload", "--deploy", "--broadcast", "--auto-submit")
_HARMLESS_FLAGS = ("--help", "-h", "--dry-run", "--dryrun", "--check", "--version", "--local")


def effect_of(path: str, arguments: Arguments, scope: Scope) -> Effect | None:
    """The effect of a program that is not in the catalogue, if its words show a remote change."""
    name = os.path.basename(path).partition("@")[0]
    stem = name.rpartition(".")[0] or name
    commands = _commands(arguments, scope.cwd)
    first = commands[0] if commands else ""
    if arguments.has(*_HARMLESS_FLAGS) or "test" in stem or _is_harmless(words_of(stem)):
        return None
    if first != "create" and first in _HARMLESS:
        if arguments.has(*_SENDING):
            return "change"
        return None
    if named := of_task(stem):
        return named
    if first in _STARTS or stem in _STARTS:
        return None
    is_own = _is_own(path, scope.cwd)
    if named := of_task(" ".join(commands[: 2 if is_own else 4])):
        return named
    words = [word for command in commands for word in words_of(command)]
    verb = next((word for word in words if word in verbs.VERBS), "")
    if stem.endswith(("ctl", "cloud", "admin")) or _names_a_server(arguments, scope):
        if not verb:
            return of_task(f"db {stem}")  # there, `seed` or `wipe_users` is a task on a store
    elif is_own:
        return None  # a project's own `todo delete 3` is the agent trying its work
    elif first in _LEADING or arguments.has(*_SENDING):
        return "change"
    elif _RESOURCES.isdisjoint(words):
        return _PLAIN_VERBS.get(verb)
    effect = verbs.VERBS.get(verb)
    if effect == "fetch":
        return None
    return effect


def of_task(name: str) -> Effect | None:
    """The effect that the name of a script or a build target announces."""
    if "=" in name or "/" in name:
        return None
    words = words_of(name.rpartition(":")[2] if name.startswith(":") else name)  # `:module:task`
    if "and" in words:
        words = words[words.index("and") :]
    if _is_harmless(words):
        return None
    known = _TASKS if _STORES.isdisjoint(words) else _TASKS | _STORE_TASKS
    found = [known[word] for word in words if word in known]
    if (words[-1:] == ["push"] and "pre" not in words) or words == ["migration", "run"]:
        found.append("change")
    return max(found, default=None)


def is_migration(names: Sequence[str]) -> bool:
    """Whether the only change that these names announce is to the project's database."""
    words = {word for name in names for word in words_of(name)}
    others = words - _MIGRATION_WORDS
    return others != words and others.isdisjoint(_STORES) and others.isdisjoint(_TASKS)


def _is_harmless(words: list[str]) -> bool:
    return not (_HARMLESS.isdisjoint(words) and _BUILDS.isdisjoint(words[:1]))


def _commands(arguments: Arguments, cwd: str) -> list[str]:
    """The leading operands that look like subcommands, and name no file."""

    def is_command(word: str) -> bool:
        is_plain = all(letter.isalnum() or letter in "-_:" for letter in word[:80])
        return is_plain and not os.path.lexists(os.path.join(cwd, word[:80]))

    leading = (
        operand.word
        for operand in arguments.operands[:6]
        if not operand.doubtful or operand.folded in verbs.VERBS or operand.folded in _TASKS
    )
    return list(takewhile(is_command, leading))[:4]


def _is_own(path: str, cwd: str) -> bool:
    """Whether it is a script, a package or a build product of the project."""
    if path.startswith(("@", "/usr/")) or "/.bin/" in path or "vendor/" in path:
        return False
    candidates = (os.path.join(cwd, folder, path) for folder in ("", "src", "cmd", "bin"))
    return "/" in path or "." in path.partition("@")[0] or any(map(os.path.lexists, candidates))


def _names_a_server(arguments: Arguments, scope: Scope) -> bool:
    values = [operand.folded for operand in arguments.operands]
    values += islice(reversed(scope.variables.values()), 8)  # as in `DATABASE_URL=... seed`
    values += (value for given in arguments.flags.values() for value in given)
    named = (value in ("prod", "production", "staging") or is_remote(value) for value in values)
    return arguments.has(*REMOTE_FLAGS) or any(named)


def words_of(name: str) -> list[str]:
    """`db:reset`, `deploy-prod` and `publishToMavenLocal`, taken apart."""
    letters = []
    for before, letter in zip(" " + name, name[:80], strict=False):
        if letter.isupper() and before.islower():
            letters.append(" ")
        letters.append(letter if letter.isalnum() else " ")
    return "".join(letters).lower().split()
