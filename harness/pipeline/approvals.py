"""Actions that wait for a person, and what happens when that person decides."""

from collections.abc import Callable, Iterator, Sequence

from casel.harness import home
from casel.harness.actions import Outcome, RememberedRule, Request, Route
from casel.harness.effects import authorship
from casel.harness.effects.measure import Effects
from casel.harness.journal.apply import applying, exclusive, set_times
from casel.harness.journal.conflicts import ConflictError, InUseError, holds
from casel.harness.journal.paths import is_git_object, is_incidental, is_temporary
from casel.harness.journal.store import Edit
from casel.harness.journal.timeline import PRECIOUS, Entry, Journal, State
from casel.harness.messages import how_to_remember
from casel.harness.pipeline import Attempt, Options, binding, judge, on_host, temporary
from casel.harness.pipeline.conclude import enact, ended, with_attempt, write
from casel.harness.pipeline.stdin import save_input
from casel.harness.settings import Settings
from casel.sandboxes.errors import FailedError, UsageError

STEPS = "steps"  # the fact that tells what follows a waiting step
_NOBODY_TO_ASK = (
    "it needs a person, who cannot be asked from inside a sandbox or an outside agent's run; "
    "if this was `casel exec`, run the command without it"
)


def ask_question(journal: Journal, entry: Entry) -> Outcome:
    action, reason = entry.action, entry.outcome.reason
    question = Request(action.id, "question", action.content or action.command, reason)
    return write(journal, ended(entry, "pending", reason)._replace(state="held"), question)


def enact_or_hold(
    journal: Journal,
    entry: Entry,
    attempt: Attempt,
    effects: Effects,
    decision: judge.Decision,
    settings: Settings,
) -> Outcome:
    request = None
    if decision.status == "pending" and not settings.router.approvals:
        decision = judge.Decision("refused", f"{decision.reason}, and approvals are off")
    elif decision.status == "pending":
        data = {"risks": [(risk.path, risk.what) for risk in decision.risks]}
        request = Request(entry.action.id, "action", entry.action.summary, decision.reason, data)
    return enact(journal, with_attempt(entry, attempt), attempt, effects, decision, request)


def hold_command(journal: Journal, entry: Entry, options: Options, route: Route) -> Outcome:
    """Nothing has run. Once approved, the command runs on the host."""
    action, reason, assessment = entry.action, entry.outcome.reason, route.assessment
    data = {
        "on_host": True,
        "bound": binding.subjects(journal.store, entry.root, action),
        "variables": binding.variables(action, action.id),
        "timeout": options.timeout,
        "dry_run": assessment.dry_run,
        "background": options.background,
        "starts_job": assessment.starts_job,
        "takes_pids": assessment.takes_pids,
        "allow": [[rule.kind, rule.destination] for rule in route.allow],
        "obstacle": route.obstacle,
    }
    held = ended(entry, "pending", reason)._replace(state="held")
    return write(journal, held, Request(action.id, "action", action.command, reason, data))


def rebind_trial(journal: Journal, request: Request, root: str) -> None:
    """casel itself has moved HEAD. The diff is the same, and its files are still checked."""
    with journal.database.transaction():
        query = "DELETE FROM requests WHERE id = ? AND state = 'waiting'"
        journal.database.change(query, request.id)
        journal.ask(request._replace(data={**request.data, "bound": binding.head(root)}))


def rules_for(request: Request) -> list[RememberedRule]:
    """Those under which the command would not have waited, as they were when it was held."""
    return [RememberedRule(kind, to) for kind, to in request.data.get("allow", ())]


def consult(
    journal: Journal, held: Outcome, options: Options, approve: Callable[[str, Options], Outcome]
) -> Outcome:
    """Put a held action to `confirm`, if there is one."""
    decision = options.confirm(held) if options.confirm else None
    if decision is None:
        unread = options.stdin if held.exit_code is None else None
        if unread and (digest := save_input(journal, unread)):
            journal.learn("kept", {("input", held.id): digest})
        return held
    if not decision:
        return deny(journal, held.id)
    return approve(held.id, options)


def leave_waiting(journal: Journal, root: str, held: Outcome) -> Outcome:
    """Nobody has decided yet. Tell the person, or refuse it where no person could ever see it."""
    if not home.can_ask():
        return deny(journal, held.id, _NOBODY_TO_ASK)
    from casel.harness.notify.start import announce, failure

    held = held.with_notes(*how_to_remember(journal.request(held.id)))
    has_failed = failure()
    announce(journal, root, held.id)
    if has_failed:
        note = "the user's notify command failed last time; `casel pending` says why"
        return held.with_notes(note)
    return held


def approve(journal: Journal, id: str, options: Options) -> Outcome:
    request, entry = _waiting(journal, id)
    if request.kind == "question":
        raise UsageError(f"{id} is a question: reply with `casel answer {id} TEXT`")
    if request.data.get("on_host"):
        return _approve_command(journal, request, entry, options)
    with exclusive(journal):
        try:
            return _apply_trial(journal, request, entry)
        except InUseError as error:
            raise FailedError(f"{error}. {id} is still waiting") from None
        except ConflictError as error:
            return _too_late(journal, entry, error)


