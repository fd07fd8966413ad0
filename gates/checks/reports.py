"""Read which tests ran from JUnit XML, `go test -json` or Cargo's output.

A report that may be incomplete raises ReportError: half an inventory would hide failures.
"""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Literal
from xml.etree import ElementTree

from casel.gates.verdicts.results import SUITE, Case
from casel.harness.text import cut_middle

MAX_BYTES = 64_000_000
MAX_DEPTH = 100
TOO_LARGE = f"its report is larger than the limit of {MAX_BYTES:,} bytes"
_MESSAGE = 1500
_SCRIPT = re.compile(r"(?:/.*|\S+)\.[cm]?[jt]sx?")
_LOCATION = re.compile(r"([\w./@+-]{1,300}\.\w{1,5}):(\d{1,7})")
_GROUPS = ("testsuites", "testsuite", "testrun")
_FAULTS = ("failure", "error")
_COUNTS = ("failures", "errors")
_RETRIED = ("flakyFailure", "flakyError")  # it failed, and passed when the runner tried again
_FAILED = {"fail", "failed", "failure", "error", "errored", "panicked", "timedout"}
_NOT_RUN = {"notrun", "disabled", "skip", "skipped", "suppressed", "ignored", "pending"}
_FORBIDDEN = re.compile(
    r"(?:\x1b|&#27;|&#x0*1[bB];)\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#0*(?:[0-8]|1[124-9]|2\d|3[01]|6553[45]);"
    r"|(?i:&#x0*(?:[0-8bcef]|1[0-9a-f]|d[89a-f][0-9a-f]{2}|fff[ef]);)"
)

Status = Literal["passed", "failed", "skipped", "flaky"]
_GO_ENDINGS: dict[str, Status] = {"pass": "passed", "skip": "skipped"}


class ReportError(Exception):
    pass


def new_case(suite: str, name: str, status: Status, message: str = "", file: str = "") -> Case:
    if status == "passed":
        message = ""
    message = cut_middle(message.strip(), _MESSAGE)
    return Case(f"{suite.replace('::', '.')}::{name}", status, message, file)


def junit(content: bytes) -> list[Case]:
    root = _parsed(content)
    if root.tag not in _GROUPS:
        raise ReportError(f"its report is not JUnit XML: it starts with <{root.tag[:40]}>")
    cases = list(_junit_cases(root, ()))
    groups = (element for element in root.iter() if element.tag in _GROUPS)
    counted = any(re.search("[1-9]", e.get(key, "")) for e in groups for key in _COUNTS)
    faults = sum(element.tag in _FAULTS for element in root.iter())
    listed = sum(
        e.tag in _FAULTS for p in root.iter() if p.tag in (*_GROUPS, "testcase") for e in p
    )
    explained = faults or any(case.status in ("failed", "flaky") for case in cases)
    if faults > listed or (counted and not explained):
        raise ReportError("its report has failures that it does not list as tests")
    return cases


def _parsed(content: bytes) -> ElementTree.Element:
    """Tools copy a test's output into the report as it is, with bytes that XML forbids."""
    encoding: str = json.detect_encoding(content)  # by its byte order mark, or its zeros
    declared = re.match(rb"""\s*<\?xml[^>]*encoding=["']([\w-]+)""", content)
    if declared and not declared[1].lower().startswith(b"utf"):
        encoding = declared[1].decode()
    try:
        text = _FORBIDDEN.sub("", content.decode(encoding, "replace")).lstrip()
        # A failure's message may quote a web page, so only what precedes the root counts.
        if re.match(r"(?s)(?:<\?.*?\?>|<!--.*?-->|[^<]+)*+<!DOCTYPE", text):
            raise ReportError("its report has a DOCTYPE, which JUnit XML never has")
        root = ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise ReportError(f"its report is cut off or is not XML ({error})") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # without its namespace
    return root


