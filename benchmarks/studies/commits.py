"""Gate consecutive real commits, each against its parent: how often is it wrong, and at what cost?

    python benchmarks/studies/commits.py RESULTS CLONE:COUNT...

Each CLONE is a spare clone at the last commit to judge, with its dependencies installed and an
untracked casel.toml, as `casel init` writes it. Its last COUNT commits on the first-parent line
are checked out in turn, with that file added: once for the bare checks, once for `casel gate`.
Progress is kept in RESULTS, so the same command goes on where it stopped. For Linux only.
"""

import argparse
import ctypes
import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from casel.harness.settings import load

CASEL = str(Path(sys.executable).with_name("casel"))
SET_CHILD_SUBREAPER = 36
SOURCE = (".py", ".go", ".rs", ".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx")
Record = dict[str, Any]


class Commit(NamedTuple):
    original: str
    with_rules: str
    changes_source: bool  # tests included


class Row(NamedTuple):
    project: str
    commit: Commit
    bare: Record
    gate: Record

    @property
    def is_green(self) -> bool:
        return not self.bare["status"]

    @property
    def kinds(self) -> list[str]:
        return sorted({finding["kind"] for finding in self.gate["findings"]})


class Project(NamedTuple):
    clone: Path
    folder: Path  # of its results

    def git(self, *arguments: str) -> str:
        identity = ("-c", "user.name=Dev", "-c", "user.email=dev@example.com")
        argv = ["git", *identity, *arguments]
        return subprocess.check_output(argv, cwd=self.clone, text=True).rstrip("\n")

    def check_out(self, commit: Commit) -> None:
        self.git("checkout", "-qf", "--detach", commit.with_rules)
        self.git("clean", "-qfd")

    def history(self, count: int) -> list[Commit]:
        """The first is only a base."""
        changed = self.git("status", "--porcelain", "--", f":!{load.FILE}")
        if changed:
            sys.exit(f"{self.clone} has uncommitted work, which would be lost:\n{changed}")
        plan = self.folder / "commits.json"
        if not plan.exists():
            commits = list(self._with_rules(count))
            self.folder.mkdir(parents=True, exist_ok=True)
            plan.write_text(json.dumps(commits))
        commits = [Commit(*each) for each in json.loads(plan.read_text())]
        if len(commits) != count + 1:
            sys.exit(f"{self.folder} holds a study of {len(commits) - 1} commits, not {count}")
        return commits

    def _with_rules(self, count: int) -> Iterator[Commit]:
        originals = self.git("rev-list", "--first-parent", "--reverse", f"-{count + 1}", "HEAD")
        if len(originals.split()) <= count:
            sys.exit(f"{self.clone} has fewer than {count} commits that have a parent")
        if not (self.clone / load.FILE).exists():
            sys.exit(f"{self.clone} has no {load.FILE}: run `casel init` there")
        # An older .gitignore may not name the folders of the dependencies.
        ignored = self.git("ls-files", "-zoi", "--exclude-standard", "--directory").split("\0")
        with open(self.clone / self.git("rev-parse", "--git-path", "info/exclude"), "a") as file:
            file.writelines(f"\n/{path}" for path in ignored if path)
        rules = f"100644,{self.git('hash-object', '-w', load.FILE)},{load.FILE}"
        parent = ""
        for original in originals.split():
            self.git("read-tree", original)
            self.git("update-index", "--add", "--cacheinfo", rules)
            parents = ("-p", parent) if parent else ()
            made = self.git("commit-tree", self.git("write-tree"), *parents, "-m", original)
            paths = self.git("diff", "-z", "--name-only", parent or made, made).split("\0")
            yield Commit(original, made, any(path.endswith(SOURCE) for path in paths))
            parent = made

    def bare(self, _: Commit) -> Record:
        """The checks, with no sandbox and no casel."""
        status, seconds = 0, 0.0
        with tempfile.TemporaryDirectory() as scratch:
            for check in load.parse((self.clone / load.FILE).read_bytes()).check:
                script = check.run.replace("{junit}", shlex.quote(f"{scratch}/{check.name}.xml"))
                done, used = self._timed("bash", "-eo", "pipefail", "-c", script)
                status, seconds = status or done.returncode, seconds + used
        return {"status": status, "seconds": seconds}

    def gate(self, base: Commit) -> Record:
        done, seconds = self._timed(CASEL, "gate", "--json", "--base", base.with_rules)
        verdict = {"verdict": "error", "findings": [], "notes": [done.stderr]}
        with suppress(ValueError):
            verdict |= json.loads(done.stdout)
        return {"seconds": seconds} | {k: verdict[k] for k in ("verdict", "findings", "notes")}

    def _timed(self, *argv: str) -> tuple[subprocess.CompletedProcess[str], float]:
        """With the CPU seconds of all the processes that it started."""
        env = {**os.environ, "CASEL_HOME": str(self.folder / "state")}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        before = cpu_of_children()
        done = subprocess.run(
            argv, cwd=self.clone, env=env, input="", capture_output=True, errors="replace"
        )
        return done, cpu_of_children() - before

    def measured(
        self, measure: Callable[[Commit], Record], commits: Sequence[Commit]
    ) -> list[Record]:
        """One record for each commit but the first. `measure` is given the commit's base."""
        path = self.folder / f"{measure.__name__}.json"
        records: list[Record] = json.loads(path.read_text()) if path.exists() else []
        remaining = commits[len(records) :]
        if len(remaining) > 1:  # as in daily use, the base has been built and tested already
            self.check_out(remaining[0])
            measure(remaining[0])
        for base, commit in pairwise(remaining):
            self.check_out(commit)
            records.append(measure(base))
            self.git("clean", "-qfd")
            (draft := path.with_suffix(".new")).write_text(json.dumps(records, indent=1))
            draft.replace(path)
            progress = f"{measure.__name__} {len(records)} of {len(commits) - 1}"
            print(f"{self.clone.name}: {progress}", file=sys.stderr)
        return records

    def rows(self, count: int) -> list[Row]:
        commits = self.history(count)
        bare, gate = self.measured(self.bare, commits), self.measured(self.gate, commits)
        self.check_out(commits[-1])
        shutil.rmtree(self.folder / "state", ignore_errors=True)
        return [Row(self.clone.name, *each) for each in zip(commits[1:], bare, gate, strict=True)]


