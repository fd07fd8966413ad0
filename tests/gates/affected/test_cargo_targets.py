from casel.gates.affected import cargo_targets
from casel.gates.contents import Contents
from casel.gates.verdicts.results import Case
from support import repository


def test_targets_of_one_name_need_both_their_crates(tmp_path):
    files = {f"{name}/Cargo.toml": f'[package]\nname = "{name}"\n' for name in "abc"}
    files |= dict.fromkeys(("a/src/bin/my-cli.rs", "b/tests/my_cli.rs", "c/src/lib.rs"), "")
    tree = Contents.of(str(repository(tmp_path / "project", files)), "HEAD")
    seen = cargo_targets.observed(tree, tree.text, [Case("my_cli::starts", "passed")])
    assert seen.needs["my_cli"] == {"read:a/src/bin/my-cli.rs", "read:b/tests/my_cli.rs"}