def _junit_cases(element: ElementTree.Element, suites: tuple[str, ...]) -> Iterator[Case]:
    if len(suites) > MAX_DEPTH:
        raise ReportError(f"its report is nested more than {MAX_DEPTH} levels deep")
    for child in element:
        if child.tag == "testcase":
            case = _junit_case(child, suites, in_suite=element.tag != "testsuites")
            # Node counts a file in which no test ran as one test that passed.
            if not (case.is_suite and case.status == "passed"):
                yield case
        elif child.tag in _FAULTS and element.tag in _GROUPS:  # as when a class does not load
            message = f"{child.get('message', '')}\n{child.text or ''}"
            yield new_case(element.get("name", ""), SUITE, "failed", message)
        if len(child):
            yield from _junit_cases(child, (*suites, child.get("name", "")))


def _junit_status(element: ElementTree.Element) -> Status:
    tags = {child.tag for child in element}
    words = {element.get(key, "").lower() for key in ("status", "result")}
    if any(skip.get("type") == "todo" for skip in element.findall("skipped")):
        return "skipped"
    if tags & set(_FAULTS) or words & _FAILED:
        return "failed"
    if "skipped" in tags or words & _NOT_RUN or element.get("ignored") == "true":
        return "skipped"
    if tags & set(_RETRIED):
        return "flaky"
    return "passed"


