"""Both sides of the platform module keep the same promises."""

import ctypes
import os
import socket
import subprocess
import sys
import time

import pytest

from casel.sandboxes.system import darwin, linux
from support import need_linux


@pytest.fixture(params=["linux", "darwin"])
def system(request, monkeypatch):
    if request.param == "linux":
        need_linux()
        return linux
    if sys.platform != "darwin":
        monkeypatch.setattr(darwin, "_libc", ctypes.CDLL(request.getfixturevalue("libsystem")))
    return darwin


def test_both_sides_define_the_same_names():
    def own(module):
        found = {
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        }
        return {name for name in found | set(filter(str.isupper, vars(module))) if name[0] != "_"}

    assert own(linux) == own(darwin) >= {"is_open", "MAX_PATH_BYTES"}


def test_it_knows_who_has_a_file_open_and_how(system, tmp_path):
    paths = [tmp_path / name for name in ("closed", "read", "written")]
    for path in paths:
        path.write_text("text")
    with open(paths[1]) as reading, open(paths[2], "a") as writing:
        holder = subprocess.Popen(["sleep", "60"], cwd=tmp_path, stdin=reading, stdout=writing)
    try:
        time.sleep(0.02)  # file times lag behind the clock
        paths[0].touch()
        found = [
            [system.is_open(str(p), p.stat(), writes) for writes in (False, True)] for p in paths
        ]
        assert found == [[False, False], [True, False], [True, True]]
        assert system.holders(paths[2].stat()) == [holder.pid]
        assert os.path.realpath(tmp_path) in system.working_folders()
    finally:
        holder.kill()
        holder.wait()


def test_a_clone_is_a_new_file_of_today(system, tmp_path):
    (original := tmp_path / "original").write_text("text")
    os.utime(original, (1, 1))
    original.chmod(0o444)
    with open(original) as source:
        descriptor, is_clone = system.create_clone(source.fileno(), f"{tmp_path}/copy", 0o600)
        with open(descriptor, "r+") as copy:
            assert copy.read() == ("text" if is_clone else "")
            copy.write("more")
            copy.flush()
            system.sync(descriptor)
            found = os.fstat(descriptor)
        with pytest.raises(FileExistsError):
            system.create_clone(source.fileno(), f"{tmp_path}/copy", 0o600)
        os.close(system.create_clone(source.fileno(), f"{tmp_path}/untouched", 0o600)[0])
    assert is_clone or system is linux
    assert (found.st_mode & 0o777, original.read_text()) == (0o600, "text")
    assert (tmp_path / "untouched").stat().st_mtime > 1


def test_it_reaches_a_socket_at_a_long_path_and_lists_ports(system, tmp_path, monkeypatch):
    (folder := tmp_path / ("long" * 40)).mkdir()
    monkeypatch.chdir(folder)
    with (
        socket.create_server("socket", family=socket.AF_UNIX) as server,
        socket.socket(socket.AF_UNIX) as client,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        monkeypatch.chdir("/")
        system.connect_in(client, str(folder), "socket")
        server.accept()[0].close()
        assert listener.getsockname()[1] in system.listening_ports()
    assert len(system.boot_id().strip()) == 36
