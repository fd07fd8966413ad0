"""The words that status, diff, undo and redo take, and abbreviated ids."""

from casel.harness.actions import Action
from casel.harness.workspace import Workspace
from support import casel, casel_json, repository


def test_paths_and_abbreviations(tmp_path):
    root = repository(tmp_path / "work", {"src/a": "one\n"})
    ws = Workspace.open(root)
    for id, path in (("abc10000", "src/b"), ("abc20000", "c"), ("d0000000", "casel.toml")):
        ws.execute(Action("write", path=path, content="# text\n", id=id))

    for command in ("show", "undo", "redo", "diff", "approve", "deny", "stop"):
        done = casel(root, command, "abc")
        assert done.returncode == 2
        assert "abc10000  write src/b\n  abc20000  write c" in done.stderr
    assert casel(root, "approve", "d").returncode == 2
    status = casel_json(root, "status")[1]
    assert [request["id"] for request in status["pending"]] == ["d0000000"]
    assert "  created  src/b\nwaiting for you" in casel(root, "status").stdout

    assert casel(root / "src", "diff", "--", "b").stdout.startswith("diff --git a/src/b b/src/b\n")
    for words in (["--"], ["--", ""], ["--to", ""], ["abc1", "--to", "abc2"], ["--to", "f"]):
        assert casel(root, "undo", *words).returncode == 2
    done = casel(root, "undo", "--to", "abc1^", "--", ":!c")
    assert done.stdout.endswith("\n  deleted  src/b\n")
    failed = casel(root, "exec", "-c", "touch made; false").stderr
    assert casel(root, *failed.split("`")[1].split()[1:]).stdout.endswith("created  made\n")
    assert casel(root, "approve", "d000").returncode == 0
    assert sorted(path.name for path in root.glob("[!.]*")) == ["c", "casel.toml", "made", "src"]
