"""A role's conversation with its model. It only grows at its end, so that a server can cache it.

The founder has one for the whole run. Each other role gets a new one for each pass, with the
diff and a short brief. Near the model's limit, a conversation is compacted in one step.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from functools import cache

from casel.agents.models import api, replies, schemas
from casel.agents.models.api import Message
from casel.agents.runs import compaction, instructions, prompt, transcript
from casel.agents.runs.prompt import Part
from casel.agents.runs.run import Run
from casel.agents.state import Conversation, Turn
from casel.agents.team import schedule
from casel.agents.team.roles import FOUNDER, Role
from casel.harness.text import cut_middle

_LISTED_FILES = 150
_FILE_TOOLS = (replies.Read, replies.Write, replies.Edit)


def bring_up_to_date(run: Run, role: Role, model: str, server: str) -> list[Message]:
    """All messages of the role's next request."""
    state, limits = run.state, run.settings.run
    if role.name == FOUNDER:  # the other roles' passes are over
        state.conversations = {k: v for k, v in state.conversations.items() if k == FOUNDER}
    if not (own := state.conversations.get(role.name)):
        return begin(run, role, server, [])
    messages = transcript.read(run, role.name, own.start)
    if not messages:
        run.observer.notify("the run's transcript is damaged: the model starts from its brief")
        return begin(run, role, server, [])
    if own.server != server:
        return begin(run, role, server, messages, "it goes on with another model or server")
    if update := _update(run, role, own):
        messages += say(run, role, update)
    size = len(prompt.RULES) + sum(message.size for message in messages)
    is_long = tokens(own, messages) > prompt.token_limit(state, limits, model)
    if len(messages) > 1 and (is_long or size > (limits.prompt_characters or size)):
        return begin(run, role, server, messages, "it came near the model's limit")
    return messages


