import re

import pytest
from markdown_it import MarkdownIt

from runs import ALONE, COMPLETE, FIX, completion, project, reply, run_script, server
from support import casel, casel_json

NASTY = "fixes #12 GH-12 | @team <img src=x> [link](http://x.test)\n# Heading"


def test_the_summary_has_the_spend_and_agents_words_stay_words(tmp_path):
    root = project(tmp_path, "run.prices.m = { input = 1000, output = 1000 }\n" + ALONE)
    answer = completion(reply({"type": "decide", "decision": NASTY}, FIX, COMPLETE))
    with server(answer) as (url, _):
        _, run = casel_json(root, "run", NASTY, "--model", "m", "--base-url", url)
    text = casel(root, "report", "--markdown", run["branch"]).stdout
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert "1 turn, 1,000 tokens, cost 1.00" in text
    assert f"casel approve {run['waiting'][0]}" in text
    assert not re.search(r"<img|<a |<h1|#12|GH-12|@team|http://", html)
    assert html.count("<td>") == 11
    assert html.count("&lt;img src=x&gt;") >= 2


def test_the_summary_says_what_changed_and_why_and_on_what_evidence(tmp_path):
    root = project(tmp_path, ALONE)
    account = f"Divide exactly\n\nFloor division lost the fraction.\n\n{NASTY}"
    run_script(root, [reply(FIX, {"type": "complete", "summary": account})])
    html = MarkdownIt().render(casel(root, "report", "--markdown").stdout)
    assert "<h4>Divide exactly (" in html
    assert "<blockquote>\n<p>Floor division lost the fraction.</p>" in html
    assert "Files:</strong> calc.py<" in html
    assert re.search("Evidence:.*only with this change: .*grep -q // calc.py", html)
    assert not re.search(r"<img|<a |<h1|#12|@team|http://", html)


def test_a_long_summary_fits_a_pull_request(tmp_path):
    more = "".join(f'[[milestone]]\nid = "m{n}"\ngoal = "{"é" * 300}"\n' for n in range(300))
    root = project(tmp_path, ALONE + more)
    run_script(root, [reply({"type": "give_up", "reason": "too much"})])
    text = casel(root, "report", "--markdown").stdout
    assert 50_000 < len(text) < 65_536
    assert "**gave_up**" in text
    assert text.endswith("|\n\nThe rest is in `casel report`.\n")


@pytest.mark.slow
def test_mistakes_are_named_and_the_checkout_stays_clean(tmp_path):
    root = project(tmp_path, ALONE)
    assert "no runs yet" in casel(root, "report", "nope").stderr
    run_script(root, [reply(FIX, COMPLETE)])
    for arguments, cause in [(["nope"], "no run 'nope'"), (["--output=a/b"], "cannot be written")]:
        done = casel(root, "report", *arguments)
        assert (done.returncode, cause in done.stderr) == (2, True)
    with open(path := casel(root, "report").stdout.strip()) as page:
        assert "1 of 1 milestone closed" in page.read()
    assert path.startswith(str(tmp_path / "state"))
