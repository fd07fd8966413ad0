"""Notice when a turn breaks what was green, and roll back if the agent gets no closer."""

from collections.abc import Iterable, Sequence, Set

from casel.agents.runs import breakage, checkout, imports, jobs, prompt
from casel.agents.runs.run import Run
from casel.agents.team import roles, schedule
from casel.agents.team.roles import FOUNDER, Role
from casel.gates.gate import Gate
from casel.gates.regressions import regressions
from casel.gates.verdicts.plain_text import listing
from casel.gates.verdicts.verdict import Verdict
from casel.gates.verification.blame import after_gate
from casel.harness.actions import Action, Outcome
from casel.harness.effects import authorship
from casel.sandboxes.errors import FailedError

_LISTED = 100


def after_turn(run: Run, actions: Sequence[str]) -> None:
    """Record what the turn's actions changed, and run the `turn` checks on it."""
    state = run.state
    outcomes = filter(None, map(run.ws.outcome, actions))
    applied = [outcome for outcome in outcomes if outcome.status == "committed" and outcome.changes]
    paths = {change.path for outcome in applied for change in outcome.changes}
    if not paths or not (changed := paths.intersection(snapshot(run, paths))):
        return
    # Release notes are no reason for a tester to join. A script says itself who takes part.
    if state.source.script or not (state.turn and run.roles[state.turn.role].closes == "last"):
        enough = max((role.joins and role.joins.files) or 0 for role in run.roles.values())
        state.written = sorted(changed.union(state.written))[:enough]
    state.touched = sorted(changed.union(state.touched))
    was_broken, before = state.broken_turns > 0, state.breakage
    check(run)
    if not state.breakage:
        return
    if was_broken:
        state.breakage, state.broken_turns = breakage.after(
            before or state.breakage, state.breakage, changed, state.broken_turns
        )
    else:
        state.broken_turns = 1
        for outcome in applied:
            run.project.journal.mark_failed(outcome.id)  # for calibration: it turned the gate red


def snapshot(run: Run, own: Set[str] = frozenset()) -> Set[str]:
    """Store the files as `state.tree`, and return the paths that changed since the last time.

    Those that are not the run's `own`, or its jobs', were edited by a person. They become part of
    the green tree, so that no rollback takes them back.
    """
    state = run.state
    # In place, a job's edits cannot be told from a person's.
    authors = [] if state.in_place else [run.roles[name] for name in state.job_roles]
    still_running = sorted(set(jobs.running(run).values()))
    tree = _without_forbidden(run, authors, own)
    state.job_roles = still_running
    before, state.tree = state.tree, tree
    changed = set() if tree == before else set(run.changed_paths(before, tree))
    if authors:
        state.touched = sorted(changed.union(state.touched))
    elif foreign := changed - own:
        state.green = checkout.with_paths(run.repo, state.green, state.tree, foreign)
        state.touched = [path for path in state.touched if path not in foreign]
        state.edited_by_others = sorted(foreign.union(state.edited_by_others))
    _claim(run, changed if run.has_claimed else run.changed_paths(state.tip, tree))
    if not changed:
        return changed
    state.built_on = run.checkout.head()
    state.work.changed = run.changed_paths(state.tip, state.tree)[:_LISTED]
    return changed


def _claim(run: Run, paths: Iterable[str]) -> None:
    """Let the run replace its own work, which a new clone's journal would take for a person's."""
    run.has_claimed = True
    if run.state.in_place:
        return
    root, journal = run.ws.root, run.ws.journal
    own = set(paths).difference(run.state.edited_by_others)
    versions = {path: journal.store.identify(f"{root}/{path}") for path in own}
    digests = {path: found.digest for path, found in versions.items() if found and found.digest}
    authorship.note_own_versions(journal, root, digests)


