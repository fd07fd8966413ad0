"""The journal stays under its cap, and only `gc --all` drops the only copy of anything."""

from casel.harness.workspace import Workspace
from casel.sandboxes.files import tree_size
from support import casel, casel_json, sh

BUILD = "head -c 400000 /dev/urandom > dist/app.js"


def test_the_cap_takes_old_actions_and_spares_only_copies(checkout):
    (checkout / "casel.toml").write_text("[journal]\nmax_megabytes = 2")
    workspace = Workspace.open(checkout)
    deletion = workspace.execute("rm todo.txt", confirm=lambda _: True)
    held = workspace.execute("rm local.db")
    builds = [workspace.execute(BUILD) for _ in range(12)]
    assert tree_size(workspace.journal.store.folder) < 2_500_000
    assert "cleared" in casel(checkout, "undo", builds[0].id).stderr
    workspace.undo(builds[-1].id)
    workspace.undo(deletion.id)
    assert "morning" in (checkout / "todo.txt").read_text()
    assert workspace.approve(held.id).status == "committed"


def test_only_copies_past_the_cap_get_a_warning_and_go_by_gc_all(checkout):
    (checkout / "casel.toml").write_text("[journal]\nmax_megabytes = 1")
    sh(checkout, "head -c 3000000 /dev/urandom > recording")
    assert "casel gc --all" in casel(checkout, "exec", "--yes", "-c", "rm recording").stderr
    held = casel_json(checkout, "exec", "-c", "rm todo.txt")[1]
    assert casel_json(checkout, "gc")[1]["kept_bytes"] > 3_000_000
    assert casel_json(checkout, "gc", "--all")[1]["kept_bytes"] < 1_000_000
    assert casel(checkout, "approve", held["id"]).returncode == 0
    assert casel(checkout, "undo").returncode == 0
    assert "morning" in (checkout / "todo.txt").read_text()
