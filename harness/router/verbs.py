"""General shapes: what a remote client's verb, or the name of a task, says that it does."""

import os
from collections.abc import Mapping, Sequence

from casel.harness.router.patterns import Arguments, Operand, word_set
from casel.harness.settings.router import Effect


def _table(groups: Mapping[Effect, str]) -> dict[str, Effect]:
    return {word: effect for effect, words in groups.items() for word in words.split()}


# The first of these decides.
_VERBS = _table({
    "fetch": "get list ls describe show view inspect whoami cat lookup tail head read",
    "change": "create update set put add edit patch apply modify enable disable start stop restart "
    "reboot scale resize attach detach associate disassociate register grant promote rollback "
    "publish upload push send invoke execute exec submit trigger cancel approve reject merge "
    "close reopen rename move mv cp copy sync import install upgrade rotate replace resume pause "
    "suspend authorize assign unassign redeploy transfer post write insert untag login logout",
    "destroy": "delete del destroy remove rm rmi rb drop purge terminate prune wipe erase truncate "
    "flush reset revoke uninstall unpublish yank deregister unset kill teardown nuke down clear "
    "undeploy deprovision forget expire",
})
# These are also the names of groups, as in `gcloud run services list`; the last one decides.
_NOUNS = _table({
    "fetch": "ps top status logs log info history search query scan diff plan preview check wait watch "
    "events stats metrics usage filter count find version versions validate verify exists ping",
    "change": "deploy run release restore rollout migrate up launch ssh tag lock unlock seed use",
})
_LOCAL = word_set(
    "init new validate lint fmt format build dev serve test generate gen completion completions "
    "help version docs doctor compile package synth types template local emulators"
)

_TASKS = _table({
    "change": "deploy redeploy publish release ship upload provision rollback promote migrate",
    "destroy": "destroy undeploy unpublish nuke",
})
_STORES = word_set(
    "db database databases prisma ecto migration migrations schema docker image images git "
    "terraform tf infra k8s helm prod production staging"
)
_STORE_TASKS = _table({
    "change": "push seed apply up setup restore load sync",
    "destroy": "drop reset wipe purge truncate flush fresh delete prune teardown",
})
_HARMLESS = word_set(
    "test tests spec check lint build assemble bundle compile dry dryrun local status plan diff "
    "validate verify notes help list show generate gen create new make repro reproduce debug "
    "package format info"
)
_REMOTE_FLAGS = word_set(
    "--host --server --endpoint --endpoint-url --url --api-url --region --profile --cluster "
    "--context --namespace --token --api-key --account --org --tenant --remote --prod "
    "--production"
)


def of_client(arguments: Arguments) -> Effect | None:
    """The effect of a command of a known remote client, if it has a common verb."""
    operands = arguments.operands[:6]
    verbs = _verbs_in(operands)
    plain = [_VERBS[verb] for verb in verbs if verb in _VERBS]
    if not operands or (operands[0].folded.partition(":")[0] in _LOCAL and "destroy" not in plain):
        return "run"
    if plain:
        return plain[0]
    return next((_NOUNS[verb] for verb in reversed(verbs[-2:]) if verb in _NOUNS), None)


def _verbs_in(operands: Sequence[Operand]) -> list[str]:
    verbs = []
    after_command = False
    for operand in operands:
        for part in operand.folded[:80].split(":"):
            words = part.replace("_", "-").split("-")
            verb = words[len(words) > 1 and words[0] in ("batch", "admin", "force", "bulk")]
            # What may be a flag's value can make a command graver, never milder.
            if not (operand.doubtful and after_command) or _VERBS.get(verb, "fetch") != "fetch":
                verbs.append(verb)
        after_command = after_command or not operand.doubtful
    return verbs


def of_stranger(program: str, arguments: Arguments, cwd: str) -> Effect | None:
    """The effect of a program that is not in the catalogue, if its words show a remote change."""
    stem = program.rpartition(".")[0] or program
    words = [operand.folded for operand in arguments.operands[:4]]
    first = words[0] if words else ""
    if "test" in stem or first in _HARMLESS or not _HARMLESS.isdisjoint(_words_of(stem)):
        return None
    if named := of_task(stem):
        return named
    if first in _TASKS and first != "release" and not os.path.lexists(os.path.join(cwd, first)):
        return _TASKS[first]
    if first in ("run", "start", "serve"):
        return None
    if stem.endswith(("ctl", "cloud")) or arguments.has(*_REMOTE_FLAGS):
        effect = next((_VERBS[word] for word in words if word in _VERBS), None)
        return None if effect == "fetch" else effect
    return None


def of_task(name: str) -> Effect | None:
    """The effect that the name of a script or a build target announces."""
    if "=" in name or "/" in name:
        return None
    words = _words_of(name)
    if "and" in words:
        words = words[words.index("and") :]
    if not _HARMLESS.isdisjoint(words):
        return None
    known = _TASKS if _STORES.isdisjoint(words) else _TASKS | _STORE_TASKS
    return max((known[word] for word in words if word in known), default=None)


def _words_of(name: str) -> list[str]:
    """`db:reset`, `deploy-prod` and `publishToMavenLocal`, taken apart."""
    letters = []
    for before, letter in zip(" " + name, name[:80], strict=False):
        if letter.isupper() and before.islower():
            letters.append(" ")
        letters.append(letter if letter.isalnum() else " ")
    return "".join(letters).lower().split()