def _without_forbidden(run: Run, authors: Sequence[Role], own: Set[str]) -> str:
    """The tree of the files, once what the jobs of these roles may not write is put back."""
    before, tree = run.state.tree, run.checkout.files()
    if not authors or tree == before:
        return tree
    differences = run.repo.objects.differences(before, tree)
    by_jobs = {change.path: change.new for change in differences if change.path not in own}
    versions = {path: new.id for path, new in by_jobs.items() if new}
    authorship.note_own_versions(run.ws.journal, run.ws.root, versions)
    permits = [run.permit(role) for role in authors]
    paths = [path for path in by_jobs if any(permit(Action(), [path]) for permit in permits)]
    if not paths:
        return tree
    if jobs.running(run):
        jobs.stop_all(run)
        return _without_forbidden(run, authors, own)  # they may have written more meanwhile
    action = Action("import", content="put back what a job may not write", id=run.id_for(tree))
    if (outcome := restore(run, action, before, paths)).status != "committed":
        raise FailedError(f"a job may not write {listing(paths)}; put that back ({outcome.reason})")
    message = f"casel ended the jobs and put back {listing(paths)}, which their role may not write."
    prompt.remember(run.state, run.settings.run, f"## {message}")
    return run.checkout.files()


def restore(run: Run, action: Action, tree: str, paths: Sequence[str]) -> Outcome:
    """Several roles may have written the paths, so the founder's permit is widened."""
    role = Role(FOUNDER, writes=("*",))
    permit = roles.permit_for(role, [], run.ws.root, run.state.branch)
    return imports.import_paths(run, role, permit, action, tree, paths)


def check(run: Run) -> None:
    """A test that never passed breaks nothing, so work that starts red can still be green."""
    state, report = run.state, ""
    if run.settings.turn_checks:
        run.doing("gate: the turn's checks")
        now = _judge(run, state.tree, state.id)
        culprits = after_gate(run.ws, now, run.settings)
        report = now.report() if now.verdict == "fail" else ""
        if report and (lost := regressions(old := _of_green(run, now), now)):
            state.breakage = breakage.measure(old, now)
            state.broken = f"This passed before, and fails now: {listing(lost)}\n{now.report()}"
            state.broken += "".join(f"\n{culprit.blame}" for culprit in culprits)
            return
        run.green_verdict = now
    mark_green(run)
    state.check_report = report


def _of_green(run: Run, now: Verdict) -> Verdict:
    """The gate stores no failure, so work that starts red would run its tests twice a turn.

    A new break is still confirmed: what git ignores, such as packages, may have changed.
    """
    state, known = run.state, run.green_verdict
    if known and known.tree == state.green and (state.broken or not regressions(known, now)):
        return known
    run.green_verdict = _judge(run, state.green, "")
    return run.green_verdict


def mark_green(run: Run) -> None:
    state = run.state
    state.green, state.broken, state.broken_turns, state.touched = state.tree, "", 0, []
    state.check_report, state.breakage = "", None


def _judge(run: Run, tree: str, on_timeline_of: str) -> Verdict:
    gate = Gate(run.ws)
    return gate.judge(tree, run.state.tip, when="turn", rules=run.settings, run=on_timeline_of)


def is_due(run: Run) -> bool:
    return run.state.broken_turns > run.settings.run.mend_turns


def roll_back(run: Run) -> None:
    """Only the paths that the run itself changed go back, so the user's own edits stay."""
    state, name = run.state, run.id_for("rollback")
    jobs.stop_all(run)
    if not run.ws.outcome(name) and snapshot(run):
        check(run)
        return
    differing = set(run.changed_paths(state.green, state.tree))
    paths = [path for path in state.touched if path in differing]
    action = Action("import", content="roll back to the last green tree", id=name)
    outcome = restore(run, action, state.green, paths)
    why = state.broken.partition("\n")[0]
    if outcome.status == "committed":
        message = (
            f"casel rolled back {listing(paths)}, which came no closer to passing. Try another way."
        )
    else:
        message = f"casel could not roll back {listing(paths)}: {outcome.reason}"
    run.log("rollback", listing(paths), "", outcome.status, why, {"report": state.broken})
    schedule.send_back(state, run.roles, f"{message}\n{state.broken}")
    prompt.remember(state, run.settings.run, f"## {message}")
    state.remaining[0].accounts.clear()  # they may describe what is gone
    snapshot(run, set(paths))
    mark_green(run)
