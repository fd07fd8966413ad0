"""A run's page in a real Chromium."""

import json

import pytest
from chromium import MARKUP, SHOWN, browser

from runs import BREAK, COMPLETE, FIX, SECOND, project, reply, run_script, shell, write
from support import casel

RULES = f'''mission = """{MARKUP}"""

[[check]]
name = "sum"
run = "cat markup; grep -q 'a + b' calc.py"

[[milestone]]
id = "mean"
goal = """{MARKUP}"""
accept = ["! grep -q // calc.py"]
{SECOND}'''
MEND = {**BREAK, "old": BREAK["new"], "new": BREAK["old"]}
SCRIPT = [
    reply(shell("cat markup; printf 'a\\033[2Jb\\342\\200\\256c'"), note=MARKUP),
    reply(write("<img src=x>.html", MARKUP), BREAK, COMPLETE),
    reply(MEND, FIX, COMPLETE),
    reply(write("by-the-reviewer"), role="reviewer"),
    reply({"type": "review", "accept": True, "comments": MARKUP}, role="reviewer"),
    reply({"type": "ask", "question": MARKUP}),
]


@pytest.mark.slow
def test_an_unfinished_run_with_markup_everywhere_reads_as_text_and_filters(tmp_path):
    root = project(tmp_path, RULES, markup=MARKUP)
    status, run = run_script(root, SCRIPT)
    assert (status, run["closed"]) == (75, ["mean"])
    assert casel(root, "report", "--output", tmp_path / "report.html").returncode == 0
    with browser(tmp_path / "report.html") as page:

        def texts(selector):
            return page(f"[...document.querySelectorAll('{selector}')].map((e) => e.textContent)")

        def shown(**choices):
            page("filters.reset()")
            for name, value in choices.items():
                key = "checked" if value is True else "value"
                page(f"filters.elements.{name}.{key} = {json.dumps(value)}")
                page(
                    f"filters.elements.{name}.dispatchEvent(new Event('input', {{bubbles: true}}))"
                )
            return page(
                f"{SHOWN}.map((row) => row.querySelector('summary > :nth-child(4)').innerText)"
            )

        assert page("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 1]
        assert page("performance.getEntriesByType('resource').length") == 0
        assert texts("h1")[0].split() == ["1", "of", "2", "milestones", "closed", "waiting"]
        assert f"{MARKUP}a\\x1b[2Jb\\u202ec" in texts(".output")
        assert f"+{MARKUP}" in texts(".diff .added")
        assert f"casel answer {run['waiting'][0]} TEXT" in texts("#waiting code")
        assert texts("#spend td:first-child") == ["founder", "reviewer"]

        everything = shown(text="")
        assert shown(role="reviewer", kind="action") == ["write by-the-reviewer"]
        assert page("filters.elements.shown.value") == f"1 of {len(everything)}"
        assert shown(mode="abstain") == ["write by-the-reviewer"]
        assert shown(milestone="two", kind="milestone") == ["two"]
        assert shown(rejected=True) == ["close mean", "write by-the-reviewer"]
        assert shown(text="A - B", kind="action") == ["edit calc.py"] * 2
        assert shown(text="nowhere in the page") == []

        page("document.querySelector('#rejections a').click()")
        assert page(f"{SHOWN}.length") == len(everything)
        assert len(texts(".event[open][data-rejected]")) == 1