def begin(
    run: Run, role: Role, server: str, before: Sequence[Message], why: str = ""
) -> list[Message]:
    """Start a conversation, with what is worth keeping of the messages `before`."""
    state, limits = run.state, run.settings.run
    old, size = state.conversations.get(role.name), prompt.room(state, limits)
    own = Conversation(server=server, start=state.transcript_bytes, news=old.news if old else [])
    state.conversations[role.name] = own
    opening = "".join(map(str, prompt.opening(state, run.settings, role, _context(run, role))))
    update = _update(run, role, own)
    # At least a third stays free, or the next turn would be compacted again.
    left = max(min(size // 4, size * 2 // 3 - len(opening + update)), size // 10)
    earlier, own.outline = compaction.summary(old.outline if old else [], before, left - 200)
    if not before and role.name == FOUNDER:  # a run from a release that kept no conversations
        earlier = "\n\n".join(state.history)
    if why:
        run.log("compaction", f"the conversation is compacted: {why}", role.name, "accepted")
    return say(run, role, f"{opening}{Part(compaction.TITLE, earlier, left)}{update}")


def say(run: Run, role: Role, text: str) -> list[Message]:
    messages = [Message(kind="user", text=text.strip())]
    transcript.append(run, role.name, messages)
    return messages


def tokens(own: Conversation, messages: Sequence[Message]) -> int:
    """The server's count up to the latest reply, and an estimate of the rest."""
    size = _fixed_size() + sum(message.size for message in messages)
    if not own.tokens:
        return api.estimate_tokens(size)
    since = sum(message.size for message in compaction.turns_of(messages)[-1][1:])
    # A server that cuts prompts short counts only what it kept.
    return max(own.tokens + api.estimate_tokens(since), size // 5)


@cache
def _fixed_size() -> int:
    return len(prompt.RULES) + len(str(schemas.tools(True)))


def add_turn(run: Run, turn: Turn, reply: replies.Line, remarks: Iterable[str]) -> None:
    """Add a reply and its results. What the checks then said comes with the last of them."""
    if not (own := run.state.conversations.get(turn.role)):
        return
    paths = [each.path for each in reply.actions if isinstance(each, _FILE_TOOLS)]
    ending = "\n\n".join(filter(None, [*remarks, _checks(run, own).strip()]))
    results = list(turn.results)
    if turn.answer.calls:  # a call need not be quoted beside its own result
        results = [text.partition("\n")[2] if text[:2] == "> " else text for text in results]
    results[-1] = f"{results[-1]}\n\n{ending}".strip()
    _add_reply(run, turn, own, results, as_sent=True)
    if local := _changed(own, _local_instructions(run, paths)):
        own.news.append(local)


def add_unusable(run: Run, turn: Turn, problem: str) -> None:
    if not (own := run.state.conversations.get(turn.role)):
        return
    answer, said = turn.answer, f"Your reply ran nothing, because {problem}."
    # A server may refuse its own reply, if that was empty or cut off or held broken arguments.
    is_whole = all(replies.arguments_of(call) is not None for call in answer.calls)
    as_sent = is_whole and not answer.problem and bool(answer.calls or answer.text.strip())
    if not answer.calls and not answer.problem:
        said += " Go on by calling tools; `complete`, `done` or `review` ends your pass."
        if len(run.state.bad_replies) > 1:
            said += f"\n{schemas.as_text()}"
    results = [said] * len(answer.calls) if as_sent and answer.calls else [said]
    _add_reply(run, turn, own, results, as_sent)


def _add_reply(
    run: Run, turn: Turn, own: Conversation, results: Sequence[str], as_sent: bool
) -> None:
    answer = turn.answer
    if as_sent:
        reply = Message(kind="reply", text=answer.text, calls=answer.calls, native=answer.native)
        own.tokens = answer.input_tokens + answer.output_tokens
    else:
        reply = Message(kind="reply", text=cut_middle(answer.text.strip(), 1000) or "(nothing)")
        own.tokens = answer.input_tokens + api.estimate_tokens(reply.size)
    after = [Message(kind="user", text="\n".join(results))]
    if reply.calls:
        pairs = zip(reply.calls, results, strict=True)
        after = [Message(kind="result", call=call.id, text=text) for call, text in pairs]
    transcript.append(run, turn.role, [reply, *after])
    if turn.role in run.state.work.passed:  # the next refusal is news even in the same words
        own.told.pop(prompt.CAME_BACK, None)


def _update(run: Run, role: Role, own: Conversation) -> str:
    """All that the role has not been told yet."""
    state = run.state
    news = cut_middle("\n\n".join(own.news), prompt.room(state, run.settings.run) // 10)
    own.news = []
    parts = prompt.brief(state, run.settings, role, schedule.team(state, run.roles))
    parts += _local_instructions(run, state.work.changed)
    parts.append(checks := prompt.checks_now(state, run.settings.run))
    text = _changed(own, parts)
    if not checks.body:  # only `add_turn` knows that they ran, and may say that they pass
        del own.told[checks.title]
    return f"{news}\n\n{text}".strip()


def _changed(own: Conversation, parts: Iterable[Part]) -> str:
    text = ""
    for part in parts:
        digest = hashlib.sha256(part.body.encode(errors="replace")).hexdigest()[:12]
        if own.told.get(part.title) != digest:
            own.told[part.title] = digest
            text += str(part)
    return text


def _checks(run: Run, own: Conversation) -> str:
    """Each report names its tree, so a failure is told again after each change."""
    part = prompt.checks_now(run.state, run.settings.run)
    if part.body:
        return _changed(own, [part])
    return str(part._replace(body="They pass.")) if own.told.pop(part.title, None) else ""


def _local_instructions(run: Run, paths: Sequence[str]) -> list[Part]:
    root, base = run.project.root, run.state.base
    paths = [os.path.relpath(os.path.join(run.ws.root, path), run.ws.root) for path in paths]
    folders = [
        folder
        for folder in instructions.folders(root, base)
        if any(path.startswith(f"{folder}/") for path in paths)
    ]
    size = prompt.room(run.state, run.settings.run) // (15 * len(folders) or 1)
    return [
        Part(f"The project's instructions for {f}/", instructions.of_folder(root, base, f), size)
        for f in folders
    ]


def _context(run: Run, role: Role) -> prompt.Context:
    state, root = run.state, run.project.root
    diff = run.repo.objects.patch(state.tip, state.tree).decode(errors="replace")
    files = _files(root, state.tip) if role.name == FOUNDER else ""
    return prompt.Context(instructions.of_folder(root, state.base), files, diff)


def _files(root: str, commit: str) -> str:
    """The files nearest to the root, which say most about a project's layout."""
    paths = instructions.entries(root, commit)
    shown = sorted(sorted(paths, key=lambda path: path.count("/"))[:_LISTED_FILES])
    if more := len(paths) - len(shown):
        shown.append(f"... and {more:,} more")
    return "\n".join(shown)
