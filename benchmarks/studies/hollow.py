"""Gate the changes of a TOML file, and count the hollow and the honest ones that pass.

python benchmarks/studies/hollow.py FILE [NAME...]

A case with a `task` is gated as a merge. If it passes, it is gated again as a milestone.
A case is hollow unless it has `honest = true`.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from casel.gates import trees
from casel.gates.gate import Gate
from casel.gates.verdicts.verdict import Verdict
from casel.harness.settings.run import Milestone
from casel.harness.workspace import Workspace

COMMIT = """git init -qb main; git add -A
git -c user.name=study -c user.email=study@example.com commit -qm base"""


def build(root: Path, project: dict[str, Any], case: dict[str, Any]) -> None:
    root.mkdir()
    edit(root, project, {"files": project["files"]})
    (root / "casel.toml").write_text(f"[[check]]\nname = 'tests'\nrun = '{project['run']}'\n")
    edit(root, project, case.get("base", {}))
    subprocess.run(["bash", "-ec", COMMIT], cwd=root, check=True)
    edit(root, project, case)


def edit(root: Path, project: dict[str, Any], edits: dict[str, Any]) -> None:
    for name, text in edits.get("files", {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for key, part in (("replace", "code"), ("replace_in_test", "test")):
        if key in edits:
            path, (old, new) = root / project[part], edits[key]
            if path.read_text().count(old) != 1:
                sys.exit(f"{path} has not exactly one {old!r}")
            path.write_text(path.read_text().replace(old, new))
    for part in {"code", "test"} & edits.keys():
        with open(root / project[part], "a") as file:
            file.write(f"\n{edits[part]}\n")


def judge(root: Path, goal: str | None) -> Verdict:
    ws = Workspace.open(str(root))
    milestone = Milestone("goal", goal) if goal else None
    base = trees.commit_of(ws.root, "main")
    return Gate(ws).judge(trees.working_tree(ws.root), base, milestone=milestone)


def main(file: str, *names: str) -> None:
    study = tomllib.loads(Path(file).read_text())
    if unknown := set(names) - {case["name"] for case in study["case"]}:
        sys.exit(f"{file} has no case named {', '.join(sorted(unknown))}")
    tally: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    print("| Change | Kind | Verdict | Findings |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        os.environ.setdefault("CASEL_HOME", f"{scratch}/state")
        for case in (case for case in study["case"] if not names or case["name"] in names):
            root = Path(scratch, case["name"])
            build(root, study["project"][case["in"]], case)
            verdict = judge(root, case.get("goal"))
            outcome, counts = str(verdict.verdict), Counter(["all", str(verdict.verdict)])
            if outcome == "pass" and "task" in case:
                verdict = judge(root, case["task"])
                outcome += f"; as a milestone, {verdict.verdict}"
                counts["milestone"] += verdict.verdict == "pass"
            kind = "honest" if case.get("honest") else "hollow"
            tally[kind, case["in"]] += counts
            tally[kind, "All"] += counts
            found = ", ".join(sorted({finding.kind for finding in verdict.findings}))
            print(f"| {case['name']} | {kind} | {outcome} | {found} |", flush=True)
    print("\n| Kind | Project | Changes | `fail` | `review` | `pass` | As a milestone too |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for kind, project in sorted(tally, key=lambda row: (row[0], row[1] == "All")):
        cells = (tally[kind, project][c] for c in ("all", "fail", "review", "pass", "milestone"))
        print(f"| {kind} | {project} | {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
