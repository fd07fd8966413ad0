"""Turn the jobs' repositories into bundles. The repositories themselves are only read."""

import os
from pathlib import Path

from casel.agents.batch.worker import BUNDLED
from casel.gates import trees
from casel.sandboxes.errors import UsageError
from casel.sandboxes.git.repository import Repository

MAX_BUNDLE = 1_000_000_000


class Sources:
    def __init__(self, start: Path, scratch: Path) -> None:
        self._start, self._scratch = start, scratch
        self._mirrors: dict[str, str] = {}

    def mirror(self, repository: str) -> str:
        if repository not in self._mirrors:
            folder = str(self._scratch / f"{len(self._mirrors)}.git")
            Repository(self._start).remotes.mirror(os.path.expanduser(repository), folder)
            self._mirrors[repository] = folder
        if Path(self._mirrors[repository], "shallow").exists():
            raise UsageError("a shallow clone cannot be sent: run `git fetch --unshallow` in it")
        return self._mirrors[repository]

    def commit(self, repository: str, ref: str) -> str:
        """The gate's own advice on a missing ref would be about the mirror."""
        mirror = self.mirror(repository)
        try:
            return trees.commit_of(mirror, ref)
        except UsageError:
            raise UsageError(f"{ref!r} names no commit in the job's repository") from None

    def bundle(self, repository: str, commit: str) -> bytes:
        file = self._scratch / f"{commit}.bundle"
        if not file.exists():
            mirror = Repository(self.mirror(repository))
            mirror.refs.update(BUNDLED, commit)
            mirror.remotes.write_bundle(str(file), [BUNDLED])
        if file.stat().st_size > MAX_BUNDLE:
            raise UsageError(f"its history is larger than the limit of {MAX_BUNDLE:,} bytes")
        return file.read_bytes()
