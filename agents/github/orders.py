"""Read from a workflow's event what is asked of casel, and whether that person may ask it."""

import re
from typing import Any, Literal

from markdown_it import MarkdownIt
from pydantic import BaseModel

from casel.agents.github.api import GitHub
from casel.harness.text import one_line, printable
from casel.sandboxes.errors import RefusedError, UsageError

USAGE = (
    "write `/casel approve ID`, `/casel deny ID [WHY]`, `/casel answer ID TEXT` "
    "or `/casel resume [TEXT]`"
)
_COMMAND = re.compile(r"/casel(?!\S)", re.I)
_BRANCH = re.compile(r"casel/issue-(\d{1,10})-(\w+)")
_CODE_OR_HIDDEN = re.compile(
    r"(?<!`)(`{1,9})(?!`).{1,2000}?(?<!`)\1(?!`)"
    r"|<!--[\s\S]*?-->"
    r"|(?<![^\n]) {0,3}<!--(?![\s\S]*-->)[\s\S]*"  # unclosed, it hides only at a line's start
)


class Command(BaseModel):
    verb: Literal["approve", "deny", "answer", "resume"]
    id: str = ""
    text: str = ""


class Order(BaseModel):
    """Either a task for a new run, or commands for the issue's latest run."""

    issue: int
    task: str = ""
    commands: list[Command] = []
    run: str = ""  # the one whose pull request the comment is on


def branch_of(issue: int, run: str) -> str:
    return f"casel/issue-{issue}-{run}"


def read(github: GitHub, event: Any, label: str) -> Order:
    """RefusedError is for an event that gets no reply; UsageError, for a maintainer's mistake."""
    comment, issue = event.get("comment"), event.get("issue")
    if issue and comment and event.get("action") == "created":
        if not _COMMAND.match(comment["body"].lstrip()):
            raise RefusedError("the comment does not start with /casel")
    elif not issue or event.get("action") != "labeled":
        raise RefusedError("the event is neither a new comment nor a label on an issue")
    elif event["label"]["name"].lower() != label.lower():
        raise RefusedError(f"the label is not {label}")
    if not github.may_write(login := event["sender"]["login"]):
        raise RefusedError(f"{one_line(login)} has no write access to {github.repository}")
    if issue["state"] != "open":
        raise UsageError("this is closed: reopen it first")
    if not comment:
        return Order(issue=issue["number"], task=task_of(issue))
    order = Order(issue=issue["number"], commands=commands_in(comment["body"]))
    if issue.get("pull_request"):
        head = github.pull_request(issue["number"])["head"]
        is_own = (head["repo"] or {}).get("full_name") == github.repository
        if not is_own or not (named := _BRANCH.fullmatch(head["ref"])):
            raise UsageError("casel did not open this pull request for an issue")
        order.issue, order.run = int(named[1]), named[2]
    return order


def task_of(issue: Any) -> str:
    """The text as it was when it was labelled, without the HTML comments that its page hides."""
    parts = [
        text if is_code else _CODE_OR_HIDDEN.sub(lambda found: found[0] if found[1] else "", text)
        for text, is_code in _parts(issue["body"] or "")
    ]
    return printable(f"{issue['title']}\n\n{''.join(parts).strip()}".strip())


def commands_in(comment: str) -> list[Command]:
    """Each starts a line, and its text reaches to the next. One in a quote or in code is text."""
    texts: list[str] = []
    for part, is_code in _parts(comment.strip()):
        for line in re.findall(r".*\n|.+", part):
            if not is_code and (start := _COMMAND.match(line)):
                texts.append(line[start.end() :])
            elif texts:
                texts[-1] += line
    return [_command(text) for text in texts]


def _command(words: str) -> Command:
    verb, rest = _first_word(words)
    id, text = _first_word(rest)
    id = id.strip("`")
    match verb.lower():
        case "resume":
            return Command(verb="resume", text=rest)
        case "approve" if id:
            return Command(verb="approve", id=id)
        case "deny" if id:
            return Command(verb="deny", id=id, text=text)
        case "answer" if text:
            return Command(verb="answer", id=id, text=text)
    raise UsageError(f"`/casel {one_line(words, 60)}` is no command: {USAGE}")


def _first_word(text: str) -> tuple[str, str]:
    first, rest, *_ = *text.strip().split(maxsplit=1), "", ""
    return first, rest


def _parts(markdown: str) -> list[tuple[str, bool]]:
    """The text in pieces, each with whether it is a block of code."""
    markdown = re.sub(r"\r\n?", "\n", markdown)
    lines, parts, end = re.findall(r".*\n|.+", markdown), [], 0
    for token in MarkdownIt().disable("inline").parse(markdown):
        if token.type in ("fence", "code_block") and token.map:
            parts.append(("".join(lines[end : token.map[0]]), False))
            parts.append(("".join(lines[slice(*token.map)]), True))
            end = token.map[1]
    return [*parts, ("".join(lines[end:]), False)]
