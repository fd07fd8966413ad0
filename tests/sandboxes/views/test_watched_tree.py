import ctypes
import mmap
import os
import random
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from casel.sandboxes.views.watched_tree import WatchedTree
from support import need_overlay, sh


@pytest.fixture
def root(tmp_path):
    sh(tmp_path, "mkdir -p work/lib work/.git; echo a > work/lib/a; echo b > work/b")
    return tmp_path / "work"


def follow(root):
    """Each call gives the changes since the one before."""
    tree = WatchedTree(str(root))
    paths, position = tree.changed_since("")
    assert paths is None

    def changes():
        nonlocal position
        paths, position = tree.changed_since(position)
        return paths

    return changes


def snapshot(root):
    found = {}
    for folder, folders, files in os.walk(root):
        for name in (*folders, *files):
            path = Path(folder, name)
            content = path.read_bytes() if name in files and not path.is_symlink() else None
            found[str(path.relative_to(root))] = (path.lstat().st_mode, content)
    return found


def missed(before, after, paths):
    different = {path for path in {*before, *after} if before.get(path) != after.get(path)}
    different -= {path.removesuffix("/.") for path in paths}
    return {path for path in different if not paths & set(map(str, Path(path).parents))}


def change_something(root, chance):
    def somewhere():
        return root.joinpath(*chance.choices("xyz", k=chance.randint(1, 3)))

    one, other = somewhere(), somewhere()
    steps = [
        lambda: one.mkdir(parents=True),
        lambda: one.write_bytes(chance.randbytes(8)),
        lambda: one.write_bytes(chance.randbytes(8)),
        lambda: one.rename(other),
        lambda: one.rename(root.parent / "away"),
        lambda: (root.parent / "away").rename(one),
        lambda: ctypes.CDLL(None).renameat2(0, bytes(one), 0, bytes(other), 2),  # swaps them
        lambda: one.chmod(chance.choice([0o700, 0o755])),
        lambda: shutil.rmtree(one),
        one.unlink,
    ]
    with suppress(OSError):
        chance.choice(steps)()


def test_it_names_what_changed_and_nothing_else(root):
    changes = follow(root)
    sh(root, "cat b lib/a; ls -R")
    assert changes() == set()
    sh(root, r"echo more >> lib/a; mv b c; touch .git/HEAD $'\xff'")
    assert changes() == {"lib/a", "b", "c", ".git/HEAD", os.fsdecode(b"\xff")}
    assert changes() == set()


def test_each_position_keeps_its_meaning(root):
    tree = WatchedTree(str(root))
    first = tree.changed_since("")[1]
    (root / "one").touch()
    second = tree.changed_since(first)[1]
    (root / "two").touch()
    assert tree.changed_since(second)[0] == {"two"}
    assert tree.changed_since(first)[0] == {"one", "two"}
    foreign = WatchedTree(str(root)).changed_since("")[1]
    for unknown in (foreign, "nonsense", f"{first}99"):
        assert tree.changed_since(unknown)[0] is None


def test_a_new_or_moved_folder_is_reported_whole_and_then_watched(root):
    changes = follow(root)
    sh(root, "mkdir -p new/deep; touch new/deep/file; mv lib moved")
    assert changes() == {"new", "lib", "moved"}
    sh(root, "touch new/deep/file moved/a")
    assert changes() == {"new/deep/file", "moved/a"}


def test_links_do_not_hide_a_change(root):
    sh(root, "ln -s lib alias; ln -s lib other; ln b lib/twin")
    changes = follow(root)
    sh(root, "echo more >> alias/a; echo more >> b")
    assert changes() == {"lib/a", "b", "lib/twin"}


def test_a_write_through_a_memory_map_shows_once_it_is_closed(root):
    changes = follow(root)
    with (root / "b").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] = 0
    assert changes() == {"b"}


def test_lost_events_mean_a_scan(root):
    changes = follow(root)
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
        os.utime(root / ("b", "lib/a")[number % 2])
    (root / "late").touch()
    assert changes() is None
    (root / "later").touch()
    assert changes() == {"later"}


def test_with_too_few_watches_it_gives_all_back(root):
    tree = WatchedTree(str(root), most_watches=4)
    position = tree.changed_since("")[1]
    sh(root, "mkdir -p one/two")
    assert tree.changed_since(position) == (None, "")
    assert tree.descriptors() == []


def test_a_replaced_workspace_means_a_scan(root):
    changes = follow(root)
    sh(root.parent, "mv work old; cp -r old work")
    assert changes() is None
    (root / "b").touch()
    assert changes() == {"b"}


def test_a_new_mount_means_a_scan_and_an_unknown_file_system_always_does(root):
    need_overlay()
    script = """if True:
        import os
        from casel.sandboxes.views.watched_tree import WatchedTree
        tree, position = WatchedTree(os.getcwd()), ""
        for step in (":", "mount -t tmpfs x lib", "touch lib/new", "mount -t ramfs x lib", ":"):
            assert os.system(step) == 0
            paths, position = tree.changed_since(position)
            print(paths)
    """
    said = subprocess.check_output(["unshare", "-Urm", sys.executable, "-c", script], cwd=root)
    assert said.decode().split() == ["None", "None", "{'lib/new'}", "None", "None"]


@pytest.mark.parametrize("seed", range(5))
def test_no_random_change_is_missed(root, seed):
    chance, changes, before = random.Random(seed), follow(root), snapshot(root)
    for _ in range(150):
        for _ in range(chance.randint(1, 8)):
            change_something(root, chance)
        after = snapshot(root)
        assert not missed(before, after, changes())
        before = after


def test_no_folder_stays_unwatched_after_changes_that_race_with_questions(root):
    chance, changes = random.Random(0), follow(root)
    for _ in range(20):
        writer = threading.Thread(
            target=lambda: [change_something(root, chance) for _ in range(200)]
        )
        writer.start()
        while writer.is_alive():
            changes()
        changes()
        before = snapshot(root)
        for folder, _, _ in os.walk(root):
            Path(folder, "probe").write_bytes(chance.randbytes(8))
        assert not missed(before, snapshot(root), changes())


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read any folder")
def test_a_folder_that_cannot_be_watched_is_always_reported(root):
    (root / "lib").chmod(0o300)
    changes = follow(root)
    assert changes() == changes() == {"lib"}
    (root / "lib").chmod(0o700)
    assert changes() == {"lib", "lib/."}
    (root / "lib/a").touch()
    assert changes() == {"lib/a"}
