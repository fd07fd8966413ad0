"""Go on while a question or a held action waits for a person, and take in what they decide.

The agent first does what it can of its milestone. If it can do no more, that milestone is set
aside with its files, and the next one begins. The run stops only when all that is left waits.
"""

import re

from casel.agents.runs import jobs, prompt, rollback, tools
from casel.agents.runs.run import Run
from casel.agents.state import Aside, Held, Progress, RunState, Work
from casel.agents.team import schedule
from casel.agents.team.roles import FOUNDER
from casel.gates.verdicts.plain_text import listing
from casel.harness.actions import Action, Request
from casel.harness.journal.timeline import Entry
from casel.harness.pipeline import approvals, binding
from casel.harness.settings.run import Milestone
from casel.harness.text import one_line
from casel.sandboxes.errors import FailedError, UsageError

_RESULT_CHARACTERS = 8000
_MARKER = re.compile(rb"^[<>]{7,} [0-9a-f]{40}", re.M)  # git labels each side with its commit


def block(run: Run) -> bool:
    """The founder can do no more. Whether that may be for want of a person's decision."""
    state = run.state
    state.remaining[0].waits = bool(state.held) or any(map(_has_to_ask_again, _in_order(state)))
    return state.remaining[0].waits


def apply_decision(run: Run) -> bool:
    """Tell the agent of one thing that has been decided since it last acted, if there is one."""
    state = run.state
    if state.unheard and state.remaining:
        tell(run, state.remaining[0], state.unheard.pop(0))
        return True
    for held in state.held:
        request, entry = _stored(run, held)
        outcome = run.ws.outcome(held.id) or entry.outcome
        if outcome.status == "pending":
            held.id = outcome.id  # a command that runs in steps may be held again
            continue
        if outcome.status == "running" and not outcome.job:
            continue
        result = tools.result_of(entry.action, outcome, _RESULT_CHARACTERS).text
        news = f"A person has {request.state} what waited:\n{result}"
        prompt.note_answer(state, entry.action, outcome)
        state.held.remove(held)
        progress = _progress_of(state, held)
        if progress.status == "open":
            tell(run, progress, news)
        elif request.state == "answered" or (outcome.status == "committed" and outcome.changes):
            follow_up(state, progress.milestone, news)
        release(state)
        return True
    return False


def tell(run: Run, progress: Progress, news: str) -> None:
    progress.waits = False
    if progress.aside:
        progress.aside.news.append(news)
        return
    prompt.remember(run.state, run.settings.run, f"## {news}")
    if FOUNDER in run.state.work.passed:
        schedule.send_back(run.state, run.roles, news)


def hear(state: RunState, message: str) -> None:
    """Take a person's message. If no milestone is open, it becomes one."""
    news = f"A person says:\n{message}"
    if state.remaining:
        state.unheard.append(news)
        prompt.note_words(state, message)
    elif planned := [each.milestone for each in state.milestones if not each.is_follow_up]:
        follow_up(state, planned[-1], news)
    else:
        raise UsageError(f'run {state.id} had nothing to do: start another with `casel run "TASK"`')


def follow_up(state: RunState, earlier: Milestone, news: str) -> None:
    """Add a milestone for what a person says once `earlier` is closed."""
    ids = {each.milestone.id for each in state.milestones}
    names = (f"{earlier.id}.{number}" for number in range(2, len(ids) + 3))
    name = next(name for name in names if name not in ids)
    goal = (
        f"Follow up on {earlier.id}\n\n{news}\n\nThat milestone is closed. Make the changes that "
        f"this calls for, if any, and send `complete`. Its goal was:\n{earlier.goal}"
    )
    milestone = earlier._replace(id=name, goal=goal, criteria=())
    state.milestones.append(Progress(milestone=milestone, position=len(ids), is_follow_up=True))


def release(state: RunState) -> None:
    """Try again the milestones that only waited for another one."""
    for progress in state.remaining:
        if not _held_for(state, progress) and not _has_to_ask_again(progress):
            progress.waits = False


def switch_milestone(run: Run) -> bool:
    """Make the first milestone that can go on the present one. False if nothing had to be done."""
    state = run.state
    current, wanted = state.remaining[0], _wanted(run)
    if wanted is None:
        wait(run)
    elif wanted is not current:
        jobs.stop_all(run)
        if not current.aside and rollback.snapshot(run):
            rollback.check(run)
            return True
        _set_aside(run, current)
        first = state.milestones.index(current)
        state.milestones.remove(wanted)
        state.milestones.insert(first, wanted)
        wanted.waits = False
    elif current.aside:
        _bring_back(run, current, current.aside)
    else:
        return False
    return True


def _wanted(run: Run) -> Progress | None:
    state = run.state
    current, in_order = state.remaining[0], _in_order(state)
    if free := [each for each in in_order if not each.waits]:
        return free[0]
    if not _actions_of(run, current):
        for each in in_order:
            if _has_to_ask_again(each):
                each.waits = False
                return each
    if not state.held:
        current.waits = False
        return current
    return None


def _in_order(state: RunState) -> list[Progress]:
    """The milestones that may come next. A person's edits are not casel's to put away."""
    if state.in_place or state.edited_by_others:
        return state.remaining[:1]
    return sorted(state.remaining, key=lambda each: each.position)


def _has_to_ask_again(progress: Progress) -> bool:
    return bool(progress.aside and progress.aside.withdrawn)


