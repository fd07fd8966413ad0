import math
import re
import shlex
from datetime import datetime
from html.parser import HTMLParser

import pytest
from chromium import MARKUP, SHOWN, browser
from markdown_it import MarkdownIt

from casel.agents.report import period, period_facts, period_page, period_summary
from casel.harness.actions import Action
from casel.harness.journal import prompts
from casel.harness.workspace import Workspace
from casel.harness.worktrees import find
from casel.sandboxes.errors import UsageError
from support import casel, repository, sh

NAME = "<img src=x onerror='window.ran=1'>\"\u202e\udcff.txt"
EVERYTHING = period.Period(0, math.inf)


@pytest.fixture
def day(tmp_path):
    """Two prompts here, with a person's edit between them, and a hold in another worktree."""
    root = repository(tmp_path / "shop", {"a.txt": "".join(f"{n}\n" for n in range(30))})
    sh(root, "git worktree add -q '../other one' -b other")
    ws, ids = Workspace.open(root), {}

    def act(name, turn, kind, **fields):
        ids[name] = ws.execute(Action(kind, role="claude", turn=turn, trajectory=turn, **fields)).id

    prompts.record(ws.journal, "one", "claude", "s", MARKUP)
    act("edit", "one", "edit", path="a.txt", old="29\n", content="last\n")
    act("markup", "one", "write", path=NAME, content=MARKUP)
    sh(root, "sed -i 1s/0/my-own-secret/ a.txt")
    prompts.record(ws.journal, "two", "claude", "s", "Now the second thing")
    act("again", "two", "edit", path="a.txt", old="last", content="final")
    act("regret", "two", "write", path="regret.txt", content="oops")
    ws.undo(ids["regret"])
    held = Action(command=f"echo {shlex.quote(MARKUP)}", on_host=True)
    ids["held"] = Workspace.open(tmp_path / "other one").execute(held).id
    return ws, ids


def gather(ws, bounds=EVERYTHING):
    return period_facts.gather(find.all_of(ws).worktrees, bounds, with_text=True)


def test_times_are_read_as_people_write_them():
    now = datetime(2026, 3, 14, 15)

    def read(since, until=""):
        found = period.between(since, until, [], now)
        return [f"{datetime.fromtimestamp(t):%d %H:%M}" for t in found if t != math.inf]

    assert read("") == read("today") == ["14 00:00"]
    assert read("yesterday", "9:30") == ["13 00:00", "14 09:30"]
    assert read("", "yesterday") == read("", "2026-03-13") == ["13 00:00", "14 00:00"]
    assert read("2026-03-12T08:05", "90m") == ["12 08:05", "14 13:30"]
    for wrong in ("25:00", "2026-13-01", "soon", "^", "9999-12-31T99"):
        with pytest.raises(UsageError, match="neither an id"):
            read(wrong)
    with pytest.raises(UsageError, match="not before"):
        read("1h", "2h")


def test_a_day_is_told_truly_and_as_text(day):
    ws, ids = day
    facts = gather(ws)
    assert [(g.title, [row.status for row in g.rows if row.is_action]) for g in facts.groups] == [
        (MARKUP, ["committed", "committed"]),
        ("Now the second thing", ["committed", "undone"]),
        ("Without a prompt", []),
        ("Without a prompt", ["waiting"]),
    ]
    assert [(file.path, file.kind) for file in facts.files] == [
        (NAME, "created"),
        ("a.txt", "modified"),
    ]

    def between(since, until):
        bounds = period.between(since, until, [ws.journal], datetime.now())
        shown = [row.event.id for row in gather(ws, bounds).actions]
        return [name for name, id in ids.items() if id in shown]

    assert between(ids["edit"][:6], ids["again"]) == ["markup", "again"]
    assert between(f"{ids['markup']}^", f"{ids['again']}^") == ["markup"]
    assert between(two := prompts.id_for("two"), two) == ["again", "regret"]

    page, tags = period_page.render(facts), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.feed(page.encode().decode())
    assert tags.count("script") == 1 and not {"img", "src", "onerror"} & set(tags)
    assert "\u202e" not in page and "my-own-secret" not in page
    text = period_summary.render(facts)
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert not re.search("<img|<script|<a ", html) and f"casel approve {ids['held']}" in text

    ws.journal.database.change("UPDATE actions SET state = 'expired' WHERE id = ?", ids["markup"])
    offered = [(bool(row.before), bool(row.after)) for row in gather(ws).actions[:3]]
    assert offered == [(False, False), (False, True), (True, True)]


def test_short_texts_leave_their_room_to_long_ones():
    assert period_page._room([8000] * 100) >= 8000
    assert period_page._room([100] * 10_000 + [8000] * 1000) == 3000


@pytest.mark.slow
def test_the_page_filters_in_a_browser_and_its_command_rewinds(day, tmp_path):
    ws, _ = day
    assert casel(ws.root, "report", "--output", tmp_path / "day.html").returncode == 0
    with browser(tmp_path / "day.html") as page:

        def shown(setting):
            page(f"filters.reset(); filters.elements.{setting}")
            page("filters.dispatchEvent(new Event('input'))")
            return page(f"{SHOWN}.map((row) => row.dataset.status)")

        assert page("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 1]
        assert shown("text.value = 'SECOND thing'") == ["committed", "undone"]
        assert shown("text.value = '+oops'") == shown("status.value = 'undone'") == ["undone"]
        assert shown("held.checked = true") == shown("worktree.value = 'other one'") == ["waiting"]
        page("filters.reset(); filters.dispatchEvent(new Event('input'))")
        page("document.querySelectorAll('.group').forEach((group) => (group.open = false))")
        page("document.querySelector('#holds a').click()")
        assert page("document.querySelector('[data-held]').checkVisibility() && scrollY > 0")
        command = page("document.querySelectorAll('.about .command')[1].textContent")
    sh(tmp_path, command)
    assert sh(ws.root, "head -1 a.txt; tail -1 a.txt") == "my-own-secret\nlast\n"
