"""The manual is run, or held against the code, wherever it can be."""

import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

from casel.agents.batch.plan import Plan
from casel.cli.dispatch import parser_for
from casel.cli.main import COMMANDS
from casel.harness.settings import Settings
from casel.harness.settings.user import UserSettings
from casel.harness.settings.validate import read_toml
from runs import CALC, COMPLETE, DONE, FIX, TESTS, reply, server, told
from support import need_overlay, repository, sh

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language=r"\w*"):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [text for named, text in found if re.fullmatch(language, named)]


@pytest.fixture
def calc(tmp_path):
    files = {"calc.py": CALC, "test_calc.py": TESTS, ".gitignore": "__pycache__/\n"}
    return repository(tmp_path / "calc", files)


@pytest.mark.slow
def test_the_readmes_uses_work_as_typed(calc, monkeypatch):
    need_overlay()
    setting_up, under_an_agent, in_ci, merging = blocks(README, "sh")
    sh(calc, setting_up)
    assert "it works" in sh(calc, f"{under_an_agent}casel doctor")

    answers = reply(FIX, COMPLETE), reply(DONE), reply(COMPLETE)
    with server(*answers) as (url, requests):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "a-key")
        assert "1 of 1 milestone closed" in sh(calc, in_ci)
    assert "Make the failing tests pass" in str(requests[0]), told(requests[0])

    sh(calc, "git branch my-feature $(git for-each-ref --format='%(refname)' refs/heads/casel)")
    sh(calc, merging)
    assert "//" not in sh(calc, "git show main:calc.py")


@pytest.mark.slow
def test_the_recording_shows_real_output(tmp_path):
    def words(picture):
        text = " ".join(
            row.text or "" for row in ElementTree.fromstring(picture).findall("{*}text")
        )
        return re.sub(r"[0-9a-f]{8,}|[0-9.]+ s\)", "_", text).split()

    need_overlay()
    script = runpy.run_path(ROOT / "docs/recording.py")
    (folder := tmp_path / "recording").mkdir()
    now = words(script["draw"](script["record"](folder)))
    assert {"held", "review", "pass"} <= set(now)
    assert now == words(script["PICTURE"].read_text()), "run `python docs/recording.py`"


def test_the_readmes_everyday_loop_shows_real_output(tmp_path):
    need_overlay()
    files = {"calc.py": "def mean(xs):\n    return sum(xs) / len(xs)\n", "legacy.py": ""}
    root, ids = repository(tmp_path / "calc", files), {}
    for step in blocks(README, "console")[0].split("$ ")[1:]:
        typed, _, shown = step.partition("\n")
        for written, real in ids.items():
            typed = typed.replace(written[:4], real[:4])
        said = sh(root, f"{{ {typed}; }} 2>&1")
        ids |= zip(*(re.findall("[0-9a-f]{8}", text) for text in (shown, said)), strict=True)
        for written, real in ids.items():
            said = said.replace(real, written)
        assert said == shown
    assert (root / "legacy.py").exists()


def test_the_python_example(calc):
    (example,) = blocks(ROOT / "docs/commands.md", "python")
    said = subprocess.check_output([sys.executable, "-c", example], cwd=calc, text=True)
    assert said.startswith("committed") and "greeting.txt" in said
    assert not (calc / "greeting.txt").exists()


def test_each_documented_command_line_parses():
    lines = [line for page in PAGES for text in blocks(page) for line in text.splitlines()]
    typed = [found[1] for line in lines if (found := re.match(r"(?:\$ )?casel (\w.*)", line))]
    assert len(typed) > 30
    for line in typed:
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        name, *words = lexer
        end = next((n for n, word in enumerate(words) if word[:1] in list("&|<>")), None)
        parser_for(name).parse_args(words[:end])


def test_each_documented_toml_file_is_valid():
    texts = [text for page in PAGES for text in blocks(page, "toml")]
    assert len(texts) >= 5
    for text in texts:
        tables = tomllib.loads(text)
        if "notify" in tables:
            read_toml(UserSettings, text.encode(), "the example")
        elif "mcp_servers" not in tables:  # Codex's own file
            read_toml(Plan if "job" in tables else Settings, text.encode(), "the example")


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_architecture_page_names_files_that_exist():
    named = re.findall(
        r"`([a-z_/]+(?:\.py|\.toml|/))`", (ROOT / "docs/architecture.md").read_text()
    )
    folder = ROOT
    for name in named:
        if "/" in name:
            folder = ROOT / name.rpartition("/")[0]
        if name != "casel.toml" and not name.endswith("/"):
            assert (folder / Path(name).name).exists(), name
    assert len(named) > 50


def test_each_page_and_command_is_listed():
    assert all(f"(docs/{page.name})" in README.read_text() for page in PAGES[1:])
    listed = (ROOT / "docs/commands.md").read_text()
    assert [name for name in COMMANDS if f"`casel {name}`" not in listed] == []


def test_each_flag_is_documented():
    actions = (action for name in COMMANDS for action in parser_for(name)._actions)
    flags = {action.option_strings[-1] for action in actions if action.option_strings}
    assert [flag for flag in flags if not re.search(rf"{flag}\b", MANUAL)] == []


def test_each_setting_is_documented():
    def keys(kind):
        for inner in getattr(kind, "__args__", ()):
            yield from keys(inner)
        for key in getattr(kind, "_fields", ()):
            yield key
            yield from keys(kind.__annotations__[key])

    found = set(keys(Settings))
    assert {"max_turns", "ports", "criteria"} <= found
    assert [key for key in found if not re.search(rf"[`\[.]{key}[`\]. ]|{key} = ", MANUAL)] == []
