"""Run one check so that its map is learned, or with the tests that a map rules out left out."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from casel.gates.affected import cargo_targets, costs, go_packages
from casel.gates.affected.maps import Maps, Plan
from casel.gates.affected.needs import Observed, first_map, next_map
from casel.gates.affected.tracer import Tracer
from casel.gates.checks.attempts import attempt, report_kind, run_check, run_measured
from casel.gates.checks.invoked import Invoked
from casel.gates.checks.shell import Shell
from casel.gates.coverage.addition import Addition, Several
from casel.gates.verdicts.results import CheckResult
from casel.harness.journal.paths import is_installed, is_prose, is_tool_cache
from casel.harness.settings.gate import Check
from casel.sandboxes.base import SandboxPolicy
from casel.sandboxes.files import is_within, remove_tree

_RUNNERS = {"pytest", "jest", "vitest", "go", "cargo"}
_LAUNCHERS = {"npm", "pnpm", "yarn", "make", "cd"}


class SelectiveRun:
    def __init__(
        self, state: str, key: str, check: Check, policy: SandboxPolicy, reruns: int
    ) -> None:
        """`key` names the check with all that it rests on, but for the tree."""
        self.maps = Maps(Path(state, "gate", "maps"), key)
        self._state = state
        self._check = check
        self._policy = policy
        self._reruns = reruns

    def whole(
        self, shell: Shell, for_turn: bool, also: Addition | None = None
    ) -> tuple[CheckResult, bool]:
        """All tests, as in `run_measured`."""
        check, tracer = self._check, Tracer(shell.contents, calls=for_turn)
        is_wanted = "turn" in check.when
        traces = is_wanted and report_kind(check) in ("junit", "node") and tracer.applies
        additions = [also] if also else []
        if traces and not self.maps.tracing_disturbs:
            additions.append(tracer)
        if additions:
            result, disturbs = run_measured(
                shell, check, self._policy, self._reruns, Several(additions)
            )
        else:
            result, disturbs = run_check(shell, check, self._policy, self._reruns), False
        if disturbs and not also:
            self.maps.note_that_tracing_disturbs()
        if is_wanted:
            seen = None if disturbs else self._observed(shell, result, tracer)
            self._learn(shell, result, seen, for_turn)
        return result, disturbs

    def _learn(
        self, shell: Shell, result: CheckResult, seen: Observed | None, for_turn: bool
    ) -> None:
        known = seen and first_map(shell.contents.tree, _timed(result, self._reruns), seen)
        if known:
            self.maps.put(known)
        table = costs.of_map(known) if known else costs.without_map(result)
        last = costs.read(self._state, self._check)
        # A run that broke off, or that saw no calls, tells less than the last one.
        is_coarser = last and last.of_bodies != last.of_file and not for_turn
        if not last or ((known or result.status == "passed") and not is_coarser):
            costs.write(self._state, self._check, table)

    def part(self, shell: Shell, plan: Plan) -> CheckResult:
        """The result of all tests, with the earlier ones of those that are left out."""
        changed = plan.old.differences(shell.contents)
        is_all = plan.left_out == set(plan.known.groups.values())
        if is_all and self._is_idle(shell, plan, changed) and plan.known.result.status == "passed":
            return plan.known.result._replace(seconds=0.0)
        left_out = self._possible(shell, plan, changed)
        tracer = Tracer(shell.contents, calls=True, left_out=left_out)
        with _without(shell, plan, left_out, tracer) as addition:
            ran = run_check(shell, self._check, self._policy, self._reruns, addition)
        if ran.no_test_ran:
            ran = ran._replace(problem="", no_test_ran=False)
            ran = ran._replace(status="failed" if ran.exit_code or ran.timed_out else "passed")
        new = {case.id for case in ran.tests}
        kept = [c for c in plan.known.result.tests if plan.known.groups[c.id] in left_out]
        result = ran._replace(tests=(*ran.tests, *(case for case in kept if case.id not in new)))
        if not result.having("passed", "failed", "flaky"):
            return result._replace(status="failed", problem="no test ran", no_test_ran=True)
        if seen := self._observed(shell, ran, tracer):
            timed = _timed(result, self._reruns)
            known = next_map(plan.known, left_out, shell.contents.tree, timed, seen)
            self.maps.put(known)
            costs.write(self._state, self._check, costs.of_map(known))
        return result

    def control(self, shell: Shell, plan: Plan) -> CheckResult:
        """The same tests on the map's own tree, where they passed among all the others."""
        left_out = self._possible(shell, plan, ())
        tracer = Tracer(shell.contents, calls=True, left_out=left_out)
        with _without(shell, plan, left_out, tracer) as addition:
            return attempt(shell, self._check, self._policy, addition)

    def _is_idle(self, shell: Shell, plan: Plan, changed: Collection[str]) -> bool:
        """Only prose was edited, and the command does nothing but start the runner."""
        if not all(is_prose(path) and path in plan.old.entries for path in changed):
            return False
        return all(
            words[0] in _LAUNCHERS or not _RUNNERS.isdisjoint(map(os.path.basename, words[:3]))
            for words in filter(None, Invoked(self._check.run, shell.contents).commands)
        )

    def _possible(self, shell: Shell, plan: Plan, changed: Collection[str]) -> set[str]:
        """Node's test files are hidden, so none may be in use, and one must be left to run."""
        known, left_out = plan.known, set(plan.left_out)
        if known.tool != "node":
            return left_out
        if left_out == set(known.groups.values()):
            left_out.remove(min(sorted(left_out), key=lambda group: known.cost([group])))
        used = set[str]().union(*(n for group, n in known.needs.items() if group not in left_out))
        text = "".join(map(shell.contents.text, changed))
        return {
            g for g in left_out if f"read:{g}" not in used and PurePosixPath(g).stem not in text
        }

    def _observed(self, shell: Shell, result: CheckResult, tracer: Tracer) -> Observed | None:
        is_explained = not result.exit_code or result.having("failed")
        broke_off = result.exit_code not in (0, 1, 101) or result.timed_out
        if result.problem or broke_off or not is_explained:
            return None
        top, kind = shell.checkout.files, report_kind(self._check)

        def text_of(path: str) -> str:
            file = top / path
            if file.is_file() and is_within(os.path.realpath(file), str(top)):
                return file.read_text("utf-8", "replace")
            return shell.contents.text(path)

        def is_built(path: str) -> bool:
            above = {path, *map(str, PurePosixPath(path).parents)}
            is_given = above & {*shell.inputs.extra_files, *shell.inputs.dependencies}
            in_submodule = any(folder in shell.contents.entries for folder in above)
            is_incidental = is_tool_cache(path) or is_installed(path) or path.endswith("version.py")
            return not (is_given or in_submodule or is_incidental) and (top / path).is_file()

        if kind == "go":
            return go_packages.observed(shell.contents, text_of, result.tests)
        if kind == "cargo":
            return cargo_targets.observed(shell.contents, text_of, result.tests)
        return tracer.observed(result.tests, is_built) if tracer.has_measured else None