def _junit_case(element: ElementTree.Element, suites: tuple[str, ...], in_suite: bool) -> Case:
    name, suite = element.get("name", ""), element.get("classname", "")
    status = _junit_status(element)
    causes = (found for tag in (*_FAULTS, "skipped", *_RETRIED) for found in element.findall(tag))
    title, text = next(((e.get("message", ""), e.text or "") for e in causes), ("", ""))
    if status == "failed" and not text.strip():  # CTest gives only the test's output
        text = element.findtext("system-out", "")
    is_file_of_node = suite == "test" and not in_suite
    is_file_of_vitest = suite == name and status != "passed" and element.get("status") is None
    if _SCRIPT.fullmatch(name) and (is_file_of_node or is_file_of_vitest):
        suite, name = name, SUITE
    elif title in ("collection failure", "collection skipped"):
        suite, name = ".".join(filter(None, [suite, name])), SUITE
    elif suite in ("", "test"):  # Node gives every test this class
        suite = " > ".join(suites) or suite
    if not name:  # Surefire names no test where a class's set-up fails
        name = SUITE if status == "failed" else "(no name)"
    text = re.sub(
        r"(?m)^\s+at .*\bnode:.*\n", "", text[: 20 * _MESSAGE] + text[20 * _MESSAGE :][-_MESSAGE:]
    )
    if title not in text[: _MESSAGE // 2]:
        text = f"{title}\n{text}"
    return new_case(suite, name, status, text, element.get("file", ""))


def go(output: str) -> tuple[list[Case], str]:
    """The tests, and the output as `go test` would have printed it."""
    states: dict[tuple[str, str], str] = {}
    said: dict[tuple[str, str], list[str]] = defaultdict(list)
    plain = []
    for line in output.split("\n"):
        event = _go_event(line)
        key = (
            event.get("Package") or event.get("ImportPath", "").split(" ")[0],
            event.get("Test", ""),
        )
        if not event:
            plain.append(line + "\n")
        elif text := event.get("Output"):
            if not text.startswith("=== "):
                said[key].append(text)
                plain.append(text)
        elif states.get(key) == "fail":
            continue  # with -count, a test ends more than once, and one failure is enough
        elif event["Action"] in ("start", "run", "pass", "fail", "skip"):
            states[key] = event["Action"]
    failing = {
        package for (package, test), end in states.items() if test and end in ("fail", "run")
    }
    cases = []
    for (package, test), end in states.items():
        if (not test and end == "start") or (package, "") not in states:
            raise ReportError(f"its output ends before the package {package} does")
        status: Status = _GO_ENDINGS.get(end, "failed")
        if test.startswith("Benchmark") and end == "run":
            continue
        if test or (status == "failed" and package not in failing):
            cases.append(new_case(package, test or SUITE, status, "".join(said[package, test])))
    return cases, "".join(plain)


def _go_event(line: str) -> dict[str, str]:
    try:
        event = json.loads(line) if line.startswith("{") else {}
    except (ValueError, RecursionError):
        return {}
    texts = {key: value for key, value in event.items() if isinstance(value, str)}
    return texts if "Action" in texts else {}


# A test program lies in `deps`, or with Cargo's new layout in `build/PACKAGE/HASH/out`.
_CARGO_TARGET = re.compile(
    r"(?m)^ +(?:Running (?!`.*\brust(?:c|doc) ).*?[/\\](?:deps|[0-9a-f]{16}[/\\]out)[/\\]"
    r"([\w-]+?)(?:-[0-9a-f]{16})?(?:\.\w+)?(?:\)|(?: .*)?`)?|Doc-tests ([\w-]+))$"
)
_CARGO_TEST = re.compile(r"(?m)^test (.+?) \.\.\. (.*)$")
_CARGO_END = re.compile(r"(?m)^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored")


def cargo(output: str) -> list[Case]:
    parts = _CARGO_TARGET.split(output.replace("\r\n", "\n"))
    if _CARGO_END.search(parts[0]):
        raise ReportError("its output names no test target: drop --quiet, and any filter on it")
    cases = []
    for binary, crate, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        target = binary or f"{crate} (doc)"
        *runs, rest = _CARGO_END.split(text)
        for start in range(0, len(runs), 4):
            cases += _cargo_run(target, runs[start], [int(n) for n in runs[start + 1 : start + 4]])
        if re.search(r"(?m)^running \d+ tests?$", rest):
            cases.append(
                new_case(target, SUITE, "failed", f"It ended before its tests did.\n{rest}")
            )
    return cases


def _cargo_run(target: str, text: str, totals: list[int]) -> list[Case]:
    listing, _, failures = text.partition("\nfailures:\n")
    failures, _, names = failures.rpartition("\nfailures:\n")
    pieces = re.split(r"(?m)^---- (.+) stdout ----$", failures)
    messages = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    failed = {line.strip() for line in (names or "").split("\n")}
    cases = []
    for title, ending in _CARGO_TEST.findall(listing):
        bare = re.sub(r" - (should panic|compile fail|compile)$", "", title)
        status: Status = "passed"
        # A test's own output can come between its name and its ending.
        if bare in failed or ending == "FAILED":
            status = "failed"
        elif ending.startswith("ignored"):
            status = "skipped"
        file, _, path = re.sub(r" ?\(line \d+\)", "", bare).rpartition(" - ")
        module, _, name = path.rpartition("::")
        message = messages.get(bare, ending).partition("\nstack backtrace:")[0]
        suite = ".".join(filter(None, [target, module]))
        cases.append(new_case(suite, name + title[len(bare) :], status, message, file))
    if [sum(c.status == s for c in cases) for s in ("passed", "failed", "skipped")] != totals:
        raise ReportError(f"the tests that it lists for {target} do not add up to its totals")
    return cases


def located(cases: Iterable[Case], paths: Collection[str]) -> tuple[Case, ...]:
    """Give each test an id of its own, and its file and line where they can be told."""
    by_ending: dict[str, str] = {}
    for path in sorted(paths, key=len, reverse=True):
        parts = path.split("/")
        by_ending.update(("/".join(parts[start:]), path) for start in range(len(parts)))
    seen: Counter[str] = Counter()
    result = []
    for case in cases:
        seen[case.id] += 1
        locations = [
            (by_ending[name], int(line))
            for written, line in _LOCATION.findall(case.message)
            if (name := os.path.normpath(written)) in by_ending
        ]
        file = next((by_ending[name] for name in _files_of(case) if name in by_ending), "")
        file, line = next((at for at in locations if file in ("", at[0])), (file, 0))
        name = case.id
        if seen[case.id] > 1:
            name += f" #{seen[case.id]}"
        result.append(case._replace(id=name, file=file, line=line))
    return tuple(result)


def _files_of(case: Case) -> Iterator[str]:
    suite = case.id.partition("::")[0]
    yield from (case.file, suite)
    parts = suite.split(".")[:20]
    if suite != "test":
        for end in range(len(parts), 0, -1):
            yield from ("/".join(parts[:end]) + ending for ending in (".py", "/__init__.py"))
        yield "/".join(parts) + ".java"
