"""What the verb of a known remote client says that it does."""

from collections.abc import Sequence
from typing import cast

from casel.harness.catalogue.patterns import Arguments, Operand
from casel.harness.settings.router import Effect
from casel.harness.text import word_set


def table(**groups: str) -> dict[str, Effect]:
    return {word: cast(Effect, name) for name, words in groups.items() for word in words.split()}


# The first of these decides.
VERBS = table(
    fetch="get list ls describe show view inspect whoami cat lookup tail head read",
    change="create update set put add edit patch apply modify enable disable start stop restart "
    "reboot scale resize attach detach associate disassociate register grant promote rollback "
    "publish upload push send invoke execute exec submit trigger cancel approve reject merge "
    "close reopen rename move mv cp copy sync import install upgrade rotate replace resume pause "
    "suspend authorize assign unassign redeploy transfer post write insert untag login logout "
    "call activate deactivate deallocate failover poweroff shutdown rebuild reimage reconcile "
    "retry rerun abort undelete renew regenerate reload swap drain evict clone ack bind unbind "
    "buy refund invite archive pub produce emit signal notify halt provision poweron powercycle "
    "seal unseal demote cordon uncordon enroll accept decline charge capture pay void mute "
    "unmute unblock ban kick grow shrink expand extend compact defrag repair rebalance "
    "reindex unmount unshare converge subscribe unsubscribe mk mb mkdir touch seek unpause req "
    "replicate unlink generalize change allow deny",
    destroy="delete del destroy remove rm rmi rb drop purge terminate prune wipe erase truncate "
    "flush reset revoke uninstall unpublish yank deregister unset kill teardown nuke down clear "
    "undeploy deprovision forget expire abandon unregister trash",
)
# These also name groups, as in `gcloud run services list`, so they count only where no verb does.
_NOUNS = table(
    fetch="ps top status logs log info history search query scan diff plan preview check wait "
    "watch events stats metrics usage filter count find version versions validate verify exists "
    "ping health diagnose explain summary outputs stat",
    change="deploy run release restore rollout migrate up launch ssh tag lock unlock seed use load "
    "snapshot connect fork pull link alias commit",
)
_GROUPS = ("run", "deploy", "release", "rollout")  # as a first word, as in `gcloud run logs`
_LOCAL = word_set(
    "init new validate lint fmt format build dev serve test generate gen completion completions "
    "help version docs doctor compile package synth types template local emulators"
)


def of_client(arguments: Arguments) -> Effect | None:
    """The effect of a command of a known remote client, if it has a common verb."""
    operands = arguments.operands[:6]
    verbs = _verbs_in(operands)
    plain = [VERBS[verb] for verb in verbs if verb in VERBS]
    if not operands or (operands[0].folded.partition(":")[0] in _LOCAL and "destroy" not in plain):
        return "run"
    if plain:
        return plain[0]
    if any(_NOUNS.get(verb) == "change" for verb in verbs[verbs[0] in _GROUPS :]):
        return "change"  # what follows is a name, as in `workflows run status`
    # Further on, `events` or `logs` is more likely a name after a verb that is not known.
    last = verbs[max(len(verbs) - 2, 0) : 3]
    return next((_NOUNS[verb] for verb in reversed(last) if verb in _NOUNS), None)


def _verbs_in(operands: Sequence[Operand]) -> list[str]:
    verbs: list[str] = []
    after_command = False
    for operand in operands:
        # `pg:info` is a command, but in `mkdir remote:logs` it is a name.
        for part in operand.folded[:80].split(":", 0 if after_command else -1):
            words = part.replace("_", "-").split("-")
            if len(words) > 1 and len(verbs) > 1 and _NOUNS.get(verbs[-1]) == "change":
                return verbs  # a name, as in `jobs run list-users`
            verb = words[len(words) > 1 and words[0] in ("batch", "admin", "force", "bulk")]
            # What may be a flag's value can make a command graver, never milder.
            if not (operand.doubtful and after_command) or VERBS.get(verb, "fetch") != "fetch":
                verbs.append(verb)
        after_command = after_command or not operand.doubtful
    return verbs
