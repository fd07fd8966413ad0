import subprocess

import pytest

from casel.harness.journal import space
from casel.harness.rewind import Selection
from casel.harness.rewind.patch import patch
from casel.harness.rewind.status import summary
from casel.harness.workspace import Workspace
from support import need_overlay, repository

POEM = "".join(f"line {n}\n" for n in range(12))


class Project:
    def __init__(self, root):
        self.root, self.ws = root, Workspace.open(root)

    def run(self, command):
        """As an agent, whose every action the person approves. Returns the id."""
        outcome = self.ws.execute(command, confirm=lambda _: True)
        assert outcome.status == "committed", (command, outcome)
        return outcome.id

    def undo(self, *, merge=False, dry_run=False, **selection):
        return self.ws.undo(Selection(**selection), merge=merge, dry_run=dry_run)

    def summary(self, **selection):
        return summary(self.ws.journal, self.ws.root, Selection(**selection))

    def changes(self, **selection):
        return dict(self.summary(**selection).changes)

    def diff(self, **selection):
        with space.in_use(self.ws.journal):
            return patch(self.ws.journal.store, self.ws.root, self.summary(**selection).edits)

    def apply(self, diff, *flags):
        argv = ["git", "apply", "--whitespace=nowarn", *flags]
        done = subprocess.run(argv, cwd=self.root, input=diff, capture_output=True)
        assert done.returncode == 0, (done.stderr, diff)

    def text(self, name):
        return (self.root / name).read_text()


@pytest.fixture
def project(tmp_path):
    need_overlay()
    files = {"a": "one\n", "poem": POEM, "docs/guide": "read me\n", ".gitignore": "dist/\n.env\n"}
    return Project(repository(tmp_path / "work", files))
