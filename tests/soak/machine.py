"""The state machine: each command runs under bash in a copy, and through casel in the workspace."""

import os
import stat
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from casel.harness.actions import Action
from casel.harness.workspace import Workspace
from casel.sandboxes.files import remove_tree
from soak import states
from soak.faults import KINDS, Fault, in_fork, in_process
from soak.operations import FILES, FIRST_TIME, GIT, SHARED, operations, script
from soak.second_process import DATABASE, LOG, SecondProcess
from soak.states import State, differences, require_same

# For each view, the backend that is asked for. A running job makes commands work in place.
VIEWS = {
    "overlay": "overlay",
    "worktree": "worktree",
    "in-place": "overlay",
    "host": "host",
    "docker": "docker",
}


class Setup(NamedTuple):
    folder: Path  # holds `template`
    view: str
    server: SecondProcess
    counts: Counter
    transcript: list


@dataclass
class Record:
    """An action that can be approved, undone or redone."""

    id: str
    state: str  # as the journal names it
    before: State
    after: State
    time: int  # that its `touch` sets
    is_shared: bool  # it used the second process's files


def faults(last_write):
    """No fault, or a few of one kind, each at a later write of a new attempt."""
    writes = st.sets(st.sampled_from(range(last_write)), min_size=1, max_size=3).map(sorted)
    some = st.builds(lambda kind, at: [Fault(kind, n) for n in at], st.sampled_from(KINDS), writes)
    return st.just([]) | some


# Right after a command, the result of approval, undo and redo is known exactly.
FOLLOW_UPS = st.lists(faults(30), max_size=3)
NEXT_MOVE = {"held": "approve", "applied": "undo", "undone": "redo"}


