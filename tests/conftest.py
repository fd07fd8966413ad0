import gc
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

pytest_plugins = ["backends", "folding_disk", "go_cache", "live", "mac_stand_in"]

# Commands may write to /tmp, which tests of the other protections must not meet.
os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/var/tmp")
# As on most users' machines. Without bytecode, each start of casel would also compile it anew.
for variable in ("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"):
    os.environ.pop(variable, None)
sys.dont_write_bytecode = False
# Such as GIT_DIR, when the tests are started by a hook.
for variable in [name for name in os.environ if name.startswith("GIT_")]:
    del os.environ[variable]
os.environ["GIT_CONFIG_NOSYSTEM"] = "1"
# A background job ignores SIGINT and `nohup` SIGHUP, and so would the commands that tests signal.
signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)
# Toolchains must stay findable after HOME is replaced.
for variable, folder in (("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")):
    if (Path.home() / folder).is_dir():
        os.environ.setdefault(variable, str(Path.home() / folder))
# The fixture `resident` turns it on.
os.environ["CASEL_RESIDENT"] = "0"

if sys.platform == "darwin":  # the tests' own shell text is written for GNU's tools
    homebrew = Path(os.environ.get("HOMEBREW_PREFIX", "/opt/homebrew"))
    for tools in homebrew.glob("opt/*/libexec/gnubin"):
        os.environ["PATH"] = f"{tools}:{os.environ['PATH']}"

# Besides those that ask for bubblewrap or for `need_linux`.
_LINUX_ONLY = (
    *("tests/cli/resident/", "tests/soak/", "tests/harness/pipeline/test_temporary.py"),
    *(f"tests/sandboxes/views/test_{name}.py" for name in ("feed", "kept_copy", "watched_tree")),
    "tests/harness/journal/test_apply.py::test_the_state_may_be_on_another_file_system",
)
_TESTS = itertools.count()


def pytest_sessionstart():
    gc.set_threshold(50_000)


def pytest_collection_finish():
    """What was imported stays to the end, so the garbage collector need not look at it."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A case that runs on several backends is quick only on the first, and never in a container."""
    first = {}
    for item in items:
        backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        if backend and (first.setdefault(item.function, backend) != backend or backend == "docker"):
            item.add_marker(pytest.mark.slow)
        if sys.platform != "linux" and item.nodeid.startswith(_LINUX_ONLY):
            item.add_marker(pytest.mark.skip(reason="needs Linux"))


@pytest.fixture(autouse=True, scope="session")
def without_plugins():
    """The little projects that tests gate need none. Set any earlier, it would disable xdist."""
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"


@pytest.fixture
def tmp_path(request, tmp_path_factory):
    """Removed at once unless the test fails: on the disk, a run's files take minutes to remove.

    pytest's own setting for that would give the next test the same path.
    """
    folder = tmp_path_factory.mktemp(f"t{os.getpid()}-{next(_TESTS)}", numbered=False)
    failed = request.session.testsfailed
    yield folder
    if request.session.testsfailed == failed:
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a home and a state folder of its own."""
    from support import GIT_IDENTITY  # only now that the variables are set

    folder = tmp_path / "home"
    folder.mkdir()
    (folder / ".gitconfig").write_text(GIT_IDENTITY)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("CASEL_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    for name in list(os.environ):
        if name.startswith(("XDG_", "GITHUB_", "OPENAI_", "ANTHROPIC_")) or name == "CASEL_AGENT":
            monkeypatch.delenv(name)
    return folder


@pytest.fixture
def resident(home, monkeypatch):
    """Lets casel start its resident processes, and stops them after the test."""
    from casel.sandboxes.daemon import stop_all

    monkeypatch.delenv("CASEL_RESIDENT")
    yield
    assert stop_all(os.environ["CASEL_HOME"]) == []
