"""`undo --to`, by path and by merge; and `redo` of what was never applied."""

import pytest

from casel.harness.actions import Action
from casel.harness.journal import space
from casel.harness.rewind import Selection
from casel.harness.rewind.merge import merged_text
from casel.harness.rewind.unapplied import HeldError
from casel.sandboxes.errors import CaselError, FailedError, RefusedError
from checkouts import state
from support import sh, wait_for


def test_it_follows_the_order_in_which_actions_were_applied(project):
    sh(project.root, "echo mine > mine")
    held = project.ws.execute("rm mine").id
    point, then = project.run("echo two >> a"), state(project.root)
    project.ws.approve(held)
    project.run("echo again > mine")
    project.ws.undo(point)
    now = state(project.root)
    planned = project.undo(since=point, dry_run=True)
    assert state(project.root) == now
    assert project.undo(since=point) == planned
    assert state(project.root) == then
    assert project.undo(since=point).ids == ()
    project.ws.redo()
    assert state(project.root) == now
    project.ws.redo()  # the earlier undo is next
    assert project.text("a") == "one\ntwo\n"


def test_paths_go_back_one_at_a_time(project):
    sh(project.root, "chmod 700 docs")
    states = [state(project.root)]
    id = project.run("echo two >> a; mkdir -p d/e; touch d/e/f d/g; rm -r docs; git add -A")
    states.append(state(project.root))
    project.run("touch later")
    with pytest.raises(FailedError, match="no change of typo"):
        project.undo(id=id, paths=("a", "typo"))
    project.undo(paths=("d/e/f", "docs/guide"))
    assert sh(project.root, "ls d; stat -c %a docs") == "g\n700\n"
    assert list(project.changes()) == ["a", "d/g", "later"]
    project.run("echo mine >> docs/guide"), project.ws.undo()
    project.ws.redo(), project.ws.undo()
    project.undo(id=id, paths=("",))
    assert "D  docs/guide" in sh(project.root, "git status --short")
    project.undo(since=f"{id}^")
    assert state(project.root) == states[0]
    project.ws.redo(), project.ws.redo(id), project.undo(since=id)
    assert state(project.root) == states[1]


def test_a_merge_keeps_the_persons_edits_and_redo_is_exact(project):
    start = project.run("touch first")
    project.run("sed -i 's/^line 2$/agent/' poem; echo two >> a; git add a")
    sh(project.root, "sed -i 's/^line 3$/person/' poem; echo mine > mine; git add mine")
    project.run("sed -i 's/^line 9$/agent/' poem; git mv docs/guide guide")
    sh(project.root, "chmod +x poem; echo more >> guide")
    now = state(project.root)
    with pytest.raises(FailedError, match="--merge"):
        project.undo(since=start)
    project.undo(since=start, merge=True)
    assert sh(project.root, "git status -s") == " M docs/guide\nA  mine\n M poem\n?? first\n"
    changed = sh(project.root, "git diff -U0 | grep -E '^([-+][a-z]|new mode)'")
    assert changed == "+more\nnew mode 100755\n-line 3\n+person\n"
    with space.alone(project.ws.journal):
        space.clear(project.ws.journal)
    project.ws.redo()
    assert state(project.root) == now


def test_redo_leaves_what_the_person_had_taken_back_unless_it_is_named(project):
    id = project.run("echo two >> a; echo new > new; mkdir d; echo e > d/e; rm -r docs")
    whole = state(project.root)
    sh(project.root, "rm -r d; git checkout -q a docs")
    now = state(project.root)
    assert project.undo().changes == (("new", "deleted"),)
    assert project.ws.redo().changes == (("new", "created"),)
    assert state(project.root) == now
    project.undo(id=id), project.ws.redo(id)
    assert state(project.root) == whole


def test_a_real_conflict_changes_nothing(project):
    id = project.run("sed -i 's/^line 2$/agent/' poem; echo two >> a; echo new > new")
    sh(project.root, "sed -i 's/^agent$/person/' poem; echo mine >> new")
    now = state(project.root)
    for dry_run in (True, False):
        with pytest.raises(FailedError, match=r"new \(.*poem \(the same lines.*cannot be merged"):
            project.undo(merge=True, dry_run=dry_run)
    assert state(project.root) == now
    assert project.undo(id=id, except_paths=("poem", "new")).changes == (("a", "modified"),)


@pytest.mark.parametrize(
    ("base", "theirs", "wanted", "result", "is_clean"),
    [
        ("a b ", "a b c ", "a ", "a c ", True),
        ("a b c ", "A b c ", "a B c ", "A B c ", True),
        ("a b ", "a b c ", "a", "a c ", True),
        ("a b", "z a b", "a", "z a", True),
        ("a b c ", "a B c ", "a B c ", "a B c ", True),
        ("a b c d ", "a d ", "a b d ", "a d ", True),
        ("a b c ", "a X c ", "a Y c ", "a X c ", False),
        ("a b c d ", "a b X c d ", "a d ", "a X d ", False),
        ("a c ", "a X c ", "a b c ", "a X b c ", False),
    ],
)
def test_the_merge_of_lines(base, theirs, wanted, result, is_clean):
    *texts, expected = (t.replace(" ", "\n").encode() for t in (base, theirs, wanted, result))
    assert merged_text(*texts) == (expected, is_clean)


