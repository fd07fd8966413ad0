import json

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
        (b"<testsuite><error/><testcase name='a'/></testsuite>", "does not list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_junit_that_cannot_be_believed(content, words):
    with pytest.raises(ReportError, match=words):
        reports.junit(content)


def test_cargo_output():
    assert states(reports.cargo(CARGO)) == {
        "r.tests::a - should panic": "passed",
        "r.tests::c": "skipped",
        "r.tests::b": "failed",
        "it::(whole suite)": "failed",
        "r (doc)::f": "passed",
    }


@pytest.mark.parametrize("output", [CARGO.replace("test tests::c", ""), CARGO[-100:]])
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
