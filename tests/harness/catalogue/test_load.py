"""The shipped entries and the user's own. Their examples are routed, and never run."""

from collections import Counter
from pathlib import Path

import pytest

from casel.harness.catalogue.load import FOLDER
from casel.harness.router.route import Router
from casel.harness.settings import Settings
from casel.harness.settings.validate import read_toml
from casel.sandboxes.errors import UsageError
from support import casel_json, repository

FILES = sorted(Path(FOLDER).glob("*.toml"))
ACME = """
[[tool]]
name = "acme"
options = "--env"
default = "change"
credentials = ["~/.acme", "ACME_TOKEN"]
fetch = ["status|logs"]
download = ["export <out>"]
destroy = ["wipe"]
dry_run = ["ship --plan"]
"""


def tools_in(path):
    return read_toml(Settings, path.read_bytes(), path.name).tool


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_every_entry_has_examples_and_they_hold(tmp_path, situation, path):
    router, tools = Router(Settings(), str(tmp_path)), tools_in(path)
    assert [tool.name for tool in tools if not tool.examples] == []
    stated = {
        command: effect
        for tool in tools
        for effect, commands in tool.examples.items()
        for command in commands
    }
    assert {command: router.effect(command, situation) for command in stated} == stated


def test_no_program_has_two_entries():
    names = Counter(name for path in FILES for tool in tools_in(path) for name in tool.name.split())
    assert [name for name, entries in names.items() if entries > 1] == []


def test_a_damaged_cache_is_rebuilt(tmp_path):
    project = repository(tmp_path / "project", {"a.txt": "a\n"})
    (tmp_path / "state").mkdir()
    (tmp_path / "state/catalogue.cache").write_bytes(b"\xff\0 damaged")
    assert casel_json(project, "explain", "-c", "git push", fresh=True)[1]["mode"] == "approve"
    assert (tmp_path / "state/catalogue.cache").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("command", "mode", "reversibility"),
    [
        ("acme --env wipe status", "direct", "read-only"),
        ("acme ship --plan", "direct", "read-only"),
        ("acme export a.json", "sandbox", "reversible"),
        ("acme export ~/a.json", "approve", "compensable"),
        ("acme ship", "approve", "compensable"),
        ("timeout 9 acme --env prod wipe", "approve", "irreversible"),
    ],
)
def test_a_user_describes_a_tool_of_their_own(routing, command, mode, reversibility):
    route = routing(ACME)(command)
    assert (route.mode, route.assessment.reversibility) == (mode, reversibility)


def test_a_users_entry_adds_to_the_shipped_one(routing):
    route = routing('[[tool]]\nname = "make"\nrun = ["release"]\ndestroy = ["fresh"]')
    modes = [route(f"make {target}").mode for target in ("release", "fresh", "deploy")]
    assert modes == ["sandbox", "approve", "approve"]


def test_a_users_example_that_does_not_hold_is_an_error(routing):
    with pytest.raises(UsageError, match=r"'acme wipe' under examples\.fetch, .* say: destroy"):
        routing(ACME + 'examples.fetch = ["acme wipe"]')


@pytest.mark.parametrize(
    ("command", "network", "credentials"),
    [
        ("acme status | jq .", True, ("ACME_TOKEN", "~/.acme")),
        ("acme status; echo $ACME_TOKEN", True, ()),
        ("acme status; cat ~/.acme/key", True, ()),
        ("acme status; printenv", True, ()),
        ("acme status && npm ci", True, ()),
        ("acme status | ./own-script", False, ()),
        ("PATH=. acme status", False, ()),
        ("acme status 'unclosed", False, ()),
        ("unknown-tool status", False, ()),
    ],
)
def test_only_known_parts_get_the_network_and_only_readers_their_keys(
    routing, command, network, credentials
):
    found = routing(ACME)(command).assessment
    assert (found.network, found.credential_env + found.credential_paths) == (network, credentials)