def _timed(result: CheckResult, reruns: int) -> CheckResult:
    """With the time of one attempt."""
    was_rerun = any(not case.is_suite for case in result.having("failed", "flaky"))
    return result._replace(seconds=result.seconds / (1 + reruns * was_rerun), output="")


@contextmanager
def _without(
    shell: Shell, plan: Plan, left_out: Collection[str], tracer: Tracer
) -> Iterator[Addition | None]:
    """Gives what the command needs besides. The command itself stays as the user wrote it."""
    tool, needs = plan.known.tool, plan.known.needs
    if tool == "pytest":
        yield tracer
    elif tool == "cargo":
        yield cargo_targets.Skipper(left_out)
    elif tool == "go":
        with _hidden(shell, go_packages.files_to_hide([n for g in left_out for n in needs[g]])):
            yield None
    else:
        with _hidden(shell, left_out):
            yield tracer


@contextmanager
def _hidden(shell: Shell, paths: Collection[str]) -> Iterator[None]:
    aside, top = shell.checkout.folder / "left-out", shell.checkout.files
    remove_tree(str(aside))
    aside.mkdir()
    moved = {}
    try:
        for number, path in enumerate(paths):
            file = top / path
            if os.path.lexists(file) and is_within(os.path.realpath(file.parent), str(top)):
                moved[path] = file.rename(aside / str(number))
        yield
    finally:
        for path, file in moved.items():
            file.rename(shell.checkout.cleared(path))


def needs_control(plan: Plan, result: CheckResult) -> bool:
    """A test that passed among all the others may fail only because they were left out."""
    failed = {case.id for case in plan.known.result.having("failed", "flaky")}
    return any(
        case.id not in failed and (case.is_suite or case.id in plan.known.groups)
        for case in result.having("failed", "flaky")
    )


def is_sound(result: CheckResult) -> bool:
    """Not if it failed for no test's sake, as under a threshold of coverage."""
    is_explained = result.having("failed", "flaky") and not result.problem
    return result.status == "passed" or bool(is_explained) or result.timed_out
