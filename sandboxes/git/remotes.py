"""Commits on their way between repositories: fetch, push and bundles."""

from collections.abc import Sequence

from casel.sandboxes.git.process import Git
from casel.sandboxes.git.variables import for_git, for_settings


class Remotes:
    def __init__(self, git: Git) -> None:
        self._git = git._replace(as_user=True)

    def names(self) -> list[str]:
        return self._git.text("remote").split()

    def push_urls(self, remote: str) -> list[str]:
        return self._git.text("remote", "get-url", "--push", "--all", "--", remote).split("\n")

    def variables_for_programs(self) -> dict[str, str]:
        """For a program that starts git: it then runs no hook, and nothing that is editable."""
        from casel.sandboxes.git.confinement import Confinement

        git, editable = self._git, self._git.editable_folders()
        usual = for_git(editable, as_user=True)
        confinement = Confinement(git.user_settings(), git.folder, editable, usual["PATH"])
        settings = [("core.hooksPath", "/dev/null"), ("core.fsmonitor", "false")]
        return {
            **confinement.variables(usual),
            **for_settings([*settings, *confinement.overrides()]),
        }

    def fetch(self, remote: str, refspec: str, *, depth: int = 0) -> None:
        """Only that: no tags, no submodules. Refs that the remote has dropped are dropped."""
        flags = ["-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"]
        flags += ["--prune", "--no-prune-tags"]
        if depth:
            flags.append(f"--depth={depth}")
        self._git.output("fetch", *flags, "--", remote, refspec)

    def push(self, remote: str, refspec: str) -> None:
        flags = ("--no-follow-tags", "--no-recurse-submodules", "--no-signed")
        self._git.output("push", *flags, "--", remote, refspec)

    def mirror(self, source: str, folder: str) -> None:
        """Make a bare copy of a repository. A relative `source` starts in this one's folder."""
        self._git.output("clone", "-q", "--mirror", "--", source, folder)

    def write_bundle(self, file: str, revisions: Sequence[str]) -> None:
        self._git.output("bundle", "create", file, *revisions)

    def read_bundle(self, file: str) -> dict[str, str]:
        """Take in its objects, and return the commit of each of its refs. No ref is moved."""
        lines = self._git.text("bundle", "unbundle", file).split("\n")
        return {ref: id for id, ref in (line.split(" ") for line in lines)}
