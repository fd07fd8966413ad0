import os
import random
import shutil
import stat

import pytest

from casel.sandboxes.folders import Folders
from casel.sandboxes.views.listing import scan
from casel.sandboxes.views.mirror import mirrors_in


def content(top):
    found = {}
    for path, stamp in scan(str(top)).items():
        full = f"{top}/{path}"
        if stat.S_ISLNK(stamp[0]):
            found[path] = os.readlink(full)
        elif stat.S_ISREG(stamp[0]):
            with open(full, "rb") as file:
                found[path] = stamp[0], file.read()
        else:
            found[path] = "folder"
    return found


def change_something(chance, top, elsewhere):
    path = os.path.join(top, *chance.choices("ab", k=chance.randint(1, 3)))
    folder = os.path.dirname(path)
    if os.path.realpath(folder) != folder or not os.path.isdir(folder):
        return
    kind = chance.choice(["file", "file", "folder", "folder", "link", "nothing", "rename"])
    if kind == "rename" and os.path.lexists(path) and not os.path.lexists(f"{path}2"):
        os.rename(path, f"{path}2")
    elif os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
    if kind == "file":
        with open(path, "w") as file:
            file.write(chance.choice("xyz"))
    elif kind == "folder":
        os.makedirs(f"{path}/a")
    elif kind == "link":
        os.symlink(elsewhere, path)


@pytest.mark.parametrize("with_feed", [False, True])
def test_a_copy_follows_its_source_whatever_a_command_did_to_it(request, tmp_path, with_feed):
    if with_feed:
        request.getfixturevalue("resident")
    source, elsewhere, state = (tmp_path / name for name in ("source", "elsewhere", "state"))
    for folder in (source, elsewhere / "a", state):
        folder.mkdir(parents=True)
    folders, chance = Folders(str(source), str(state), str(state)), random.Random(7)
    for _ in range(25):
        for _ in range(6):
            change_something(chance, str(source), elsewhere)
        with mirrors_in(str(state), folders) as (mirror,):
            mirror.update(mirror.source_differences())
            before = content(mirror.copy)
            assert before == content(source)
            with mirror.changed_by_command() as differences:
                for _ in range(3):
                    change_something(chance, mirror.copy, elsewhere)
            after = content(mirror.copy)
        changed = {p for p in before.keys() | after.keys() if before.get(p) != after.get(p)}
        assert changed <= {difference.path for difference in differences}
    assert content(elsewhere) == {"a": "folder"}


def test_a_container_has_its_own_environments_but_shares_sources_of_the_same_name(tmp_path):
    for name in ("venv/pyvenv.cfg", "src/venv/make.py"):
        (tmp_path / "source" / name).parent.mkdir(parents=True)
        (tmp_path / "source" / name).touch()
    folders = Folders(str(tmp_path / "source"), str(tmp_path), str(tmp_path))
    with mirrors_in(str(tmp_path), folders, own_dependencies=True) as (mirror,):
        mirror.update(mirror.source_differences())
        assert sorted(scan(mirror.copy)) == ["src", "src/venv", "src/venv/make.py"]