def _set_aside(run: Run, progress: Progress) -> None:
    state = run.state
    if not state.work.begun:
        return
    if not progress.aside:
        state.charge(progress)
        commit = run.repo.objects.commit(state.tree, [state.tip], "Set aside")
        withdrawn = [_stored(run, held)[1].action.summary for held in _actions_of(run, progress)]
        progress.aside = Aside(commit=commit, work=state.work, withdrawn=withdrawn)
        run.save()
    for held in _actions_of(run, progress):  # it would act on another milestone's files
        _withdraw(run, held, "its milestone was set aside")
    name = progress.milestone.id
    _replace_files(run, state.tip, f"set aside the files of {name}", progress.aside.commit)
    rollback.mark_green(run)
    run.log("milestone", name, "", "set_aside", "another milestone can go on meanwhile")
    message = (
        f"## casel has set {name} aside, with its changes. If the next milestone cannot be done "
        "without it, send `give_up`, and that one waits too."
    )
    prompt.remember(state, run.settings.run, message)
    state.work = Work()


def _bring_back(run: Run, progress: Progress, aside: Aside) -> None:
    state, name = run.state, progress.milestone.id
    rollback.snapshot(run)
    present = run.repo.objects.commit(state.tree, [state.tip], "Present files")
    merged = run.repo.objects.merge(present, aside.commit)
    _replace_files(run, merged.tree, f"bring back the files of {name}", aside.commit)
    rollback.mark_green(run)  # or one bad turn would roll the whole milestone back
    news = [f"casel has brought back {name}, with its changes.", *aside.news]
    if merged.conflicts:
        news.append(f"Resolve the conflicts with later work in {listing(merged.conflicts)}.")
    if aside.withdrawn:
        news.append(
            f"This has not run; propose it again if it is needed: {listing(aside.withdrawn)}"
        )
    state.work = aside.work.model_copy(update={"changed": state.work.changed})
    state.work.conflicts = sorted({*aside.work.conflicts, *merged.conflicts})
    schedule.send_back(state, run.roles, "\n".join(news))
    prompt.remember(state, run.settings.run, f"## {state.work.feedback}")
    progress.aside = None
    run.log("milestone", name, "", "brought_back")
    run.save()
    rollback.check(run)


def unresolved(run: Run) -> list[str]:
    """The files that still hold the markers with which they were brought back."""
    if not (conflicts := run.state.work.conflicts):
        return []
    objects = run.repo.objects
    changes = objects.differences(run.state.tip, run.state.tree)
    files = {c.path: c.new for c in changes if c.path in conflicts and c.new}
    return [path for path, entry in files.items() if _MARKER.search(objects.blob(entry.id))]


def _replace_files(run: Run, tree: str, what: str, key: str) -> None:
    if paths := run.changed_paths(run.state.tree, tree):
        action = Action("import", content=what, id=run.id_for(what, key, tree))
        outcome = rollback.restore(run, action, tree, paths)
        if outcome.status != "committed":
            raise FailedError(f"casel could not {what}: {outcome.reason}")
        rollback.snapshot(run, set(paths))


def renew(run: Run) -> None:
    """An approval holds only for the commit and the files that its request was made on.

    The run has moved on since, so each request is made anew for what the person will now see.
    """
    journal = run.project.journal
    for held in list(run.state.held):
        request, entry = _stored(run, held)
        if request.state != "waiting" or request.kind != "action":
            continue
        if not request.data.get("on_host"):
            approvals.rebind_trial(journal, request, entry.root)
        elif request.data["bound"] != binding.subjects(journal.store, entry.root, entry.action):
            again = entry.action._replace(id=run.id_for("again", held.id))
            outcome = run.ws.execute(
                again,
                permit=run.permit(run.roles[entry.action.role]),
                keep_on_failure="always",
                timeout=request.data["timeout"],
                background=request.data.get("background", False),
            )
            _withdraw(run, held, f"the run has moved on, and proposes it again as {again.id}")
            if outcome.status == "pending":
                run.state.held.append(Held(id=outcome.id, milestone=held.milestone))
            elif (progress := _progress_of(run.state, held)).status == "open":
                tell(run, progress, tools.result_of(again, outcome, _RESULT_CHARACTERS).text)


def wait(run: Run) -> None:
    """Return once a person has settled something; stop the run if nobody is there."""
    before = len(run.state.held)
    renew(run)
    if len(run.state.held) == before:
        run.wait_for(*(held.id for held in run.state.held))


def note_stop(run: Run) -> None:
    """Whatever stopped the run, its result names all that waits."""
    if not run.state.turn:
        renew(run)
    held = [held.id for held in run.state.held if _is_waiting(run, held)]
    run.state.waiting = list(dict.fromkeys([*run.state.waiting, *held]))


def _withdraw(run: Run, held: Held, why: str) -> None:
    if _is_waiting(run, held):
        approvals.deny(run.project.journal, held.id, f"casel withdrew it, as {why}")
    run.state.held.remove(held)


def _stored(run: Run, held: Held) -> tuple[Request, Entry]:
    request, entry = run.project.journal.request(held.id), run.project.journal.entry(held.id)
    if not request or not entry:
        raise FailedError(f"the journal has lost {one_line(held.id)}, which the run waited for")
    return request, entry


def _is_waiting(run: Run, held: Held) -> bool:
    request = run.project.journal.request(held.id)
    return bool(request and request.state == "waiting")


def _progress_of(state: RunState, held: Held) -> Progress:
    return next(each for each in state.milestones if each.milestone.id == held.milestone)


def _held_for(state: RunState, progress: Progress) -> list[Held]:
    return [held for held in state.held if held.milestone == progress.milestone.id]


def _actions_of(run: Run, progress: Progress) -> list[Held]:
    return [h for h in _held_for(run.state, progress) if _stored(run, h)[0].kind == "action"]
