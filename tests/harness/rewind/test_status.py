"""What `status` lists and `diff` prints."""

import json
import time

import pytest

from casel.harness.actions import Action
from casel.harness.journal import space
from casel.sandboxes.errors import FailedError
from checkouts import files
from support import sh

ODD_FILES = r"""
printf 'x\r\ny\r\n' > crlf; printf 'no end' > open; printf '\0\1\2' > blob; echo 1 > tool
ln -s a link; ln -s a was-link; echo 2 > to-link; echo 3 > to-folder; mkdir to-file
echo 4 > to-file/in; seq 50 > old-name; : > empty; printf 'caf\351\n' > latin
git add -A; git commit -qm odd
"""
ODD_CHANGES = r"""
printf 'x\r\nz\r\n' > crlf; printf 'still no end' > open; printf '\0\3' > blob; chmod +x tool
ln -sfn poem link; rm was-link; echo 5 > was-link; rm to-link; ln -s a to-link
rm to-folder; mkdir to-folder; echo 6 > to-folder/in; rm -r to-file; echo 7 > to-file
mv old-name 'new name'; rm empty; : > blank; printf 'th\351\n' >> latin; printf '\0new' > new-blob
for name in $'two\nlines' $'tab\t"quote"\\' $'\xff' ' space ' -dash é; do echo 8 > "./$name"; done
"""


@pytest.mark.parametrize("hash_name", ["sha1", pytest.param("sha256", marks=pytest.mark.slow)])
def test_git_applies_the_diff_both_ways(project, home, hash_name):
    sh(project.root, f"rm -rf .git; git init -q --object-format={hash_name}; {ODD_FILES}")
    sh(home, "git config --global diff.noprefix true; git config --global color.ui always")
    before = files(project.root)
    project.run(ODD_CHANGES)
    after, diff = files(project.root), project.diff()
    assert b"rename from old-name" in diff
    project.apply(diff, "-R")
    assert files(project.root) == before
    assert project.changes() == {}
    project.apply(diff)
    assert files(project.root) == after


def test_the_persons_edits_are_not_in_it(project):
    sh(project.root, "echo before >> a; echo mine > mine")
    project.run("echo agent 1 >> a; echo made > new; echo x > gone; printf '\\0a' > blob")
    sh(project.root, "echo between >> a; echo added >> new; rm gone; printf '\\0b' > blob")
    project.run("echo agent 2 >> a; sed -i 's/^line [15]$/agent/' poem; mv docs/guide moved")
    sh(project.root, "echo after >> a; sed -i '2s/.*/person/' poem; echo more >> moved")

    found = project.summary()
    kinds = {"a": "modified", "poem": "modified", "new": "created", "moved": "created"}
    assert dict(found.changes) == {**kinds, "docs/guide": "deleted"}
    assert found.also_edited == sorted(kinds)
    assert [note.split(",")[0] for note in found.notes] == ["left out blob"]
    project.apply(project.diff(), "-R")
    assert project.text("a") == "one\nbefore\nbetween\nafter\n"
    assert project.text("poem").split("\n")[1:6] == ["person", *(f"line {n}" for n in range(2, 6))]
    assert (project.text("new"), project.text("docs/guide")) == ("added\n", "read me\nmore\n")


def test_a_version_that_is_not_stored_is_found_elsewhere(project):
    line = "head -c 1100000 /dev/zero | tr '\\0' x; echo"
    project.run(f"({line}) > appended; ({line} y) > committed; git add committed")
    sh(project.root, "echo mine >> appended; sed -i '1i mine' committed")
    project.apply(project.diff(), "-R")
    assert project.text("appended") == project.text("committed") == "mine\n"


def test_commits_and_ignored_files_count_and_tools_files_do_not(project):
    first = project.run("echo two >> a; git commit -qam two; echo KEY=1 > .env")
    made = "dist/app.js node_modules/p/i.js docs/__pycache__/m.pyc"
    project.run(f"for f in {made}; do mkdir -p $(dirname $f); echo 1 > $f; done; echo b > b")
    found = project.summary()
    assert dict(found.changes) == {".env": "created", "a": "modified", "b": "created"}
    assert found.left_out == {"dist/": 1, "docs/__pycache__/": 1, "node_modules/": 1}
    assert found.refs == [("refs/heads/main", *sh(project.root, "git rev-parse @~ @").split())]
    assert project.changes(paths=("dist",)) == {"dist/app.js": "created"}
    assert list(project.changes(since=first[:6])) == ["b"]
    assert list(project.changes(since=f"{first}^", except_paths=(".env",))) == ["a", "b"]
    assert list(project.changes(id=first)) == [".env", "a"]


def test_a_checkpoint_of_the_watch_is_the_persons_unless_it_is_named(project):
    def save(name):
        before = project.ws.capture([name])
        (project.root / name).write_text("saved in an editor\n")
        return project.ws.record(Action("import", content="edit"), before).id

    start, checkpoint = project.run("touch b"), save("c")
    project.run("touch d"), save("e")
    assert list(project.changes()) == ["b", "d"]
    assert [c.path for c in project.undo(since=start, dry_run=True).changes] == ["d"]
    assert [c.path for c in project.undo(since=checkpoint).changes] == ["d", "e"]


def test_old_committed_work_and_expired_work_are_left_out_with_a_note(project):
    journal, old = project.ws.journal, project.run("touch old")
    project.run("touch middle"), project.run("touch new")
    event = json.loads(journal.database.row("SELECT event FROM events WHERE id = ?", old)[0])
    aged = json.dumps({**event, "time": time.time() - 3 * 86400})
    journal.database.change("UPDATE events SET event = ? WHERE id = ?", aged, old)
    assert list(project.changes()) == ["middle", "new"]
    assert project.summary().notes == ["left out 1 older action: see `--all`"]
    assert list(project.changes(whole_journal=True)) == ["middle", "new", "old"]
    sh(project.root, "GIT_COMMITTER_DATE=2020-01-01T00:00 git commit -q --amend --no-edit")
    assert "old" in project.changes()

    with space.alone(journal):
        space.clear(journal)
    assert list(project.changes()) == ["new"]
    assert "2 actions whose versions were cleared" in project.summary().notes[0]
    for use in (project.summary, project.undo):
        with pytest.raises(FailedError, match=f"no longer reaches back to {old}"):
            use(since=old)
    assert (project.root / "new").exists()
