from casel.gates.checks.checkout import kept_folder, remove_kept
from casel.harness.workspace import Workspace
from casel.sandboxes.files import slot
from gate_support import judge, quick_project


def test_only_the_checkouts_that_are_not_in_use_are_freed(tmp_path):
    project = quick_project(tmp_path)
    state = Workspace.open(project).state
    with slot(str(kept_folder(state))):
        judge(project)
        assert (kept_folder(state) / "1/files/value").exists()
        remove_kept(state)
        assert [path.name for path in kept_folder(state).iterdir() if path.is_dir()] == ["0"]
    assert judge(project, "touch new").verdict == "pass"