class Machine(RuleBasedStateMachine):
    def __init__(self, setup):
        super().__init__()
        self.setup, self.records, self.step = setup, [], 0
        self.root, self.twin = setup.folder / "a project", setup.folder / "twin"
        self.job, self.is_served = None, False
        setup.transcript.clear()
        _copy(setup.folder / "template", self.root)
        self.now = states.read(self.root)

    def teardown(self):
        try:
            if self.is_served:
                self.setup.server.ask("stop")
                self.second_process_lost_nothing()
            states.git(self.root, "fsck", "--no-dangling", "--connectivity-only")
        finally:
            if self.job:
                self._call(lambda workspace: workspace.stop(self.job))
            remove_tree(str(self.root))
            remove_tree(str(self.twin))
            remove_tree(os.path.join(os.environ["CASEL_HOME"], "workspaces"))
        self.setup.counts["sequences"] += bool(self.step)

    @rule(
        chosen=st.lists(operations(FILES), min_size=1, max_size=4),
        as_agent=st.booleans(),
        faults=faults(80),
        then=FOLLOW_UPS,
    )
    def file_command(self, chosen, as_agent, faults, then):
        self.command(chosen, as_agent, faults, then)

    @rule(
        chosen=st.lists(operations(GIT, FILES), min_size=1, max_size=3),
        faults=faults(120),
        then=FOLLOW_UPS,
    )
    def git_command(self, chosen, faults, then):
        self.command(chosen, True, faults, then)

    @precondition(lambda self: self.setup.view != "docker")
    @rule(
        shared=operations(SHARED),
        other=st.lists(operations(FILES), max_size=1),
        faults=faults(60),
        then=FOLLOW_UPS,
    )
    def command_beside_a_server(self, shared, other, faults, then):
        if not self.is_served:
            self.setup.server.ask("start", str(self.root))
            self.is_served = True
        self.second_process_writes()
        self.command([shared, *other], True, faults, then)

    @precondition(lambda self: self.is_served)
    @rule()
    def second_process_writes(self):
        self._tell("the second process writes")
        self.setup.server.ask("append")
        self.setup.server.ask("insert")

    @precondition(lambda self: self.records)
    @rule(operation=operations(FILES, GIT))
    def a_person_works(self, operation):
        self.step += 1
        self._tell(f"a person: {(text := script([operation], self.now.files, self.step))}")
        _bash(self.root, text)
        self.now = states.read(self.root)

    @precondition(lambda self: self._in("held"))
    @rule(which=st.integers(0, 2), faults=faults(30))
    def approve(self, which, faults):
        self._move(self._choose("held", which), "approve", faults)

    @precondition(lambda self: self._in("applied"))
    @rule(which=st.integers(0, 2), faults=faults(30))
    def undo(self, which, faults):
        self._move(self._choose("applied", which), "undo", faults)

    @precondition(lambda self: self._in("undone"))
    @rule(which=st.integers(0, 2), faults=faults(30))
    def redo(self, which, faults):
        self._move(self._choose("undone", which), "redo", faults)

    @precondition(lambda self: self._in("held"))
    @rule(which=st.integers(0, 2))
    def deny(self, which):
        self.records.remove(record := self._choose("held", which))
        self._tell(f"deny {record.id}")
        assert self._call(lambda workspace: workspace.deny(record.id)).value.status == "refused"
        self._require_unchanged("a denial")
        self.setup.counts["denials"] += 1

    @invariant()
    def second_process_lost_nothing(self):
        if self.is_served:
            written, found = self.setup.server.ask("read_back")
            assert found == written, f"the second process wrote {written}, but finds {found}"

    def command(self, chosen, as_agent, faults, then=()):
        """An agent's failed command is applied, as in bash. A person's is not."""
        self.step += 1
        if self.setup.view == "in-place" and not self.job:
            started = self._call(lambda workspace: workspace.execute("sleep 600", background=True))
            assert not started.error, f"no job could be started: {started.error}"
            self.job = started.value.id
        text = script(_within_limits(chosen, self.now), self.now.files, self.step)
        _copy(self.root, self.twin)
        bash, expected = _bash(self.twin, text), states.read(self.twin)
        remove_tree(str(self.twin))
        is_shared = LOG in text or DATABASE in text
        for attempt, fault in enumerate([*faults, None]):
            id = f"action-{self.step}-{attempt}"
            record = Record(id, "", self.now, expected, FIRST_TIME + self.step, is_shared)
            if self._attempt(record, text, bash, as_agent, fault):
                break
        if record.state in ("applied", "held"):
            self.records.append(record)
        self.setup.counts[f"commands {record.state or 'without an effect'}"] += 1
        for later_faults in then:
            if record.state in NEXT_MOVE:
                self._move(record, NEXT_MOVE[record.state], later_faults)

    def _attempt(self, record, text, bash, as_agent, fault):
        """False if the fault kept it from having any effect."""
        self._tell(f"{record.id}{' as an agent' * as_agent}: {text}", fault)
        action, keep = Action(command=text, id=record.id), as_agent and "always"
        call = self._call(lambda workspace: workspace.execute(action, keep_on_failure=keep), fault)
        record.state, outcome = self._recover(record.id)
        outcome = call.value or outcome
        self._tell(f"  {record.state}: {call.error or (outcome and outcome[2:4] + outcome.notes)}")
        if record.state != "applied":
            self._require_unchanged("a command that was not applied")
        else:
            self.now = states.read(self.root)
            if not _names_hard_links(outcome):
                require_same(self.now.content, record.after.content, "it differs from bash")
            record.after = record.after._replace(files=self.now.files, git=self.now.git)
        if call.met_fault and not call.value:
            record.time = 0  # what is journalled after a crash has no times
        if call.met_fault and (not call.value or outcome.status == "conflict"):
            return record.state in ("applied", "held")
        assert not call.error, f"it failed without a fault: {call.error}"
        self.setup.counts[f"commands in {outcome.backend or 'no view yet'}"] += 1
        if outcome.status == "conflict" and record.is_shared:
            return True
        said = (outcome.exit_code, outcome.stdout)
        assert said == (bash.returncode, bash.stdout), f"{outcome}\nbut bash: {bash}"
        if bash.returncode and not as_agent:
            assert outcome.status == "discarded", outcome
        elif outcome.status != "pending" and not _names_hard_links(outcome):
            require_same(self.now.content, record.after.content, "it differs from bash")
            if not call.met_fault:
                require_same(self.now.times, record.after.times, "times differ from bash's")
            if f">> {LOG}" in text:
                assert f"step{self.step}x0\n" in (self.root / LOG).read_text()
        return True

    def _move(self, record, verb, faults):
        """Approve, undo or redo. It may refuse only if the workspace has moved on since."""
        start, end, goal = record.before, record.after, "applied"
        if verb == "undo":
            start, end, goal = end, start, "undone"
        is_exact = self.now.content == start.content and self.now.hard_links == start.hard_links
        for fault in [*faults, None]:
            self._tell(f"{verb} {record.id}", fault)
            call = self._call(lambda workspace: getattr(workspace, verb)(record.id), fault)
            state, outcome = self._recover(record.id)
            self._tell(f"  {state}: {call.error or (call.value and call.value.notes)}")
            if state == goal:
                break
            self._require_unchanged(f"an {verb} that was not done")
            if state != record.state or not call.met_fault:
                may_refuse = record.is_shared or not is_exact
                assert may_refuse, f"it was refused: {call.error or outcome.reason}"
                record.state = state
                self.setup.counts["refusals"] += 1
                return
        record.state, earlier, self.now = state, self.now, states.read(self.root)
        self.setup.counts[verb] += 1
        if not is_exact:
            _require_only_its_paths(earlier, self.now, start, end, call)
            if verb == "approve":
                record.before, record.after = earlier, self.now
        elif verb == "undo" or not _names_hard_links(outcome):
            require_same(self.now.content, end.content, f"{verb} left another state")
            for path, time in end.times.items():
                assert time != record.time or self.now.times.get(path) == time, f"{path}'s time"
        else:
            record.after = self.now

    def _call(self, work, fault=None):
        backend, image = VIEWS[self.setup.view], os.environ.get("CASEL_TEST_IMAGE", "casel-test")

        def opened():
            return work(Workspace.open(self.root, backend, image if backend == "docker" else None))

        if not fault:
            return in_process(opened)
        call = in_fork(opened, fault, lambda: self.is_served and self.setup.server.ask("append"))
        if call.met_fault and (self.is_served or fault.kind != "second process"):
            self.setup.counts[f"faults: {fault.kind}"] += 1
        return call

    def _recover(self, id):
        """What the next command finds in the journal."""
        call = self._call(
            lambda workspace: (e := workspace.journal.entry(id)) and (e.state, e.outcome)
        )
        assert not call.error, f"the next command fails: {call.error}"
        return call.value or ("", None)

    def _require_unchanged(self, what):
        earlier, self.now = self.now, states.read(self.root)
        require_same(self.now.content, earlier.content, f"{what} changed the workspace")

    def _in(self, state):
        return [record for record in self.records if record.state == state]

    def _choose(self, state, which):
        """Mostly the latest, for which the result is known exactly."""
        return self._in(state)[0 if which == 2 else -1]

    def _tell(self, line, fault=None):
        self.setup.transcript.append(line + (f"  # {fault.kind} at {fault.at}" if fault else ""))


