"""Notice when a turn breaks what was green, and roll back if it is not mended."""

from collections.abc import Sequence

from casel.agents import prompt, roles, schedule, tools
from casel.agents.roles import FOUNDER, Role
from casel.agents.run import Run
from casel.gates import trees
from casel.gates.gate import Gate, regressions
from casel.gates.report import listing
from casel.gates.verdict import Verdict
from casel.harness.actions import Action

_LISTED = 100


def after_turn(run: Run, actions: Sequence[str]) -> None:
    """Take stock of what the turn's actions changed, and run the `turn` checks on it."""
    state = run.state
    outcomes = [outcome for name in actions if (outcome := run.ws.outcome(name))]
    kept = {
        c.path for outcome in outcomes if outcome.status == "committed" for c in outcome.changes
    }
    if not kept:
        return
    before = state.tree
    take_stock(run)
    # Without ignored files, and without what the user changed meanwhile in the same checkout.
    changed = kept.intersection(trees.changed_paths(run.home.root, before, state.tree))
    enough = max(role.joins.files or 0 if role.joins else 0 for role in run.roles.values())
    state.written = sorted(changed.union(state.written))[:enough]
    state.touched = sorted(changed.union(state.touched))
    if state.tree != before:
        check(run)
        state.broken_turns += bool(state.broken)


def take_stock(run: Run) -> None:
    state = run.state
    state.tree = trees.working_tree(run.ws.root)
    state.work.changed = list(trees.changed_paths(run.home.root, state.tip, state.tree))[:_LISTED]


def check(run: Run) -> None:
    """A test that never passed breaks nothing, so work that starts red can still be green."""
    state = run.state
    if any("turn" in check.when for check in run.settings.check):
        run.doing("gate: the turn's checks")
        now = _judge(run, state.tree, state.id)
        if now.verdict == "fail" and (lost := regressions(_judge(run, state.green, ""), now)):
            state.broken = f"This passed before, and fails now: {listing(lost)}\n{now.report()}"
            return
    mark_green(run)


def mark_green(run: Run) -> None:
    state = run.state
    state.green, state.broken, state.broken_turns, state.touched = state.tree, "", 0, []


def _judge(run: Run, tree: str, on_timeline_of: str) -> Verdict:
    gate = Gate(run.ws)
    return gate.judge(tree, run.state.tip, when="turn", rules=run.settings, run=on_timeline_of)


def is_due(run: Run) -> bool:
    return run.state.broken_turns > run.settings.run.mend_turns


def roll_back(run: Run) -> None:
    """Only the paths that the run itself changed go back, so the user's own edits stay."""
    state = run.state
    differing = trees.changed_paths(run.home.root, state.green, state.tree)
    paths = [path for path in state.touched if path in differing]
    # Several roles may have written them, so the founder's permit is widened to just these.
    role = Role(FOUNDER, writes=("*",))
    permit = roles.permit_for(role, [], run.ws.root, state.branch)
    action = Action("import", content="roll back to the last green tree", id=run.id_for("rollback"))
    outcome = tools.bring(run, role, permit, action, state.green, paths)
    why = state.broken.partition("\n")[0]
    if outcome.status == "committed":
        words = f"casel rolled back {listing(paths)}, which stayed broken. Try another way."
    else:
        words = f"casel could not roll back {listing(paths)}: {outcome.reason}"
    run.log("rollback", listing(paths), "", outcome.status, why, {"report": state.broken})
    schedule.send_back(state, run.roles, f"{words}\n{state.broken}")
    prompt.remember(state, run.settings.run, f"## {words}")
    take_stock(run)
    mark_green(run)
