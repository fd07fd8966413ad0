"""Which side of a change each file is taken from, when the base's tests are replayed."""

import tomllib

import pytest

from casel.gates import trees
from casel.gates.contents import Contents
from casel.gates.review.change import Change
from casel.sandboxes.git.repository import Repository
from gate_support import calc_project
from support import sh


def change_of(tmp_path, script, files=None):
    root = str(calc_project(tmp_path, files))
    sh(root, script)
    sides = (Repository(root).objects.tree_of("main"), trees.working_tree(root))
    return Change(*(Contents(root, tree) for tree in sides), ())


def test_what_could_steer_the_runner_is_left_out_and_the_product_is_kept(tmp_path):
    steering = "pygments.py pytest_cov.py json.py __init__.py conftest.py fixtures/a tests/calc.py"
    product = "stats.py app/json.py app/fixtures/a.json html/index.html test-requirements.txt"
    script = f'for f in {steering} {product}; do mkdir -p "$(dirname $f)"; touch $f; done'
    change = change_of(tmp_path, script + "; ln -s app pluggy")
    assert change.base.differences(change.replayed()) == sorted(product.split())


def test_what_a_node_runner_preloads_is_taken_from_the_base(tmp_path):
    files = {
        "package.json": '{"scripts": {\n"test": "node -r ./a.js --test",\n"go": "node -r ./b.js"}}',
        "web/vitest.config.ts": "export default { test: { setupFiles: [\n'./src/c.ts',\n] } }",
        "jest.config.js": "module.exports = { globalSetup: '<rootDir>/d.js', roots: ['e.js'] }",
    }
    change = change_of(tmp_path, "mkdir web/src; touch {a,b,d,e}.js web/src/c.ts", files)
    assert change.base.differences(change.replayed()) == ["b.js", "e.js"]


def test_a_project_that_is_named_like_a_part_of_the_runner_is_still_the_product(tmp_path):
    change = change_of(tmp_path, "touch pluggy/new.py", {"pluggy/__init__.py": ""})
    assert change.replayed() is change.candidate


@pytest.mark.parametrize(
    "new",
    [
        '[tool.pytest.ini_options]\naddopts = [\n"-k", "add"\n]\n[project]\nversion = "2"',
        '[project]\nversion = "2"\n[tool]\npytest.ini_options.addopts = "-k add"',
    ],
)
def test_pyproject_keeps_its_dependencies_and_gets_the_bases_settings(tmp_path, new):
    change = change_of(tmp_path, f"echo '{new}' > pyproject.toml")
    assert tomllib.loads(change.replayed().text("pyproject.toml")) == {
        "project": {"version": "2"},
        "tool": {"pytest": {"ini_options": {}}},
    }
