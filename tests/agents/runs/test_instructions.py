import pytest

from casel.agents.runs import instructions
from support import repository, sh


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo one > CLAUDE.md", ["one"]),
        ("echo one > AGENTS.md; echo two > CLAUDE.md", ["one", "two"]),
        (r"echo one > AGENTS.md; printf '\357\273\277one\r\n\r\n' > CLAUDE.md", ["one"]),
        ("echo one > rules; ln -s rules AGENTS.md; ln -s AGENTS.md CLAUDE.md", ["one"]),
        (
            "echo See @rules. > CLAUDE.md; echo one @CLAUDE.md > rules",
            ["See @rules.", "one @CLAUDE.md"],
        ),
        ("echo secret > ../key; ln -s ../key AGENTS.md; echo @../key > CLAUDE.md", ["@../key"]),
        ("ln -s AGENTS.md AGENTS.md", []),
    ],
)
def test_each_text_of_the_commit_is_given_once(tmp_path, script, expected):
    root = repository(tmp_path / "project", {"a": ""})
    commit = sh(root, f"{script}; git add -A; git commit -qm more; git rev-parse HEAD").strip()
    lines = instructions.of_folder(str(root), commit).splitlines()
    assert [line for line in lines if line and not line.startswith("From ")] == expected
