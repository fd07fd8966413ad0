"""Show remembered rules to a person, and store them."""

from collections.abc import Sequence

from casel.cli.output import emit, person_is_present, prompt, say, show
from casel.harness.actions import RememberedRule, Request
from casel.harness.pipeline.approvals import rules_for
from casel.harness.remembered import store as stored
from casel.harness.remembered.calls import allowed_by
from casel.harness.text import count
from casel.sandboxes.errors import FailedError, UsageError


def rules_or_error(request: Request) -> list[RememberedRule]:
    if rules := rules_for(request):
        return rules
    why = request.data.get("obstacle") or request.reason
    raise UsageError(
        f"no rule can cover {request.id}: {why}. "
        f"It is still waiting, and `casel approve {request.id}` approves it once"
    )


def preview(request: Request, rules: Sequence[RememberedRule], as_json: bool) -> None:
    if as_json:
        emit({"id": request.id, "rules": [json_of(rule) for rule in rules]})
    else:
        show("\n".join(map(line_of, rules)))


def offer(root: str, rules: Sequence[RememberedRule], *, may_ask: bool) -> None:
    """The person has asked for them, and at a terminal can still say no."""
    announce("this stores", rules)
    if may_ask and person_is_present() and prompt("Go on? [Y/n]").lower() not in ("", "y", "yes"):
        raise FailedError("nothing was stored, and nothing ran")
    store(root, rules)


def announce(start: str, rules: Sequence[RememberedRule]) -> None:
    say("\n  ".join([f"{start} {count(len(rules), 'rule')}:", *map(line_of, rules)]))


def store(root: str, rules: Sequence[RememberedRule]) -> None:
    stored.add(root, rules)
    say("stored; `casel rules` lists and removes rules")


def line_of(rule: RememberedRule) -> str:
    return f"{rule.id}  {rule.text}: {allowed_by(rule)}"


def json_of(rule: RememberedRule) -> dict[str, str]:
    fields = {"kind": rule.kind, "destination": rule.destination, "allows": allowed_by(rule)}
    return {"id": rule.id, "rule": rule.text, **fields}
