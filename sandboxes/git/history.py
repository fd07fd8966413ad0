"""How commits descend from each other, and what their messages say."""

from collections.abc import Sequence
from typing import NamedTuple

from casel.sandboxes.git.objects import WITH_SUBMODULES, differences_in
from casel.sandboxes.git.process import Git, terminated


class Commit(NamedTuple):
    short_id: str
    subject: str
    trailers: tuple[str, ...]  # the values of the trailer that was asked for


class Unshared(NamedTuple):
    commits: list[str]
    bases: list[str]  # the shared commits that they were made on


class History:
    def __init__(self, git: Git) -> None:
        self._git = git

    def is_shallow(self) -> bool:
        return self._git.text("rev-parse", "--is-shallow-repository") == "true"

    def is_ancestor(self, commit: str, of: str) -> bool:
        return not self._git.run("merge-base", "--is-ancestor", commit, of).status

    def merge_base(self, commit: str, *others: str) -> str:
        """Empty where they share no history."""
        return self._git.text_or_empty("merge-base", commit, *others)

    def parents(self, commit: str) -> list[str]:
        return self._git.text("rev-parse", f"{commit}^@").split()

    def latest_time(self, *commits: str) -> int:
        listed = self._git.text("rev-list", "--no-walk", "--timestamp", *commits).split()
        return max(map(int, listed[::2]))

    def between(self, ancestor: str, descendant: str) -> list[str]:
        """The commits that descend from the one and lead to the other, which is among them."""
        span = f"{ancestor}..{descendant}"
        return self._git.text("rev-list", "--ancestry-path", span, "--").split()

    def oldest_first(self, tip: str, without: Sequence[str]) -> list[str]:
        """The commits of `tip` that none of the others has. Each comes after its parents."""
        flags = ("--reverse", "--topo-order")
        return self._git.text("rev-list", *flags, tip, "--not", *without, "--").split()

    def paths_by_commit(self, tip: str, since: str) -> dict[str, set[str]]:
        """What each commit on the line of first parents changed, oldest first."""
        flags = ("--first-parent", "--reverse", "--parents")
        listed = self._git.text("rev-list", *flags, f"{since}..{tip}", "--").split("\n")
        pairs = terminated([" ".join(line.split()[:2]) for line in listed if line], "\n")
        compare = ("diff-tree", "--stdin", "-r", "-z", "--root", "--no-renames", "--always")
        records = iter(self._git.records(*compare, WITH_SUBMODULES, data=pairs))
        found: dict[str, set[str]] = {}
        paths: set[str] = set()
        for record in records:
            if record.startswith(":"):
                paths.add(next(records))
            else:
                paths = found[record] = set()
        return found

    def is_on_a_ref(self, commit: str) -> bool:
        return bool(self._git.text("for-each-ref", "--count=1", "--contains", commit))

    def versions_since(self, tip: str, time: int) -> set[tuple[str, str]]:
        """The path and blob of each file that a commit of `tip` has written since then."""
        commits = self._git.output("rev-list", f"--max-age={time}", tip, "--")
        flags = ("--stdin", "-r", "-z", "--root", "--no-renames", "--no-commit-id")
        written = differences_in(self._git.records("diff-tree", *flags, data=commits))
        return {(path, new.id) for path, _, new in written if new}

    def changing_all(self, paths: Sequence[str], since: str, tip: str) -> list[str]:
        """The commits of `tip`, and not of `since`, that change each of the paths; oldest first."""
        if not paths:
            return []
        flags = ("--reverse", "--no-merges", "--full-history", f"{since}..{tip}")
        commits = self._git.output("rev-list", *flags, "--", f":(literal){paths[0]}")
        listing = ("--stdin", "-r", "-z", "--no-renames", "--name-only")
        ids, changed = set(commits.decode().split()), dict[str, set[str]]()
        names = set[str]()
        for record in self._git.records("diff-tree", *listing, data=commits):
            if record in ids:
                names = changed.setdefault(record, set())
            else:
                names.add(record)
        return [commit for commit, names in changed.items() if names.issuperset(paths)]

    def patch_id(self, old: str, new: str) -> str:
        """The same for the same change, whatever lines surround it. Empty if there is none."""
        patch = self._git.output("diff-tree", "-r", "-p", "-U0", "--full-index", old, new)
        return self._git.text("patch-id", "--stable", data=patch).partition(" ")[0]

    def unsigned(self, tip: str, since: str) -> list[str]:
        """The commits of `tip`, and not of `since`, that have no signature. None is verified."""
        commits = self._git.records("rev-list", "--header", f"{since}..{tip}", "--")
        headers = (commit.partition("\n\n")[0] for commit in commits)
        return [header.partition("\n")[0] for header in headers if "\ngpgsig" not in header]

    def unshared(self, tip: str, others: Sequence[str]) -> Unshared:
        """The commits that `tip` holds and none of the `others` does."""
        data = terminated([tip, *(f"^{other}" for other in others)], "\n")
        listed = self._git.text("rev-list", "--boundary", "--stdin", data=data).split()
        return Unshared(
            [commit for commit in listed if not commit.startswith("-")],
            [commit[1:] for commit in listed if commit.startswith("-")],
        )

    def with_trailer(self, key: str, tip: str, since: str = "") -> list[Commit]:
        """The commits of `tip`, and not of `since`, with a line `KEY: value` in their message.

        The line may stand anywhere, and indented: that is where a squash leaves it.
        """
        span = f"{since}..{tip}" if since else tip
        flags = ("-z", "--no-show-signature", "--format=%h%x00%s%x00%B", "-F", f"--grep={key}: ")
        fields = self._git.records("log", *flags, span, "--")
        found = []
        for short_id, subject, message in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            lines = (line.strip().partition(": ") for line in message.split("\n"))
            if values := tuple(value for name, _, value in lines if name == key and value):
                found.append(Commit(short_id, subject, values))
        return found
