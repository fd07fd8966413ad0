"""What a group of tests needs of a tree, and a check's map of that.

| Need             | The group is affected when                                           |
| `read:PATH`      | the file changes in any way                                          |
| `run:PATH`       | the Python file changes outside its functions' bodies                |
| `call:PATH:NAME` | the body of that function changes                                    |
| `untraced`       | a body in one of its `run:` files changes: its calls are not known   |
| `list:FOLDER`    | a file comes or goes there                                           |
| `name:MODULE`    | a file that Python could import by that name comes, goes or changes  |
| `any`            | anything changes, as for a test that starts a program                |
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple

from casel.gates.verdicts.results import CheckResult

ALL = ""  # in place of a group: what every test needs, such as the runner's settings
ANY, UNTRACED = "any", "untraced"

Tool = Literal["pytest", "node", "go", "cargo"]
Needs = Mapping[str, Collection[str]]  # by group


class Observed(NamedTuple):
    """Of one run."""

    tool: Tool
    needs: Needs
    groups: Mapping[str, str]  # by the id of each test in the report
    seconds: Mapping[str, float] = {}  # of each group, where the runner tells


class TestMap(NamedTuple):
    """All of one check's tests on one tree, though some may have run on an earlier one."""

    tree: str
    result: CheckResult
    tool: Tool
    needs: Needs
    groups: Mapping[str, str]
    seconds: Mapping[str, float]  # under ALL, what any run costs

    def cost(self, groups: Collection[str]) -> float:
        return sum(self.seconds.get(group, 0.0) for group in {ALL, *groups})

    def as_json(self) -> dict[str, Any]:
        """Groups share most needs, so each is stored once, with a bit for each group."""
        users: dict[str, int] = defaultdict(int)
        for number, needs in enumerate(self.needs.values()):
            for need in needs:
                users[need] |= 1 << number
        by_users: dict[str, list[str]] = defaultdict(list)
        for need, bits in users.items():
            by_users[f"{bits:x}"].append(need)
        stored = {"result": self.result.as_json(), "needs": by_users, "order": [*self.needs]}
        return self._asdict() | stored

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "TestMap":
        needs: dict[str, set[str]] = {group: set() for group in data["order"]}
        for users, shared in data["needs"].items():
            for group, bit in zip(data["order"], reversed(f"{int(users, 16):b}"), strict=False):
                if bit == "1":
                    needs[group].update(shared)
        result = CheckResult.from_json(data["result"])
        return cls(data["tree"], result, data["tool"], needs, data["groups"], data["seconds"])


def first_map(tree: str, result: CheckResult, seen: Observed) -> TestMap:
    return TestMap(tree, result, seen.tool, seen.needs, seen.groups, _seconds(result, seen))


def next_map(
    last: TestMap, left_out: Collection[str], tree: str, result: CheckResult, seen: Observed
) -> TestMap:
    """`result` has all tests, and the time of those that ran."""
    needs = {**seen.needs, **{group: last.needs[group] for group in left_out}}
    needs[ALL] = {*last.needs[ALL], *seen.needs[ALL]}
    groups = {test: group for test, group in last.groups.items() if group in left_out}
    seconds = _seconds(result, seen, last.seconds[ALL])
    seconds |= {group: last.seconds.get(group, 0.0) for group in left_out}
    return TestMap(tree, result, last.tool, needs, groups | dict(seen.groups), seconds)


def _seconds(result: CheckResult, seen: Observed, fixed: float | None = None) -> dict[str, float]:
    """Where the runner tells no times, tests count alike, and a fifth is taken to be fixed."""
    total, shares = result.seconds, defaultdict[str, float](float, seen.seconds)
    if shares:
        fixed = max(total - sum(shares.values()), 0.0)
    else:
        fixed = total / 5 if fixed is None else min(fixed, total)
        for group in seen.groups.values():
            shares[group] += 1
    scale = (total - fixed) / (sum(shares.values()) or 1)
    return {group: round(share * scale, 3) for group, share in shares.items()} | {ALL: fixed}
