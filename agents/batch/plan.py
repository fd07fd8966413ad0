"""The schema of a batch file."""

import re
from collections import Counter
from typing import Literal, NamedTuple

from casel.harness.settings.limit import read_limited
from casel.harness.settings.validate import read_toml

_RUN_KEYS = ("task", "model", "base_url", "api", "agent", "script", "backend")


class Job(NamedTuple):
    name: str
    repository: str  # a URL, or a path from the batch file's folder
    kind: Literal["gate", "run"]
    ref: str = "HEAD"
    base: str = ""
    task: str = ""
    model: str = ""
    base_url: str = ""
    agent: str = ""
    script: str = ""
    backend: Literal["overlay", "docker", "worktree", "host"] | None = None
    api: Literal["chat", "responses", "anthropic"] | None = None

    def problem(self) -> str | None:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", self.name, re.ASCII):
            return f"the name {self.name!r:.60} must be letters, digits, `-`, `_` and `.`"
        if any("\0" in (value or "") for value in self):
            return "a value holds a NUL character"
        if not self.repository or not self.ref:
            return "`repository` and `ref` must not be empty"
        for key in _RUN_KEYS if self.kind == "gate" else ("base",):
            if getattr(self, key):
                return f"a {self.kind} takes no `{key}`"
        if self.kind == "run" and sum(map(bool, (self.model, self.agent, self.script))) != 1:
            return "a run needs exactly one of `model`, `agent` and `script`"
        for key in ("base_url", "api"):
            if getattr(self, key) and not self.model:
                return f"`{key}` needs a `model`"
        return None


class Plan(NamedTuple):
    job: tuple[Job, ...]
    max_tokens: int | None = None
    max_cost: float | None = None

    def problem(self) -> str | None:
        if not self.job:
            return "there is no [[job]]"
        # Each name becomes a folder, and some file systems ignore case.
        [(name, uses)] = Counter(job.name.lower() for job in self.job).most_common(1)
        if uses > 1:
            return f"the job name {name!r} is used twice"
        return None


def read(path: str) -> Plan:
    return read_toml(Plan, read_limited(path), path)