def _require_only_its_paths(earlier, now, start, end, call):
    """After other changes: its own paths get their versions, and nobody else's work is lost."""
    if not call.value or any("outside the workspace" not in note for note in call.value.notes):
        return  # it has said, or was cut off before it could, that it followed a renamed file
    own = differences(start.content, end.content)
    linked = {path for state in (earlier, start) for paths in state.hard_links for path in paths}
    for path in (earlier.content.keys() | now.content.keys() | own.keys()) - linked:
        was, found = earlier.content.get(path), now.content.get(path)
        if any(isinstance(entry, tuple) and stat.S_ISDIR(entry[0]) for entry in (was, found)):
            continue  # folders come and go with what is in them
        if path in own:
            assert was in own[path], f"it overwrote {path!r}, which was {was}"
            assert found == own[path][1], f"{path!r} is {found}, not {own[path][1]}"
        else:
            assert found == was, f"{path!r} is not the action's, but went from {was} to {found}"


def _within_limits(chosen, state):
    """In a trial, hard links are separate files: other names get a write only afterwards."""
    return chosen[:1] if state.hard_links else chosen


def _names_hard_links(outcome):
    return any("hard link" in note for note in outcome.notes)


def _bash(folder, text):
    options = {"capture_output": True, "text": True, "errors": "replace"}
    return subprocess.run(["bash", "-c", text], cwd=folder, stdin=subprocess.DEVNULL, **options)


def _copy(source, target):
    subprocess.run(["cp", "-aT", source, target], check=True)
