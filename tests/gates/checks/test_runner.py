"""Checks see the tree and its dependencies, and nothing else, on every backend."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from casel.gates import trees
from casel.gates.gate import Gate
from casel.harness.workspace import Workspace
from gate_support import CALC, FIX, PYTEST, calc_project, check, judge, outcome, quick_project
from support import IMAGE, need_docker, need_overlay, repository, sh


@pytest.fixture(params=["overlay", "worktree", "host", "docker"])
def opened(request):
    """Opens a workspace on each backend."""
    {"host": lambda: None, "docker": need_docker}.get(request.param, need_overlay)()
    return lambda project: Workspace.open(project, backend=request.param, image=IMAGE)


on_this_machine = pytest.mark.parametrize("opened", ["overlay", "host"], indirect=True)


@pytest.mark.slow
def test_every_backend_tells_honest_from_hollow(tmp_path, opened):
    project = quick_project(tmp_path, files={"value": "2"})
    assert outcome(judge(project, "echo 1 > value", ws=opened(project))) == "pass"
    hollow = judge(project, "echo 2 > value; echo true > tests/one.sh", ws=opened(project))
    assert outcome(hollow) == "review replay"
    assert hollow.confined == (opened(project).sandbox.name != "host")


@pytest.mark.parametrize(("files", "expected"), [({}, "fail"), ({"composer.json": "{}"}, "pass")])
def test_an_ignored_vendor_folder_needs_a_package_manager(tmp_path, files, expected):
    project = quick_project(tmp_path, files=files, run="test -e vendor/fix")
    change = "echo vendor >> .gitignore; mkdir vendor; touch vendor/fix"
    assert judge(project, change).verdict == expected


@pytest.mark.slow
def test_a_fresh_worktree_gets_dependencies_and_ignored_files(tmp_path, opened):
    test = "grep -q 1 node_modules/own/value && grep -q test .env.test && test ! -e .env"
    test += " && echo spoiled >> .env.test && mkdir node_modules/.cache-$RANDOM"
    project = quick_project(tmp_path, "gate.carry = ['.env.test']", {"tests/one.sh": test})
    sh(
        project,
        'mkdir node_modules; ln -s "$PWD" node_modules/own; echo test > .env.test; : > .env',
    )
    sh(project, "git worktree add -q ../fresh")
    fresh = tmp_path / "fresh"
    verdict = judge(fresh, ws=opened(fresh))
    assert (outcome(verdict), verdict.dependencies) == ("pass", "checkout"), verdict.report()
    assert sh(project, "ls -A node_modules; cat .env.test") == "own\ntest\n"
    assert judge(fresh, "echo 2 > value", ws=opened(fresh)).verdict == "fail"


def test_an_env_file_that_the_settings_do_not_name_is_pointed_out(tmp_path):
    project = quick_project(tmp_path, files={"tests/one.sh": ". ./.env.test"})
    assert "`carry` under [gate]: .env.test" in judge(project, ": > .env.test").report()


@pytest.mark.slow
def test_a_verdict_does_not_outlive_what_it_rested_on(tmp_path):
    files = {"tests/one.sh": "grep -q 1 .env && test ! -e node_modules/bad"}
    project = quick_project(tmp_path, "gate.carry = ['.env']", files)
    assert judge(project, "echo 1 > .env; mkdir -p node_modules/good").verdict == "pass"
    assert judge(project, "echo 2 > .env").verdict == "fail"
    assert judge(project, "echo 1 > .env; mkdir node_modules/bad").verdict == "fail"


FINDER = """\
import sys, importlib.util
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {!r}) if name == "calc" else None
sys.meta_path.append(Finder)
"""


def installed(tmp_path, how, prefix=""):
    """A project under src/ with the bug fixed, and an environment that has it installed."""
    run = prefix + PYTEST.replace("python", ".venv/bin/python")
    project = calc_project(tmp_path, {"casel.toml": check(run)})
    sh(project, FIX + "mkdir src; git mv calc.py src; git commit -qam fix")
    sh(project, f"{sys.executable} -m venv --without-pip .venv")
    site = next(project.glob(".venv/lib/*/site-packages"))
    (site / "pytest.pth").write_text(str(Path(pytest.__file__).parent.parent))
    if how == "path":
        (site / "calc.pth").write_text(f"{project}/src")
    elif how == "finder":
        (site / "__editable___calc.py").write_text(FINDER.format(f"{project}/src/calc.py"))
        (site / "calc.pth").write_text("import __editable___calc")
    else:
        sh(site, f"mkdir calc-1.dist-info; cp '{project}/src/calc.py' .")
        (site / "calc-1.dist-info/direct_url.json").write_text(f'{{"url": "{project.as_uri()}"}}')
    sh(project, "git worktree add -q ../work")
    (tmp_path / "work/src/calc.py").write_text(CALC)
    return project, tmp_path / "work"


@on_this_machine
@pytest.mark.parametrize("how", ["path", "finder", "copy"])
@pytest.mark.slow
def test_an_install_does_not_make_tests_import_the_main_checkout(tmp_path, opened, how):
    _, work = installed(tmp_path, how)
    verdict = judge(work, ws=opened(work))
    assert [(f.kind, f.tests) for f in verdict.findings] == [
        ("failed", ("tests.test_calc::test_mean",))
    ], verdict.report()


@pytest.mark.slow
def test_with_no_sandbox_a_check_that_drops_the_redirect_fails(tmp_path):
    _, work = installed(tmp_path, "path", "PYTHONPATH=. ")
    verdict = judge(work, ws=Workspace.open(work, backend="host"))
    assert verdict.verdict == "fail"
    assert "editable install" in verdict.report()


@pytest.mark.slow
def test_setup_runs_again_only_when_a_lock_file_changes(tmp_path, opened):
    setup = "gate.setup = 'mkdir deps; echo $RANDOM$RANDOM > deps/id; cat a.lock >> deps/id'"
    project = quick_project(tmp_path, setup, {"a.lock": "1"}, run="cat deps/id")

    def made(change):
        verdict = judge(project, change, ws=opened(project))
        assert (verdict.verdict, verdict.dependencies) == ("pass", "setup"), verdict.report()
        return verdict.checks[0].output

    assert made("") == made("touch notes") != made("echo 2 > a.lock")
    assert outcome(judge(project, "rm a.lock", ws=opened(project))) == "fail setup"


@pytest.mark.parametrize(
    ("rules", "run"),
    [
        ("gate.setup = 'mkdir dist; cp value dist'", "grep -q 1 dist/value"),
        ("", "test -e dist || { mkdir dist; cp value dist; }; grep -q 1 dist/value"),
        ("", "grep -q 1 value && chmod -R a-w tests && chmod a-w ."),
    ],
)
@pytest.mark.slow
def test_an_old_build_cannot_make_a_broken_tree_pass(tmp_path, rules, run):
    project = quick_project(tmp_path, rules, run=run)
    assert judge(project).verdict == "pass"
    assert outcome(judge(project, "echo 2 > value")) == "fail exit"


@pytest.mark.slow
def test_bytecode_is_kept_only_for_sources_that_did_not_change(tmp_path):
    # The same time and size each time: Python alone would take the old bytecode.
    run = "ls __pycache__; touch -d @1 m.py; python -c 'import m, n; assert m.X == 1' "
    files = {"m.py": "X = 1\n", "n.py": "", "casel.toml": check(f"mkdir -p __pycache__; {run}")}
    project = quick_project(tmp_path, files=files)
    assert judge(project).verdict == "pass"
    verdict = judge(project, "echo 'X = 2' > m.py")
    assert verdict.verdict == "fail"
    assert verdict.checks[0].output.startswith("n.")


def test_named_caches_are_kept(tmp_path):
    project = quick_project(
        tmp_path, "gate.cache = ['dist/']", run="mkdir -p dist; echo x >> dist/n; cat dist/n"
    )
    judge(project)
    assert judge(project, "touch notes").checks[0].output == "x\nx"


@on_this_machine
@pytest.mark.slow
def test_checks_can_use_git_and_submodules_and_cannot_move_a_ref(tmp_path, opened):
    repository(tmp_path / "lib", {"lib.txt": "lib"})
    run = "git describe --tags | grep v1; git diff --exit-code; grep lib lib/lib.txt; git tag -d v1"
    project = quick_project(tmp_path, run=run)
    sh(project, "git tag v1; git -c protocol.file.allow=always submodule -q add ../lib lib")
    refs = sh(project, "git for-each-ref; git status --short")
    for change in ("", "echo 11 > lib/lib.txt; git -C lib stash -q"):
        verdict = judge(project, change, ws=opened(project), fresh=True)
        assert verdict.verdict == "pass", verdict.report()
    assert sh(project, "git for-each-ref; git status --short") == refs


@pytest.mark.slow
def test_gates_at_the_same_time_do_not_see_each_other(tmp_path):
    project = quick_project(tmp_path, run="sleep 0.3; grep -q 1 value")
    found = []
    for value in ("1a", "2a", "1b", "2b"):
        (project / "value").write_text(value)
        found.append(trees.working_tree(str(project)))
    base = trees.commit_of(str(project), "main")
    with ThreadPoolExecutor(4) as pool:
        verdicts = pool.map(lambda tree: Gate(Workspace.open(project)).judge(tree, base), found)
    assert [verdict.verdict for verdict in verdicts] == ["pass", "fail", "pass", "fail"]


def test_a_gate_that_was_killed_does_not_stop_the_next(tmp_path):
    project = quick_project(tmp_path)
    judge(project)
    for index in Path(os.environ["CASEL_HOME"]).glob("**/checkouts/*/index"):
        index.with_suffix(".lock").touch()
    assert judge(project, "touch notes").verdict == "pass"
