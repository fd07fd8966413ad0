"""Ask git what somebody's `git push` would do. The caller starts git, as it will for the push."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from casel.sandboxes.base import Result

Run = Callable[[Sequence[str]], Result]  # takes git's arguments


class Update(NamedTuple):
    flag: str  # as `git push --porcelain` prints it
    source: str
    target: str

    @property
    def is_forced(self) -> bool:
        return self.flag == "+"

    @property
    def is_deletion(self) -> bool:
        return self.flag == "-" or not self.source or self.source == "(delete)"

    @property
    def changes_the_remote(self) -> bool:
        return self.flag not in ("=", "!")


class RemoteRefs(NamedTuple):
    default_branch: str
    ids: dict[str, str]


def dry_run(run: Run, arguments: Sequence[str]) -> tuple[list[Update], Result]:
    """`arguments` start with `push`. Nothing is sent."""
    result = run([*arguments, "--dry-run", "--porcelain", "--no-quiet"])
    rows = (line.split("\t") for line in result.stdout.split("\n") if line[1:2] == "\t")
    return [Update(flag, *refs.rpartition(":")[::2]) for flag, refs, *_ in rows], result


def remote_refs(run: Run, url: str, names: Sequence[str]) -> tuple[RemoteRefs, Result]:
    result = run(["ls-remote", "--symref", "--", url, "HEAD", *names])
    ids, default = {}, ""
    for value, _, name in (line.partition("\t") for line in result.stdout.split("\n")):
        if value.startswith("ref: ") and name == "HEAD":
            default = value.removeprefix("ref: refs/heads/")
        else:
            ids[name] = value
    return RemoteRefs(default, ids), result
