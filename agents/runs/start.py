"""Start a run, or resume one. All that can be wrong is checked before anything is made."""

import os
import time
from collections.abc import Mapping
from typing import Any

from casel.agents.models import scripted
from casel.agents.models.scripted import Script
from casel.agents.runs import budget, external_agent, loop, merged, store, submodules, waiting
from casel.agents.runs.responders import Responders
from casel.agents.runs.run import Observer, Person, Run
from casel.agents.state import Progress, RunState, Source
from casel.agents.team import roles
from casel.gates import trees
from casel.gates.review import holdout
from casel.gates.verdicts.plain_text import listing
from casel.harness.journal import new_id
from casel.harness.settings import Settings, load
from casel.harness.settings.run import Milestone
from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository


def plan(ws: Workspace, source: Source, task: str | None = None, **options: Any) -> RunState:
    """The state of a new run, not yet stored. `options` are further fields of it."""
    path = os.path.join(ws.root, load.FILE)
    rules = load.read_limited(path) if os.path.lexists(path) else b""
    settings = load.parse(rules)
    if not any("milestone" in check.when for check in settings.check):
        raise UsageError(f"{load.FILE} has no check to close a milestone by: run `casel init`")
    repo = Repository(ws.root)
    if not options.get("in_place") and repo.refs.commit("refs/heads/casel"):
        raise UsageError(
            "git cannot make the branch casel/ID beside the branch casel: "
            "rename it with `git branch -m casel NAME`"
        )
    origin = repo.refs.commit("HEAD")
    milestones = _milestones(repo, settings, task, origin)
    return RunState(
        id=new_id(),
        started=time.time(),
        mission=settings.mission,
        rules=rules.decode("utf-8-sig"),
        source=source,
        origin=origin,
        milestones=[Progress(milestone=each, position=n) for n, each in enumerate(milestones)],
        **options,
    )


def _milestones(
    repo: Repository, settings: Settings, task: str | None, head: str
) -> list[Milestone]:
    if task is not None:
        if not task.strip():
            raise UsageError("the task is empty")
        return [Milestone("task", task.encode(errors="replace").decode())]
    if not settings.milestone:
        raise UsageError(f'{load.FILE} has no [[milestone]]: add one, or run `casel run "a task"`')
    return merged.still_open(repo, settings.milestone, head)


def begin(
    ws: Workspace, state: RunState, script: Script | None, observer: Observer, person: Person | None
) -> RunState:
    """Store a planned run and drive it."""
    settings = _settings(ws, state)
    responders = _check(ws, state, settings, script, observer)
    _choose_base(ws, state, observer)
    if not state.milestones:
        observer.notify(f"the milestones of {load.FILE} are all in the history of HEAD already")
    with store.locked(ws.state, state.id):
        if script:
            (store.folder(ws.state, state.id) / store.SCRIPT).write_bytes(script.content)
        store.save(ws.state, state)
        return _drive(Run(ws, state, settings, observer, person), responders, "started")


def resume(
    ws: Workspace,
    name: str,
    observer: Observer,
    person: Person | None,
    limits: Mapping[str, float] = {},
    source: Mapping[str, str] = {},
    message: str = "",
) -> RunState:
    """`message` is a person's, for the agent. If no milestone is open, it becomes a new one."""
    with store.locked(ws.state, name):
        state = store.load(ws.state, name)
        if state.stopped == "done" and not message:
            return state
        if "model" in source and not state.source.model:
            raise UsageError(f"run {name} was not started with --model")
        state.limits |= limits
        state.source = state.source.model_copy(update=source)
        copy = store.folder(ws.state, name) / store.SCRIPT
        script = scripted.read(copy) if state.source.script else None
        settings = _settings(ws, state)
        responders = _check(ws, state, settings, script, observer)
        _replace_pruned(ws, state, observer)
        if message:
            waiting.hear(state, message)
        return _drive(Run(ws, state, settings, observer, person), responders, "resumed")


def _replace_pruned(ws: Workspace, state: RunState, observer: Observer) -> None:
    """No ref holds the trees of an open milestone, so `git gc` takes them after some weeks."""
    objects = Repository(ws.root).objects
    if not (objects.exists(state.tree) and objects.exists(state.green)):
        observer.notify("git has pruned the run's snapshots: it goes on from the files it finds")
        state.tree = state.green = objects.tree_of(state.tip)
    for progress in state.remaining:
        if progress.aside and not objects.exists(progress.aside.commit):
            observer.notify(
                f"git has pruned the work that was set aside on {progress.milestone.id}"
            )
            progress.aside.commit = state.tip


def _drive(run: Run, responders: Responders, how: str) -> RunState:
    state = run.state
    where = "in place" if state.in_place else f"on {state.branch}"
    run.log("run", f"{state.id} {where}", "", how, state.mission, step=state.revision)
    loop.drive(run, responders)
    return state


def _settings(ws: Workspace, state: RunState) -> Settings:
    """The rules are those of the start. Only the budgets follow the file and the flags."""
    settings = load.parse(state.rules.encode())
    limits: dict[str, Any] = {name: getattr(ws.settings.run, name) for name in budget.LIMITS}
    for name, kind in budget.LIMITS.items():
        if name in state.limits:
            limits[name] = kind(state.limits[name])
    chosen: dict[str, Any] = {"backend": state.backend, "image": state.image}
    sandbox = settings.sandbox._replace(**{key: value for key, value in chosen.items() if value})
    return settings._replace(run=settings.run._replace(**limits), sandbox=sandbox)


def _check(
    ws: Workspace, state: RunState, settings: Settings, script: Script | None, observer: Observer
) -> Responders:
    by_role = script.by_role if script else {}
    team = roles.load_roles(settings.role)
    if unknown := sorted(by_role.keys() - team.keys()):
        observer.notify(f"the script's lines for {listing(unknown)} are not used: no such role")
    responders = Responders(state.source, team, settings.run, by_role, observer.notify)
    if settings.gate.holdout:
        holdout.folder_of(settings.gate.holdout)  # or the first gate would find it missing
    sandbox = ws.at(ws.root, settings).sandbox
    if not sandbox.runner.confined:
        if settings.sandbox.backend == "auto":
            raise UsageError(
                "nothing here can confine an agent's commands: install bubblewrap, name a Docker "
                "image with --image, or accept that with `--backend worktree`"
            )
        state.confined = False
        observer.notify(f"commands are not confined on the {sandbox.name} backend")
    if state.source.agent:
        observer.notify(external_agent.confinement(ws.at(ws.root, settings), state.source))
        if settings.run.max_cost is not None or "max_tokens" in state.limits:
            observer.notify("max_cost and max_tokens do not cover what the external agent spends")
    return responders


def _choose_base(ws: Workspace, state: RunState, observer: Observer) -> None:
    repo = Repository(ws.root)
    if state.origin:
        committed, parents = repo.objects.tree_of(state.origin), [state.origin]
    else:
        committed, parents = repo.objects.write_empty_tree(), []
    state.tree, state.base = committed, state.origin
    if state.in_place:
        state.tree = trees.working_tree(ws.root)
    elif not repo.index.is_clean(but_for=load.FILE):
        observer.notify("the run starts from the last commit, without your uncommitted changes")
    if state.tree != committed or not state.origin:
        state.base = repo.objects.commit(state.tree, parents, "Start a run")
    state.green = state.tree
    if empty := [each.path for each in submodules.of(ws.root, state.tree) if not each.source]:
        advice = "run `git submodule update --init --recursive` first"
        observer.notify(f"these submodules are empty in the run: {listing(empty)}; {advice}")
