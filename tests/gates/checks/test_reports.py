import json
import re

import pytest

from casel.gates.checks import reports
from casel.gates.checks.reports import ReportError

REPORT = b"""<?xml version="1.0" encoding="utf-8"?>
<testsuites>
  <testcase name="top" classname="test"/>
  <testcase name="top" classname="test"><skipped type="todo"/><failure/></testcase>
  <testcase name="test/empty.test.js" classname="test"/>
  <testcase name="/my project/test/empty.test.js" classname="test"/>
  <system-out><![CDATA[<!DOCTYPE html>]]></system-out>
  <testsuite name="group">
    <testcase name="in" classname="test"><error message="no">at lib/a.js:7:1</error></testcase>
    <testcase name="test_a[x::y]" classname="tests.test_a.TestA"/>
    <testcase name="tests.test_b" classname=""><error message="collection failure"/></testcase>
  </testsuite>
</testsuites>"""
CARGO = """\
     Running unittests src/lib.rs (target/debug/deps/r-2eeb798e46b18181)

running 3 tests
test tests::a - should panic ... ok
test tests::c ... ignored, why
test tests::b ... FAILED

failures:

---- tests::b stdout ----
test printed ... ok

failures:
    tests::b

test result: FAILED. 1 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out
     Running tests/it.rs (target/debug/deps/it-798cfd2e897ea8d2)

running 1 test
   Doc-tests r

running 1 test
test src/lib.rs - f (line 1) ... ok

test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out
"""


def states(cases):
    return {case.id: case.status for case in cases}


@pytest.mark.parametrize("saved", [REPORT, b"\xef\xbb\xbf" + REPORT.replace(b"\n", b"\r\n")])
def test_junit_of_several_runners(saved):
    cases = reports.located(reports.junit(saved), ["lib/a.js", "py/tests/test_a.py"])
    assert [(c.id, c.status, c.file, c.line) for c in cases] == [
        ("test::top", "passed", "", 0),
        ("test::top #2", "skipped", "", 0),
        ("group::in", "failed", "lib/a.js", 7),
        ("tests.test_a.TestA::test_a[x::y]", "passed", "py/tests/test_a.py", 0),
        ("tests.test_b::(whole suite)", "failed", "", 0),
    ]


def test_junit_that_is_cut_anywhere_is_refused():
    for end in range(len(REPORT)):
        with pytest.raises(ReportError, match="cut off"):
            reports.junit(REPORT[:end])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'<!DOCTYPE a [<!ENTITY b "c">]><testsuite/>', "DOCTYPE"),
        (b"<html/>", "not JUnit"),
        (b"<testsuite>" * 5000 + b"</testsuite>" * 5000, "nested"),
        (b"<testsuite errors='1'><testcase name='a'/></testsuite>", "does not list"),
        (b"<testsuite><group><error/></group><testcase name='a'/></testsuite>", "does not list"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><testsuite/>'.encode("utf-16"), "DOCTYPE"),
        (b"<testsuite/><testsuite><testcase><failure/></testcase></testsuite>", "not XML"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_junit_that_cannot_be_believed(content, words):
    with pytest.raises(ReportError, match=words):
        reports.junit(content)


@pytest.mark.parametrize(
    ("inside", "expected"),
    [
        ("<testcase classname='A' name=''><failure/></testcase>", {"A::(whole suite)": "failed"}),
        ("<testcase classname='A'/>", {"A::(no name)": "passed"}),
        ("<error message='no class'/>", {"S::(whole suite)": "failed"}),
        ("<testcase name='a'><flakyFailure/></testcase>", {"S::a": "flaky"}),
        ("<testcase name='a'><failure/><rerunFailure/></testcase>", {"S::a": "failed"}),
        ("<testcase name='a' status='FAILED'/>", {"S::a": "failed"}),
        ("<testcase name='a' status='disabled'><failure/></testcase>", {"S::a": "failed"}),
        ("<testcase name='a' status='run' result='suppressed'/>", {"S::a": "skipped"}),
        ("<testcase name='a' ignored='true'/>", {"S::a": "skipped"}),
        ("<testcase name='a.js' classname='a.js'/>", {"a.js::a.js": "passed"}),
        ("<testcase name='a.js' classname='test'/>", {"S::a.js": "passed"}),
        (
            "<testcase name='a.ts' classname='a.ts'><failure/></testcase>",
            {"a.ts::(whole suite)": "failed"},
        ),
        (
            "<testcase name='a'><testcase name='b'><error/></testcase></testcase>",
            {"S::a": "passed", "S > a::b": "failed"},
        ),
        ("<testcase name='&#x1B;[1mé\x1b[0m&#0;\x07&#65;'/>", {"S::éA": "passed"}),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "ISO-8859-1"])
def test_junit_as_other_tools_write_it(inside, expected, encoding):
    text = (
        f"<?xml version='1.0' encoding='{encoding}'?><testsuites xmlns='urn:a' errors='0.0'>"
        f"<testsuite name='S'>{inside}</testsuite></testsuites>"
    )
    assert states(reports.junit(text.encode(encoding))) == expected


def test_a_failure_with_no_text_is_explained_by_its_output():
    content = b"<testsuite><testcase name='a'><failure/><system-out>why\xff</system-out></testcase>"
    assert reports.junit(content + b"</testsuite>")[0].message.startswith("why")


@pytest.mark.parametrize(
    "program",
    [
        r"(target/debug/deps/\1-\2)",
        r"(target/debug/build/r/\2/out/\1-\2)",
        r"(/my builds/debug/build/r/\2/out/\1)",
        r"`/a/target/debug/deps/\1-\2 --test-threads 1`",
    ],
)
def test_cargo_output(program):
    output = re.sub(r"\(target/debug/deps/(\w+)-(\w+)\)", program, CARGO)
    assert states(reports.cargo(output)) == {
        "r.tests::a - should panic": "passed",
        "r.tests::c": "skipped",
        "r.tests::b": "failed",
        "it::(whole suite)": "failed",
        "r (doc)::f": "passed",
    }


@pytest.mark.parametrize(
    "output", [CARGO.replace("test tests::c", ""), CARGO[-100:], CARGO.replace("deps", "new", 1)]
)
def test_cargo_output_with_tests_missing_is_refused(output):
    with pytest.raises(ReportError):
        reports.cargo(output)


def test_go_output():
    events = [("start", "p", ""), ("run", "p", "TestA"), ("skip", "p", "TestA")]
    events += [("run", "p", "TestExits"), ("fail", "p", ""), ("start", "q", ""), ("fail", "q", "")]
    lines = [json.dumps({"Action": a, "Package": p, "Test": t}) for a, p, t in events]
    cases, plain = reports.go("\n".join(["{not json", *lines]))
    assert states(cases) == {
        "p::TestA": "skipped",
        "p::TestExits": "failed",
        "q::(whole suite)": "failed",
    }
    assert plain == "{not json\n"
    with pytest.raises(ReportError, match="ends before"):
        reports.go("\n".join(lines[:-1]))
