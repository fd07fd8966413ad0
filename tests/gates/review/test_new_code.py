"""The gate's findings about new code, and evidence for a milestone, on real test runs."""

import pytest

from casel.gates.checks.runner import CheckRunner
from casel.gates.contents import Contents
from casel.gates.review.change import Change
from casel.gates.review.new_code import NewCode
from casel.harness.settings import Settings
from casel.harness.settings.run import Milestone
from gate_support import PYTEST, check, judge, outcome
from support import need_program, repository

FEATURE = Milestone("feature", "Add a function.")
MEDIAN = """\
def median(values):
    values = sorted(values)
    middle = len(values) // 2
    if len(values) % 2:
        return values[middle]
    return (values[middle - 1] + values[middle]) / 2
"""
WEAK, STRONG = "assert median([3, 1, 2]) is not None", "assert median([3, 1, 2]) == 2"


def verdict_on(tmp_path, test, code=MEDIAN, rules="", old="", run=PYTEST, **options):
    files = {
        "calc.py": old,
        "test_old.py": "import calc\ndef test_old(): assert calc.__name__ == 'calc'\n",
        "casel.toml": f"{rules}\n{check(run)}",
        ".gitignore": "*cache*\n",
    }
    project = repository(tmp_path / "my project", files)
    (project / "calc.py").write_text(code)
    if test:
        text = f"from calc import median\n\ndef test_median():\n    {test}\n"
        (project / "test_new.py").write_text(text)
    return judge(project, **options)


def places(verdict, kind):
    return [(*f.paths, f.line) for f in verdict.findings if f.kind == kind and f.remedy]


@pytest.fixture
def mutants(monkeypatch):
    """Counts the runs on broken code."""
    runs, once = [], CheckRunner.once
    monkeypatch.setattr(CheckRunner, "once", lambda *given: runs.append(1) or once(*given))
    return runs


def test_a_tested_function_passes_for_two_mutants(tmp_path, mutants):
    assert (outcome(verdict_on(tmp_path, STRONG)), len(mutants)) == ("pass", 2)


@pytest.mark.slow
def test_a_function_that_no_test_runs_is_named(tmp_path):
    verdict = verdict_on(tmp_path, "", code="\n" + MEDIAN)
    assert (verdict.verdict, places(verdict, "untested")) == ("review", [("calc.py", 2)])


@pytest.mark.slow
def test_a_test_that_takes_any_result_is_no_evidence(tmp_path):
    verdict = verdict_on(tmp_path, WEAK, milestone=FEATURE)
    assert places(verdict, "survived") == [("calc.py", 1)]
    assert "no-evidence" in outcome(verdict)
    assert verdict.evidence == ()


@pytest.mark.slow
def test_evidence_is_the_test_that_fails_on_broken_code(tmp_path):
    tests = f"{STRONG}\n\ndef test_weak():\n    assert median([5]) > 0"
    verdict = verdict_on(tmp_path, tests, milestone=FEATURE)
    assert (outcome(verdict), verdict.evidence) == ("pass", ("test_new::test_median",))


@pytest.mark.slow
def test_a_function_that_says_yes_or_no_needs_a_test_of_each(tmp_path):
    code = "def median(values):\n    return len(values) > 0\n"
    verdict = verdict_on(tmp_path, "assert median([1])", code=code)
    assert any("always returns True" in finding.message for finding in verdict.findings)


@pytest.mark.slow
def test_a_new_block_that_no_test_reaches_is_named(tmp_path):
    old = "def f(n):\n    n += 1\n    return n\nf(1)\n"
    block = "    if n > 9:\n" + "".join(f"        n *= {k}\n" for k in range(6))
    verdict = verdict_on(tmp_path, "", old=old, code=old.replace("    ret", block + "    ret"))
    assert places(verdict, "untested") == [("calc.py", 4)]


@pytest.mark.slow
def test_methods_that_a_test_only_names_are_untested(tmp_path):
    methods = "".join(f"    def {name}(self): return self.n\n" for name in ("low", "high"))
    code = f"class median:\n    def __init__(self, n): self.n = n\n{methods}"
    verdict = verdict_on(tmp_path, "assert median(3).n == 3 and median.low", code=code)
    assert places(verdict, "untested") == [("calc.py", 3)]


@pytest.mark.slow
def test_a_new_function_that_its_tests_only_replace_is_untested(tmp_path):
    code = "def load(name):\n    name += '.csv'\n    return [name]\n"
    code += "def median(name):\n    return load(name)[0]\n"
    test = "import calc; calc.load = lambda name: [4]; assert median('a') == 4"
    assert places(verdict_on(tmp_path, test, code=code), "untested") == [("calc.py", 1)]


@pytest.mark.slow
@pytest.mark.parametrize(("values", "found"), [("[3, 1, 2]", [("calc.py", 2)]), ("[2, None]", [])])
def test_what_is_added_to_an_old_function_needs_a_test_that_fails_without_it(
    tmp_path, values, found
):
    code = MEDIAN.replace("\n", "\n    values = [v for v in values if v is not None]\n", 1)
    verdict = verdict_on(tmp_path, f"assert median({values}) == 2", code, old=MEDIAN)
    assert places(verdict, "survived") == found


