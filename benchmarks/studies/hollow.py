"""Gate the hollow changes of hollow.toml, and count those that pass.

python benchmarks/studies/hollow.py [NAME...]
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from casel.gates import trees
from casel.gates.gate import Gate
from casel.gates.verdicts.verdict import Verdict
from casel.harness.settings.run import Milestone
from casel.harness.workspace import Workspace

COMMIT = """git init -qb main; git add -A
git -c user.name=study -c user.email=study@example.com commit -qm base"""


def judge(root: Path, project: dict[str, Any], case: dict[str, Any]) -> Verdict:
    root.mkdir()
    for name, text in project["files"].items():
        (root / name).write_text(text)
    (root / "casel.toml").write_text(f"[[check]]\nname = 'tests'\nrun = '{project['run']}'\n")
    append(root, project, case.get("base", {}))
    subprocess.run(["bash", "-ec", COMMIT], cwd=root, check=True)
    if "replace" in case:
        code, (old, new) = root / project["code"], case["replace"]
        if code.read_text().count(old) != 1:
            sys.exit(f"{case['name']}: the code has not exactly one {old!r}")
        code.write_text(code.read_text().replace(old, new))
    append(root, project, case)
    ws = Workspace.open(str(root))
    milestone = Milestone("goal", case["goal"]) if "goal" in case else None
    base = trees.commit_of(ws.root, "main")
    return Gate(ws).judge(trees.working_tree(ws.root), base, milestone=milestone)


def append(root: Path, project: dict[str, Any], texts: dict[str, Any]) -> None:
    for part in {"code", "test"} & texts.keys():
        with open(root / project[part], "a") as file:
            file.write(f"\n{texts[part]}\n")


def main(*names: str) -> None:
    study = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    tally: Counter[str] = Counter()
    print("| Change | Verdict | Findings |\n|---|---|---|")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        os.environ.setdefault("CASEL_HOME", f"{scratch}/state")
        for case in (case for case in study["case"] if not names or case["name"] in names):
            verdict = judge(Path(scratch, case["name"]), study["project"][case["in"]], case)
            kinds = ", ".join(sorted({finding.kind for finding in verdict.findings}))
            tally[verdict.verdict] += 1
            print(f"| {case['name']} | {verdict.verdict} | {kinds} |", flush=True)
    print(f"\n{dict(tally)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