def deny(journal: Journal, id: str, why: str = "a person denied it") -> Outcome:
    _, entry = _waiting(journal, id)
    temporary.drop_held(journal, id)
    with journal.database.transaction():
        journal.settle(id, "denied")
        journal.mark_failed(id)
        journal.forget("kept", "input", id)
        journal.forget(STEPS, id)
        reason = f"{why} ({entry.outcome.reason})"
        return write(journal, ended(entry, "refused", reason)._replace(state=_final_state(entry)))


def answer(journal: Journal, id: str, text: str) -> Outcome:
    request, entry = _waiting(journal, id)
    if request.kind != "question":
        raise UsageError(f"{id} is no question: use `casel approve {id}` or `casel deny {id}`")
    entry = ended(entry, "discarded", "a person answered; nothing ran")
    with journal.database.transaction():
        journal.settle(id, "answered", text)
        outcome = entry.outcome._replace(stdout=text)
        return write(journal, entry._replace(outcome=outcome, state="dropped"))


def _final_state(entry: Entry) -> State:
    """What was taken out of the workspace itself may hold a person's edits too."""
    return "reversed" if entry.outcome.ran_in_place else "dropped"


def waiting(journal: Journal, id: str) -> Request:
    request = journal.request(id)
    if not request:
        raise UsageError(f"nothing with the id {id!r} waits; see `casel pending`")
    if request.state != "waiting":
        raise FailedError(f"{id} was {request.state} already")
    return request


def _waiting(journal: Journal, id: str) -> tuple[Request, Entry]:
    request, entry = waiting(journal, id), journal.entry(id)
    if not entry:
        raise UsageError(f"{id} is a {request.kind}: use `casel approve {id}` or `casel deny {id}`")
    return request, entry


def _too_late(journal: Journal, entry: Entry, error: ConflictError) -> Outcome:
    temporary.drop_held(journal, entry.action.id)
    with journal.database.transaction():
        journal.settle(entry.action.id, "approved")
        reason = f"{error}, and the approval does not cover that; nothing was done"
        return write(journal, ended(entry, "conflict", reason)._replace(state=_final_state(entry)))


def _apply_trial(journal: Journal, request: Request, entry: Entry) -> Outcome:
    root = entry.root
    edits = [edit for edit in entry.edits if _still_applies(journal, root, edit)]
    of_workspace = [edit for edit in edits if not is_temporary(edit.path)]
    effects = Effects(journal, root, of_workspace, command=entry.action.command)
    shown = {tuple(risk) for risk in request.data["risks"]}
    if moved := binding.differing(request.data["bound"], binding.head(root)):
        raise ConflictError(moved)
    for risk in effects.risks:
        if not risk.path and risk[:2] not in shown:  # the check itself failed, as on a full disk
            raise FailedError(f"it {risk.what}. {request.id} is still waiting")
    if any(not path for path, _ in shown):  # the person knew that any work might be lost
        shown |= {risk[:2] for risk in effects.findings.risks}
    # A copy that made some loss harmless may be gone by now.
    if new := [risk.path for risk in effects.risks if risk[:2] not in shown]:
        raise ConflictError(new)
    done = ended(entry, "committed", f"approved ({entry.outcome.reason})")

    def apply_edits(edits: Sequence[Edit]) -> None:
        with applying(journal, root, edits, "late"):
            journal.settle(request.id, "approved")
            authorship.note_approved(effects, {path for path, _ in shown})
            set_times(journal.store, root, entry.times, "late")
            write(journal, done._replace(state="applied", edits=edits, weight=PRECIOUS))

    notes = temporary.apply(journal, edits, temporary.held(journal, request.id), apply_edits)
    temporary.drop_held(journal, request.id)
    return done.outcome.with_notes(*notes)


def _still_applies(journal: Journal, root: str, edit: Edit) -> bool:
    """Caches and git's objects may have moved on, and nobody minds."""
    if edit.new and (is_incidental(edit.path) or is_git_object(edit.path)):
        return holds(journal.store, root, edit.path, edit.old)
    return True


def _approve_command(journal: Journal, request: Request, entry: Entry, options: Options) -> Outcome:
    action = entry.action
    if request.data.get("takes_pids") and on_host.has_other_pids(journal, entry.root):
        raise FailedError(f"{on_host.OTHER_PIDS}. {action.id} is still waiting")
    if names := binding.differing(request.data["variables"], binding.variables(action, action.id)):
        raise FailedError(
            f"{', '.join(names)} had another value where {action.id} was proposed: "
            "approve it from a shell with the same value. It is still waiting"
        )
    now = binding.subjects(journal.store, entry.root, action)
    if moved := binding.differing(request.data["bound"], now):
        return _too_late(journal, entry, ConflictError(moved))
    options = options._replace(
        stdin=options.stdin or _saved_input(journal, action.id),
        timeout=request.data["timeout"],
        background=request.data.get("background", False) or options.follower is not None,
    )
    approved = ended(entry, "committed", f"approved ({entry.outcome.reason})")
    outcome = on_host.run(
        journal, approved, options, request.data.get("starts_job", False), request.id
    )
    journal.forget("kept", "input", action.id)
    return outcome


def _saved_input(journal: Journal, id: str) -> Callable[[], Iterator[bytes]] | None:
    digest = journal.fact("kept", "input", id)
    return (lambda: journal.store.chunks(digest)) if digest else None
