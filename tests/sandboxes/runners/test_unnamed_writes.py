"""Writes beyond the workspace that a command makes without naming them."""


def test_a_write_through_a_link_to_a_private_folder_is_named(live, site, tmp_path):
    target = f"/var/tmp/{tmp_path.parent.name}-{tmp_path.name}.txt"
    (site / "out").symlink_to(target)
    [note] = live.execute("echo result > out").notes
    assert note.startswith(f"{target} was changed in the sandbox only")
    assert not (site / "out").exists()


def test_an_installer_may_rewrite_its_shims_in_the_sandbox_only(live, site, home, monkeypatch):
    (shims := home / ".pyenv/shims").mkdir(parents=True)
    monkeypatch.setenv("PATH", str(shims), prepend=":")
    (site / "install.sh").write_text("touch ~/.pyenv/shims/new\n")
    assert live.execute("sh install.sh").exit_code == 0
    assert list(shims.iterdir()) == []
