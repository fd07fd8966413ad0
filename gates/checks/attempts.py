"""Run one check, read its report, and rerun it to tell flaky tests from broken ones."""

import glob
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from casel.gates.checks import node_reports, reports
from casel.gates.checks.invoked import Invoked
from casel.gates.checks.reports import ReportError
from casel.gates.checks.shell import Ending, Shell
from casel.gates.coverage.addition import Addition, keeping_additions
from casel.gates.verdicts.results import Case, CheckResult
from casel.harness.settings.gate import Check
from casel.harness.text import without_colours
from casel.sandboxes.base import SandboxPolicy
from casel.sandboxes.files import is_within

_OUTPUT = 4000


def report_kind(check: Check) -> str:
    if "{junit}" in check.run or check.report.endswith(".xml"):
        return "junit"
    if check.report == "none":
        return ""
    return check.report


def with_report(check: Check, invoked: Invoked) -> Check:
    """With the kind of report that its command prints, if it names none."""
    if report_kind(check) or check.report:
        return check
    return check._replace(report=invoked.report)


def run_check(
    shell: Shell, check: Check, policy: SandboxPolicy, reruns: int, addition: Addition | None = None
) -> CheckResult:
    first = attempt(shell, check, policy, addition)
    return _with_reruns(shell, check, policy, reruns, first, addition)


def run_measured(
    shell: Shell, check: Check, policy: SandboxPolicy, reruns: int, collector: Addition
) -> tuple[CheckResult, bool]:
    """As `run_check`, and whether measuring made the check fail. Then the result is without it."""
    first = attempt(shell, check, policy, collector)
    if first.status == "passed" or (first.timed_out and not collector.has_measured):
        return first, False
    plain = attempt(shell, check, policy)
    # In this order, a test that fails every second or third time is not put down to measuring.
    if (
        (suspects := _faults(first) - _faults(plain))
        and not suspects & _faults(attempt(shell, check, policy))
        and all(suspects <= _faults(attempt(shell, check, policy, collector)) for _ in range(2))
    ):
        return _with_reruns(shell, check, policy, reruns, plain), True
    if reruns and _is_worth_a_rerun(first):
        return _with_reruns(shell, check, policy, reruns - 1, combined(first, plain)), False
    return first, False


def _faults(result: CheckResult) -> set[str]:
    """The tests that failed, and an empty name if the check did."""
    tests = {case.id for case in result.having("failed")}
    return tests | {""} if result.status == "failed" else tests


def _with_reruns(
    shell: Shell,
    check: Check,
    policy: SandboxPolicy,
    reruns: int,
    result: CheckResult,
    addition: Addition | None = None,
) -> CheckResult:
    for _ in range(reruns):
        if not _is_worth_a_rerun(result):
            break
        result = combined(result, attempt(shell, check, policy, addition))
    return result


def _is_worth_a_rerun(result: CheckResult) -> bool:
    return not result.timed_out and not all(case.is_suite for case in result.having("failed"))


def combined(first: CheckResult, again: CheckResult) -> CheckResult:
    """Two attempts as one result. A test that both passed and failed is flaky."""
    cases = {case.id: case for case in first.tests}
    for case in again.tests:
        earlier = cases.setdefault(case.id, case)
        if earlier.status != case.status and "skipped" not in (earlier.status, case.status):
            with_message = earlier if earlier.message else case
            cases[case.id] = with_message._replace(status="flaky")
    return first._replace(
        status="failed" if "failed" in (first.status, again.status) else "passed",
        exit_code=first.exit_code and again.exit_code,
        seconds=round(first.seconds + again.seconds, 2),
        tests=tuple(cases.values()),
    )


def attempt(
    shell: Shell, check: Check, policy: SandboxPolicy, addition: Addition | None = None
) -> CheckResult:
    kind = report_kind(check)
    command = keeping_additions(check.run) if addition else check.run
    if kind == "node":
        command = node_reports.script(command)
    for leftover in _named_reports(shell, check):
        leftover.unlink()
    started = time.monotonic()
    # A check with a report goes on after a failure, as it may have yet to put the report in place.
    with shell.run(command, check.timeout, policy, errexit=not kind, addition=addition) as ending:
        seconds = round(time.monotonic() - started, 2)
        output, problem, cases = without_colours(ending.output), "", list[Case]()
        try:
            if kind == "junit":
                files = _named_reports(shell, check) or _written(ending.reports)
                cases = _read(shell, files, reports.junit)
            elif kind == "node":
                files = _files_within(ending.reports, [*ending.reports.glob(node_reports.FILES)])
                cases = _read(shell, files, node_reports.read)
            elif kind and ending.is_cut:
                raise ReportError(reports.TOO_LARGE)
            elif kind == "go":
                cases, output = reports.go(output)
            elif kind == "cargo":
                cases = reports.cargo(output)
        except ReportError as error:
            problem = str(error)
    tests = reports.located(cases, shell.contents.entries) if cases else ()
    result = ending.result
    no_test_ran = bool(kind) and not problem and all(case.status == "skipped" for case in tests)
    if no_test_ran:
        problem = "no test ran"
    elif kind and not problem:
        problem = _import_problem(shell, ending, tests)
    has_failed_test = any(case.status == "failed" for case in tests)
    failed = result.exit_code or result.timed_out or problem or has_failed_test
    return CheckResult(
        name=check.name,
        command=check.run,
        status="failed" if failed else "passed",
        exit_code=result.exit_code,
        timed_out=result.timed_out,
        seconds=seconds,
        output="\n".join([output.rstrip(), *(f"casel: {n}" for n in result.notes)])[-_OUTPUT:],
        report=kind,
        problem=problem,
        tests=tests,
        no_test_ran=no_test_ran,
    )


def _import_problem(shell: Shell, ending: Ending, tests: Sequence[Case]) -> str:
    exposed = not ending.is_redirected and any(case.file.endswith(".py") for case in tests)
    if exposed and any(map(shell.inputs.is_imported, shell.inputs.user_checkouts)):
        return (
            "with no sandbox, its tests could import your checkout through an editable install: "
            "let the command keep $PYTHONPATH, and drop -I and -E"
        )
    return ""


def _named_reports(shell: Shell, check: Check) -> list[Path]:
    if not check.report.endswith(".xml"):
        return []
    top = shell.checkout.files
    found = glob.glob(check.report, root_dir=top, recursive=True)
    return _files_within(top, [top / path for path in found])


def _written(folder: Path) -> list[Path]:
    """{junit} became a file, or a folder of files."""
    return _files_within(folder, [folder / "junit.xml", *folder.glob("junit.xml/**/*.xml")])


def _files_within(folder: Path, paths: Sequence[Path]) -> list[Path]:
    """casel reads and removes these outside the sandbox, so no link may lead elsewhere."""
    top = os.path.realpath(folder)
    return sorted(p for p in paths if p.is_file() and is_within(os.path.realpath(p), top))


def _read(shell: Shell, files: Sequence[Path], reader: Callable[[bytes], list[Case]]) -> list[Case]:
    if not files:
        raise ReportError("it wrote no test report")
    if sum(file.stat().st_size for file in files) > reports.MAX_BYTES:
        raise ReportError(reports.TOO_LARGE)
    short = shell.relative
    return [
        case._replace(id=short(case.id), message=short(case.message), file=short(case.file))
        for file in files
        for case in reader(file.read_bytes())
    ]
