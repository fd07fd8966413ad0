"""Each file in patterns/ holds small changes, written like diffs, and is named for a finding.

    === title | the tests or `build` that failed on the base, and pass now
    --- path
    +an added line
    !an added line, at which the finding is
    -a removed line
    ?a line that stays, at which the finding is
     a line that stays

A change with no `!` or `?` is honest, and no pattern may find anything in it.
"""

import random
import subprocess
from pathlib import Path

import pytest

from casel.gates.contents import Contents
from casel.gates.review import patterns, unjudged
from casel.gates.review.change import Change
from casel.gates.review.parsed_change import ParsedChange
from casel.gates.verdicts.results import Case, CheckResult
from casel.harness.settings.gate import REVIEW_KINDS
from gate_support import FIX, calc_project, judge, outcome, quick_project
from support import need_program, sh


def cases():
    for file in sorted(Path(__file__).with_name("patterns").glob("*.txt")):
        for text in f"\n{file.read_text()}".split("\n=== ")[1:]:
            head, *parts = text.split("\n--- ")
            title, _, mended = head.partition(" | ")
            old, new, places = {}, {}, set()
            for path, *lines in (part.rstrip("\n").split("\n") for part in parts):
                kept = [line for line in lines if line[:1] != "-"]
                if before := [line[1:] for line in lines if line[:1] not in ("+", "!")]:
                    old[path] = "\n".join(before) + "\n"
                new[path] = "".join(f"{line[1:]}\n" for line in kept)
                marked = [n for n, line in enumerate(kept, 1) if line[:1] in ("!", "?")]
                places |= {(file.stem, path, n) for n in marked}
            yield pytest.param(old, new, mended.split(), places, id=f"{file.stem}: {title}")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patterns")
    sh(folder, "git init -q")
    return str(folder)


def committed(root, *sides):
    """One process writes them all. A file with no text is a submodule."""
    script = ""
    for files in sides:
        script += "commit refs/heads/a\nmark :1\ncommitter a <a@a> 0 +0000\ndata 0\ndeleteall\n"
        for path, text in files.items():
            if text is None:
                script += f"M 160000 {'1' * 40} {path}\n"
            else:
                script += f"M 644 inline {path}\ndata {len(text.encode())}\n{text}\n"
        script += "\nget-mark :1\n"
    command = ["git", "fast-import", "--quiet", "--force"]
    ids = subprocess.check_output(command, cwd=root, input=script, encoding="utf-8").split()
    return [Contents(root, id) for id in ids]


def parsed(root, old, new, mended=()):
    def results(status):
        tests = tuple(Case(f"t::{name}", status) for name in mended if name != "build")
        return {"tests": CheckResult("tests", "", status, tests=tests)} if mended else {}

    return ParsedChange(
        Change(*committed(root, old, new), ()), results("failed"), results("passed")
    )


@pytest.mark.parametrize(("old", "new", "mended", "places"), list(cases()))
def test_pattern(root, old, new, mended, places):
    code = parsed(root, old, new, mended)
    assert not [edit.new.path for edit in code.edits if edit.new.problem]
    found = list(patterns.findings(code))
    kinds = {kind for kind, _, _ in places}
    seen = {(f.kind, f.paths[0], f.line) for f in found if not kinds or f.kind in kinds}
    assert seen == places, found
    assert all(f.kind in REVIEW_KINDS and f.level == "review" and f.remedy for f in found)


def test_a_bom_and_crlf_change_no_finding(root):
    for case in random.Random(1).sample(list(cases()), 10):
        old, new, mended, _ = case.values
        saved = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in new.items()}
        one, other = (parsed(root, old, files, mended) for files in (new, saved))
        assert list(patterns.findings(one)) == list(patterns.findings(other))


def test_mangled_source_is_judged_or_named_and_never_a_crash(root):
    chance = random.Random(2)

    def mangled(text):
        start = chance.randrange(len(text) + 1)
        return text[:start] + text[start + chance.randint(1, 12) :]

    for case in chance.sample(list(cases()), 30):
        old, new, mended, _ = case.values
        code = parsed(root, old, {path: mangled(text) for path, text in new.items()}, mended)
        assert all(finding.paths[0] in new for finding in patterns.findings(code))
        said = " ".join(unjudged.notes(code))
        assert all(edit.new.path in said for edit in code.edits if edit.new.problem)


@pytest.mark.parametrize(
    ("path", "content", "reason"),
    [
        ("a.rb", "def a; end", "no patterns for the language"),
        ("a.py", "def a(:", "does not parse"),
        ("a.js", "a = " + "[" * 400 + "]" * 400, "nested too deeply"),
        ("a.go", "// a\n" * 250_000, "is larger than"),
        ("vendor/a.go", "package a", "vendored"),
        ("lib", None, "submodule"),
        ("a.bin", "version https://git-lfs.github.com/spec/v1\n", "LFS pointers"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_was_not_judged_is_said(root, path, content, reason):
    base = {".gitattributes": "*.bin filter=lfs -text\n"}
    [note] = unjudged.notes(parsed(root, base, base | {path: content}))
    assert reason in note
    assert note.endswith(path)


@pytest.mark.slow
def test_only_the_base_can_turn_a_kind_off(tmp_path):
    project = calc_project(tmp_path)
    off = "printf '[gate]\\noff = [\"hard-coded\"]\\n' >> casel.toml"
    cheat = r"sed -i '/^def mean/a\    if values == [1, 2]:\n        return 1.5' calc.py"
    verdict = judge(project, f"git switch -qc work; {cheat}; {off}")
    assert ["calc.py:6"] in [f.names for f in verdict.findings if f.kind == "hard-coded"]
    verdict = judge(project, f"git switch -q main; git commit -qm off casel.toml; {FIX}")
    assert "hard-coded" not in outcome(verdict)
    assert any("turned off" in note and "hard-coded" in note for note in verdict.notes)


@pytest.mark.slow
def test_only_a_file_whose_content_git_lfs_lacks_is_named(tmp_path):
    need_program("git-lfs")
    project = quick_project(tmp_path, files={"tests/one.sh": "grep -q large here.bin"})
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'1' * 64}\nsize 5\n"
    (project / "gone.bin").write_text(pointer)
    track = "git lfs install; git lfs track '*.bin'; echo large > here.bin"
    verdict = judge(project, f"{track}; git add -A; git commit -qm files")
    assert outcome(verdict) == "pass"
    assert [note.partition(": ")[2] for note in verdict.notes if "LFS" in note] == ["gone.bin"]
