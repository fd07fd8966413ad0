"""A fix that lives among the checkout's dependencies reaches no other clone."""

import pytest

from gate_support import judge, outcome, quick_project

INSTALL = """
mkdir -p node_modules/{pad,@us/deep,fix} deps/lib/python3/site-packages/{six.dist-info,six}
touch deps/pyvenv.cfg deps/lib/python3/site-packages/fix.py
echo six/__init__.py,, > deps/lib/python3/site-packages/six.dist-info/RECORD
mkdir lib
"""
FILES = {
    "package.json": '{"dependencies": {"pad": "1"}}',
    "package-lock.json": '{"packages": {"node_modules/@us/deep": {}}}',
}
UNDECLARED = {
    "a.js": 'require("fix")',
    "b.mjs": 'import { half } from "./node_modules/fix/index.js"',
    "lib/c.js": 'require("../../beside.js")',
    "d.py": "from fix import mean",
}
SOUND = {
    "e.js": 'require("pad/left"); require("@us/deep"); require("fs"); require(".")',
    "lib/f.ts": 'import { half } from "../e.js"',
    "g.py": "import json\nimport six",
}


@pytest.mark.parametrize(("undeclared", "expected"), [({}, "pass"), (UNDECLARED, "review outside")])
def test_new_imports_must_work_in_another_clone(tmp_path, undeclared, expected):
    writes = [f"echo '{text}' > {path}" for path, text in (SOUND | undeclared).items()]
    verdict = judge(quick_project(tmp_path, files=FILES), INSTALL + "\n".join(writes))
    assert outcome(verdict) == expected
    assert {path for finding in verdict.findings for path in finding.paths} == set(undeclared)