def cpu_of_children() -> float:
    """A sandbox's first process outlives its parent, so its time counts only once it is reaped."""
    with suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def line(title: str, rows: Sequence[Row]) -> str:
    green = [row for row in rows if row.is_green]
    verdicts = Counter(row.gate["verdict"] for row in green)
    wrong = verdicts["fail"] + verdicts["error"]
    cells = [title, len(rows), len(green), verdicts["pass"], verdicts["review"], wrong]
    costs = [(row.bare["seconds"], row.gate["seconds"]) for row in green]
    for values in zip(*((bare, gate, gate / bare) for bare, gate in costs), strict=True):
        cells.append(f"{median(values):.2f}")
    return f"| {' | '.join(map(str, cells))} |"


def report(rows: Sequence[Row]) -> Iterator[str]:
    yield "| Project, up to | Commits | Green | `pass` | `review` | `fail` | Bare, s | Gate, s | Ratio |"  # noqa: E501
    yield "|---|" + "--:|" * 8
    for name in dict.fromkeys(row.project for row in rows):
        own = [row for row in rows if row.project == name]
        yield line(f"{name} `{own[-1].commit.original[:8]}`", own)
    yield line("All", rows)
    yield line("Those that change source or tests", [r for r in rows if r.commit.changes_source])
    reviews = [row for row in rows if row.is_green and row.gate["verdict"] == "review"]
    yield "\n| Kind | Reviews | As the only kind |\n|---|--:|--:|"
    for kind, count in Counter(kind for row in reviews for kind in row.kinds).most_common():
        yield f"| `{kind}` | {count} | {sum(row.kinds == [kind] for row in reviews)} |"
    yield "\n| Commit | Bare checks | Verdict | Kinds |\n|---|---|---|---|"
    for row in rows:
        if not row.is_green or row.gate["verdict"] != "pass":
            name = f"{row.project} `{row.commit.original[:8]}`"
            colour = "green" if row.is_green else "red"
            yield f"| {name} | {colour} | {row.gate['verdict']} | {', '.join(row.kinds)} |"


def clone_and_count(text: str) -> tuple[Path, int]:
    clone, _, count = text.rpartition(":")
    if not (count.isdecimal() and int(count) and Path(clone, ".git").exists()):
        raise argparse.ArgumentTypeError(f"{text} is not a git clone, a colon and a count")
    return Path(clone).resolve(), int(count)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=Path)
    parser.add_argument("clones", nargs="+", type=clone_and_count, metavar="CLONE:COUNT")
    args = parser.parse_args()
    if len({clone.name for clone, _ in args.clones}) < len(args.clones):
        parser.error("two clones have the same name")
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1)  # orphans become this process's children
    rows = []
    for clone, count in args.clones:
        rows += Project(clone, args.results.resolve() / clone.name).rows(count)
    print(*report(rows), sep="\n")


if __name__ == "__main__":
    main()
