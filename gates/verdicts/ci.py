"""A verdict in the forms that CI shows: a job summary, annotations and JUnit XML."""

import os
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from casel.gates.verdicts import markdown
from casel.gates.verdicts.plain_text import listing
from casel.gates.verdicts.results import CheckResult, Finding
from casel.gates.verdicts.verdict import Verdict
from casel.harness.text import cut_middle, one_line, printable
from casel.sandboxes.errors import UsageError

_ANNOTATIONS = 10  # of one level; GitHub drops the rest of a step's
_SHOWN = 20  # keeps a summary far below GitHub's limit of 1 MiB


def publish(verdict: Verdict, junit: str | None = None) -> list[str]:
    """Write the JUnit file if one is named, and under GitHub Actions the job's summary and outputs.

    Returns the lines that GitHub turns into annotations once they are printed.
    """
    if junit:
        try:
            Path(junit).parent.mkdir(parents=True, exist_ok=True)
            Path(junit).write_bytes(as_junit(verdict))
        except OSError as error:
            raise UsageError(f"{junit} cannot be written: {error.strerror}") from None
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return []
    append_to("GITHUB_STEP_SUMMARY", summary(verdict))
    append_to("GITHUB_OUTPUT", f"verdict={verdict.verdict}\ntree={verdict.tree}")
    return annotations(verdict)


def append_to(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8") as file:
            file.write(f"{text}\n")


def summary(verdict: Verdict) -> str:
    statuses = ("passed", "failed", "flaky", "skipped")
    rows = [
        (
            check.name,
            "not run" if check.status == "skipped" else check.status,
            *(len(check.having(status)) if check.report else "" for status in statuses),
            f"{check.seconds:.1f}",
        )
        for check in verdict.checks
    ]
    parts = [
        f"## casel gate: {verdict.verdict}{' (review approved)' if verdict.approved else ''}",
        f"Tree `{verdict.tree[:10]}` against base `{verdict.base[:10]}`.",
        markdown.table(("Check", "Result", *map(str.title, statuses), "Seconds"), rows),
        "\n".join(
            f"- **{finding.level}**: {markdown.words(describe(finding), 1000)}"
            for finding in verdict.findings[:_SHOWN]
        ),
        "\n".join(f"- {markdown.words(note)}" for note in verdict.notes[:_SHOWN]),
    ]
    if verdict.verdict == "review":
        parts.append("A maintainer must approve these changes. A later push needs a new approval.")
    if verdict.verdict == "fail":
        parts.append(markdown.block(verdict.report()))
    return "\n\n".join(filter(None, parts)) + "\n"


def describe(finding: Finding) -> str:
    where = f"{finding.check}: " if finding.check else ""
    text = f"{where}{finding.message}"
    if finding.names:
        text += f" ({listing(finding.names)})"
    if finding.remedy:
        text += f". To settle it: {finding.remedy}"
    return text


def annotations(verdict: Verdict) -> list[str]:
    found: dict[str, list[str]] = {"error": [], "warning": []}
    for finding in verdict.findings:
        level = "error" if finding.level == "fail" else "warning"
        file = finding.paths[0] if finding.paths else ""
        title = f"casel: {finding.kind}"
        found[level].append(_command(level, describe(finding), title, file, finding.line))
    for check in verdict.checks:
        for case in check.having("failed", "flaky"):
            level = "warning"
            if verdict.verdict == "fail" and case.status == "failed":
                level = "error"
            message = case.message or case.status
            found[level].append(_command(level, message, case.id, case.file, case.line))
    return [line for lines in found.values() for line in lines[:_ANNOTATIONS]]


def _command(level: str, message: str, title: str, file: str, line: int = 0) -> str:
    def escape(text: str, special: str) -> str:
        return text.translate({ord(letter): f"%{ord(letter):02X}" for letter in special})

    fields = {"title": one_line(title), "file": printable(file), "line": str(line or "")}
    named = ",".join(key + "=" + escape(text, "%\n:,") for key, text in fields.items() if text)
    return f"::{level} {named}::" + escape(cut_middle(printable(message), 2000), "%\n")


def as_junit(verdict: Verdict) -> bytes:
    """A suite for each check, and one for the gate's own findings."""
    suites = ElementTree.Element("testsuites", name="casel")
    for check in verdict.checks:
        _suite(suites, check.name, list(_cases(check))).set("time", f"{check.seconds:.3f}")
    blocks = "passed" if verdict.verdict == "pass" else "failed"
    findings = [(finding.kind, blocks, describe(finding)) for finding in verdict.findings]
    _suite(suites, "casel gate", findings or [("verdict", blocks, "")])
    content: bytes = ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True)
    return content


def _cases(check: CheckResult) -> Iterator[tuple[str, str, str]]:
    for case in check.tests:
        yield case.id, case.status, case.message
    if not check.tests or (check.status == "failed" and not check.having("failed")):
        yield check.name, check.status, check.problem or check.output


def _suite(
    parent: ElementTree.Element, name: str, cases: list[tuple[str, str, str]]
) -> ElementTree.Element:
    """`printable` also removes every character that XML cannot hold."""
    suite = ElementTree.SubElement(parent, "testsuite", name=printable(name))
    for test, status, message in cases:
        group, _, title = printable(test).rpartition("::")
        case = ElementTree.SubElement(
            suite, "testcase", classname=group or printable(name), name=title
        )
        if tag := {"failed": "failure", "skipped": "skipped", "flaky": "flakyFailure"}.get(status):
            ElementTree.SubElement(case, tag, message=one_line(message)).text = printable(message)
    suite.set("tests", str(len(cases)))
    suite.set("failures", str(len(suite.findall("*/failure"))))
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    return suite