@pytest.mark.parametrize("hash_name", ["sha1", pytest.param("sha256", marks=pytest.mark.slow)])
def test_staging_between_actions_is_noticed_and_pruned_commits_come_back(project, hash_name):
    sh(project.root, f"rm -rf .git; git init -q --object-format={hash_name}; git add -A")
    sh(project.root, "git commit -qm start")
    for branch in ("main", "side"):  # each gets a commit that only it has
        sh(project.root, f"git update-ref refs/heads/x-{branch} $(git commit-tree -m {branch} @:)")
    start, then = project.run("touch first"), state(project.root)
    project.run("git branch -D x-main; echo two >> a; git add a")
    project.run("git branch -D x-side; echo three >> a; git add a")
    sh(project.root, "git reflog expire --expire=now --all; git gc -q --prune=now")
    project.undo(since=start)
    assert state(project.root) == then

    project.ws.redo()
    sh(project.root, "git update-index --chmod=+x poem")
    project.run("git add first")
    with pytest.raises(FailedError, match=r"\.git/index"):
        project.undo(since=start)


def test_a_persons_commit_is_never_dropped(project):
    start = project.run("touch first")
    project.run("echo two >> a; git commit -qam two")
    sh(project.root, "git commit -q --allow-empty -m mine")
    with pytest.raises(FailedError, match=r"refs/heads/main.*`-- \.`"):
        project.undo(since=start, merge=True)
    project.undo(since=start, paths=("",))
    assert sh(project.root, "cat a; git log --format=%s") == "one\nmine\ntwo\nstart\n"


@pytest.mark.slow
def test_it_leaves_what_jobs_and_builds_write(project):
    start = project.run("touch first")
    project.run("mkdir dist; echo 1 > dist/app.js; echo two >> a")
    job = project.ws.execute("while sleep 0.05; do echo tick; done > out.txt &").job
    try:
        wait_for(lambda: project.text("out.txt"))
        sh(project.root, "echo 2 > dist/app.js")
        assert list(project.changes()) == ["a", "first"]
        assert project.undo(since=start).changes == (("a", "modified"),)
        assert project.ws.outcome(job).status == "running"
        assert project.ws.redo().changes == (("a", "modified"),)
        assert (project.text("dist/app.js"), project.text("out.txt")[:4]) == ("2\n", "tick")
    finally:
        project.ws.stop(job)


def test_a_failed_commands_changes_are_applied_and_undone_again(project):
    failed = project.ws.execute("echo out > out; git add out; git commit -qm out; false").id
    project.run("touch later")
    before = state(project.root)
    assert project.ws.redo(failed, dry_run=True).changes == (("out", "created"),)
    assert state(project.root) == before
    project.ws.redo(failed[:5])
    assert sh(project.root, "git fsck 2>&1; git log -1 --format=%s; git status -s") == (
        "out\n?? later\n"
    )
    with pytest.raises(FailedError, match="not undone"):
        project.ws.redo(failed)
    project.ws.undo()
    assert state(project.root) == before


def test_redo_is_no_way_around_anything(project, monkeypatch):
    ws = project.ws
    sh(project.root, "echo 'my only copy' > mine")
    denied = ws.execute("rm mine", confirm=lambda _: False)
    turned_down = [
        ws.execute("rm mine").id,
        denied.id,
        ws.execute("touch b", check=lambda *_: "red").id,
        ws.execute("touch b", permit=lambda _, paths: "no" if paths else None).id,
        ws.execute(Action(command="touch b; false", role="coder", run="r1")).id,
    ]
    loses = ws.execute("rm mine; false").id
    protected = ws.execute("echo '# x' > casel.toml", dry_run=True).id
    stale = ws.execute("echo two >> a; false").id
    agents = ws.execute(Action(command="touch b; false", role="claude")).id
    sh(project.root, "echo mine > a")
    before = state(project.root)
    for id in (loses, protected):
        with pytest.raises(HeldError):
            ws.redo(id)
    for is_agent in ("", "1"):
        monkeypatch.setenv("CASEL_AGENT", is_agent)
        for id in (*turned_down, loses, protected, stale):
            with pytest.raises(FailedError):
                ws.redo(id)
    with pytest.raises(RefusedError):
        ws.redo(agents)
    assert state(project.root) == before
    monkeypatch.delenv("CASEL_AGENT")
    assert ws.approve(loses).changes == (("mine", "deleted"),)
    assert not (project.root / "mine").exists()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["kill", "full disk"])
def test_a_merging_rewind_is_all_or_nothing(project, kind):
    from soak.faults import Fault, in_fork, in_process

    def call(method, *arguments, **keywords):
        return lambda: getattr(type(project.ws).open(project.root), method)(*arguments, **keywords)

    start = project.run("touch first")
    project.run("echo two >> a; mkdir d; echo b > d/b")
    project.run("rm -r docs")
    sh(project.root, "echo mine >> a")
    now, rewind = state(project.root), call("undo", Selection(since=start), merge=True)
    project.ws.journal.database._connection().close()  # none may be open at a fork
    assert not in_process(rewind).error
    then, faults = state(project.root), 0
    assert not in_process(call("redo")).error
    for at in range(1, 200, 4):
        result = in_fork(rewind, Fault(kind, at), None)
        assert not result.error or isinstance(result.error, CaselError | OSError)
        assert not in_process(call("outcome", start)).error  # the next command recovers
        if state(project.root) == then:
            assert not in_process(call("redo")).error
        assert state(project.root) == now
        if not result.met_fault:
            break
        faults += 1
    assert faults > 3


def test_only_the_innermost_folder_that_stays_is_named(project):
    project.run("mkdir -p d/e/f; touch d/e/f/agents")
    sh(project.root, "touch d/e/f/mine")
    assert project.undo().notes == ("d/e/f/ stays, as other files are in it now",)