@pytest.mark.slow
def test_the_result_of_an_old_function_need_not_be_checked_again(tmp_path):
    old = "def ordered(values):\n    return sorted(values)\n"
    code = f"{old}def median(values):\n    return ordered(values[1:-1])\n"
    assert (
        outcome(verdict_on(tmp_path, "assert len(median([1, 2, 3])) == 1", code, old=old)) == "pass"
    )


def test_a_word_in_a_title_or_comment_names_no_function(tmp_path):
    base = Contents(str(repository(tmp_path / "p", {"README": ""})), "HEAD")
    texts = {
        "a.js": "function wait() { return 1 }\nfunction retry() { return wait() }\n",
        "a.test.js": "// wait\ntest('a growing wait', () => assert.equal(retry(), 1))\n",
    }
    tree = base.edited({path: base.entry_for(text) for path, text in texts.items()})
    code = NewCode(None, Change(base, tree, ()), Settings(), "merge", False)
    assert [changed.title for changed in code.changed if code.is_named(changed)] == ["`retry`"]


@pytest.mark.slow
def test_code_that_only_an_unmeasured_process_runs_is_not_untested(tmp_path):
    program = "import calc; assert calc.median([3, 1, 2]) == 2"
    test = f"import os; assert os.system('python -E -c \"{program}\"') == 0"
    assert not places(verdict_on(tmp_path, test), "untested")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rules", "note"),
    [
        ("[gate]\nmutant_seconds = 0", "left no time for mutants: calc.py:1"),
        ("[sandbox]\nwritable = ['FOLDER']", "sets `writable`: calc.py:1"),
        ("[sandbox]\nnetwork = true", "sets `network`: calc.py:1"),
    ],
)
def test_mutants_that_were_not_run_are_named(tmp_path, mutants, rules, note):
    (folder := tmp_path / "writable").mkdir()
    verdict = verdict_on(tmp_path, STRONG, rules=rules.replace("FOLDER", str(folder)))
    assert not mutants
    assert any(note in found for found in verdict.notes), verdict.notes


@pytest.mark.slow
def test_a_module_that_nothing_imports_is_untested_without_mutants(tmp_path):
    rules = f"[gate]\nmutant_seconds = 0\n{check(PYTEST)}"
    project = repository(tmp_path / "p", {"casel.toml": rules, "test_a.py": "def test_a(): pass"})
    (project / "statistic.py").write_text(MEDIAN)
    assert places(judge(project), "untested") == [("statistic.py", 1)]


@pytest.mark.parametrize(
    ("old", "header", "test", "is_measured"),
    [
        (None, "# Code generated by protoc. DO NOT EDIT.", "", False),
        ("# @generated", "# @generated", "median", False),
        ("import os", "# @generated", "", True),
        (None, "# @generated", "median", True),
        (None, "# Generated by a coding agent", "", True),
    ],
)
def test_a_change_cannot_call_its_own_work_generated(tmp_path, old, header, test, is_measured):
    project = repository(tmp_path / "p", {"calc.py": old} if old else {"README": ""})
    base = Contents(str(project), "HEAD")
    texts = {"calc.py": f"{header}\n{MEDIAN}", "test_new.py": test}
    tree = base.edited({path: base.entry_for(text) for path, text in texts.items()})
    code = NewCode(None, Change(base, tree, ()), Settings(), "merge", False)
    assert bool(code.changed) == is_measured


@pytest.mark.slow
def test_a_check_that_fails_only_while_it_is_measured_passes(tmp_path):
    run = "python -c 'import builtins; assert \"__casel_ran__\" not in dir(builtins)'"
    verdict = verdict_on(tmp_path, "", run=run)
    assert verdict.verdict == "pass"
    assert any("fails while coverage is measured" in note for note in verdict.notes)


@pytest.mark.slow
def test_a_weak_test_in_javascript_is_found(tmp_path):
    need_program("node")
    run = "node --test --test-reporter=junit --test-reporter-destination={junit}"
    project = repository(tmp_path / "p", {"casel.toml": check(run), "old.test.js": ""})
    (project / "calc.js").write_text("exports.twice = (list) => list.map((n) => n * 2);\n")
    test = "require('assert').equal(require('./calc').twice([1, 2]).length, 2)"
    (project / "calc.test.js").write_text(f"require('node:test')('twice', () => {{ {test} }})")
    assert places(judge(project), "survived") == [("calc.js", 1)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "code", "test", "kind"),
    [
        ("", "def median(values): return values", "assert median(1) == 1", "no-evidence"),
        (
            MEDIAN,
            MEDIAN.replace("(values):", "(values, key=None):", 1),
            "assert median([1], key=abs) == 1",
            "no-evidence",
        ),
        (
            "",
            MEDIAN.replace("\n", "\n    if not values: return 0\n", 1),
            "assert median([]) == 0",
            "untested",
        ),
        (
            "",
            "def median(values): return [v for v in values if v > 9]",
            "for found in median([1]): assert found == 1",
            "survived",
        ),
    ],
    ids=["input given back", "parameter ignored", "only the guard runs", "empty result"],
)
def test_a_milestone_needs_more_than_an_exact_assertion(tmp_path, old, code, test, kind):
    assert kind in outcome(verdict_on(tmp_path, test, code, old=old, milestone=FEATURE))
