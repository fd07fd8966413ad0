"""What a model is sent over whole runs."""

import json
from itertools import pairwise

import pytest

from live import free_port, serve
from runs import (
    ALONE,
    COMPLETE,
    DONE,
    FIX,
    QUICK,
    SECOND,
    calls,
    completion,
    events,
    project,
    server,
    shell,
    told,
    write,
)
from support import casel_json, need_overlay, sh

pytestmark = pytest.mark.slow
STOP = calls({"type": "give_up", "reason": "enough"})
ACCEPT = {"type": "review", "accept": True, "comments": ""}
PARTS = {f"part{n}": f"this is the part {n}.\n" * 300 for n in range(50)}


def read(path, line=None):
    return {"type": "read", "path": path, "line": line}


def run(root, url, *flags):
    return casel_json(root, "run", "--model", "m", "--base-url", url, *flags)[1]


def restarts(requests):
    """The requests that do not extend the one before."""
    histories = [request["messages"] for request in requests]
    return [n for n, (a, b) in enumerate(pairwise(histories), 1) if b[: len(a)] != a]


def test_fifty_turns_are_compacted_once_and_mostly_repeat_their_start(tmp_path):
    root = project(tmp_path, ALONE, **PARTS)
    turns = [calls(read(part), note=f"On to {part}.", usage=None) for part in PARTS]
    with server(calls(write("new.py", "LIMIT = 4711\n"), usage=None), *turns, STOP) as (url, sent):
        run(root, url)
    [at] = restarts(sent)
    opening = told(sent[at])
    assert all(words in opening for words in ("LIMIT = 4711", "On to part0.", "keep its fraction"))
    assert PARTS[f"part{at - 2}"].strip() in opening
    texts = [json.dumps(request["messages"]) for request in sent]
    assert len(texts[at]) < len(texts[at - 1]) / 3
    repeated = sum(len(text) for n, text in enumerate(texts[:-1], 1) if n != at)
    assert repeated > 0.9 * sum(map(len, texts))
    assert len(events(root, "compaction")) == 1


def test_history_outlasts_bad_replies_milestones_and_a_move_to_another_clone(tmp_path, monkeypatch):
    root, carry = (
        project(tmp_path, "role.docs.enabled = false\n" + ALONE + SECOND),
        tmp_path / "run.casel",
    )
    broken = completion(
        None, tool_calls=[{"id": "x", "function": {"name": "run", "arguments": "{"}}]
    )
    first = [broken, calls(FIX, {"type": "no"}), calls(read("no"), read("calc.py"), write("early"))]
    rest = [calls(COMPLETE), calls(COMPLETE), calls(FIX, COMPLETE), calls(write("two"), COMPLETE)]
    with server(*first, *rest) as (url, sent):
        run(root, url, "--max-turns", "3", "--carry", carry)
        sh(tmp_path, "git clone -q 'my calc' second")
        monkeypatch.setenv("CASEL_HOME", str(tmp_path / "second-state"))
        report = casel_json(tmp_path / "second", "resume", "--max-turns", "9", "--carry", carry)[1]
    assert (report["closed"], restarts(sent)) == (["mean", "two"], [])
    messages = sent[-1]["messages"]
    made = [call for message in messages for call in message.get("tool_calls", [])]
    assert [m["tool_call_id"] for m in messages if m["role"] == "tool"] == [c["id"] for c in made]
    assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in made)
    missing, found, skipped = (message["content"] for message in sent[3]["messages"][-3:])
    assert ("No such file" in missing, "def add" in found, "skipped" in skipped) == (True,) * 3
    assert ["The gate refused" in told(request) for request in sent[4:]] == [True, True, False]
    assert "Add two." in told(sent[6])


@pytest.mark.parametrize("cause", ["model", "damage", "too long", "signature"])
def test_a_conversation_that_cannot_go_on_begins_anew_without_its_reasoning(tmp_path, cause):
    root = project(tmp_path, ALONE, **PARTS)
    look = calls(read("part1"), read("calc.py"), reasoning_content="SEALED", usage=(9000, 100))
    refusals = {"too long": "prompt is too long", "signature": "Invalid `signature`"}
    refusal = [(400, {"error": {"message": refusals[cause]}})] if cause in refusals else []
    with server(look, *refusal, calls(FIX, COMPLETE)) as (url, sent):
        run(root, url, "--max-turns", "1")
        if cause == "damage":
            next(tmp_path.rglob("transcript.jsonl")).write_text("{")
        model = "other" if cause == "model" else "m"
        report = casel_json(root, "resume", "--max-turns", "2", "--model", model)[1]
    assert report["closed"] == ["mean"]
    assert ("SEALED" in json.dumps(sent[-1]), "def mean" in told(sent[-1])) == (False, True)


def test_a_prompt_that_is_always_too_long_stops_the_run(tmp_path):
    with server((400, {"error": {"message": "context_length_exceeded"}})) as (url, sent):
        report = run(project(tmp_path, ALONE), url)
    assert (report["stopped"], "context_length" in report["detail"]) == ("model_error", True)
    assert len(sent) < 3


def test_the_model_sees_instructions_lines_and_the_state_of_the_checks(tmp_path):
    files = {"AGENTS.md": "Use pfennigs.", "web/CLAUDE.md": "Use tabs.", "web/a": ""}
    big = "".join(f"row-{n}-{'x' * 40}\n" for n in range(1, 30_001))
    rules = ALONE + '[[check]]\nname = "fraction"\nrun = "! grep -q // calc.py"\n'
    root = project(tmp_path, rules, big=big, **files)
    turns = [read("big", 15_000), read("big", 30_001), read("./web/a"), write("a"), write("b"), FIX]
    with server(*map(calls, turns), STOP) as (url, sent):
        run(root, url)
    said = [*map(told, sent)]
    assert ("pfennigs" in said[0], "tabs" in said[0], "tabs" in said[3]) == (True, False, True)
    *rows, hint = said[1].splitlines()[1:]
    assert rows == big.splitlines()[14_999:][: len(rows)]
    assert f"read on with line {15_000 + len(rows)}" in hint
    assert "ends at line 30000" in said[2]
    assert all("gate: fail" in text and "fraction" in text for text in said[4:6])
    assert "They pass." in said[6]


def test_the_model_starts_a_server_and_calls_it(tmp_path):
    need_overlay()
    port = free_port()
    start = {"type": "start_job", "name": "web", "command": serve(port)}
    get = shell(f"curl -s --retry 20 --retry-connrefused localhost:{port}/calc.py")
    with server(calls(start), calls(get), STOP) as (url, sent):
        run(project(tmp_path, ALONE), url)
    assert "def add" in told(sent[2])


def test_side_roles_get_the_diff_and_are_held_to_their_share(tmp_path):
    rules = "role.release.enabled = false\nrole.tester.joins.files = 1\n" + QUICK
    root = project(tmp_path, rules, **PARTS)
    founder = [calls(read("part1")), calls(FIX, COMPLETE)]
    tester = [calls(read("part2")), calls(write("test_new.py"))]
    back = calls({**ACCEPT, "accept": False, "comments": "Again."})
    with server(*founder, *tester, back, calls(COMPLETE), calls(ACCEPT)) as (url, sent):
        report = run(root, url)
    assert (report["closed"], report["usage"]["side_tokens"]) == (["mean"], 4000)
    for request in sent[2], sent[4], sent[6]:
        assert (len(request["messages"]), request["tools"]) == (2, sent[0]["tools"])
        assert "+    return sum(xs) / len(xs)" in told(request)
        assert "part1" not in told(request)
    assert ["last turn" in told(request) for request in sent[2:4]] == [False, True]
    assert ("test_new.py" in told(sent[5]), "part2" in told(sent[5])) == (True, False)
    assert restarts([sent[1], sent[5]]) == []
    # A replay counts no tokens, and must still end the pass where the run did.
    with open(report["script"], "a") as script:
        script.write(json.dumps({"role": "tester", "actions": [write("test_late.py"), DONE]}))
    replay = casel_json(root, "run", "--script", report["script"])[1]
    assert sh(root, f"git diff {report['branch']} {replay['branch']}") == ""


@pytest.mark.parametrize(("founders", "whole"), [(900, 1), (90_000, 4)])
def test_a_side_role_reads_only_what_its_share_allows(tmp_path, founders, whole):
    files = {f"long{n}": "a line of the file\n" * 1000 + "the end\n" for n in range(6)}
    work, look = calls(FIX, COMPLETE, usage=(founders, 100)), calls(*map(read, files))
    with server(work, look, calls(COMPLETE)) as (url, sent):
        run(project(tmp_path, QUICK, **files), url)
    assert (told(sent[2]).count("the end"), told(sent[2]).count("read on")) == (whole, 6 - whole)


def test_the_role_that_closes_is_hurried_and_not_cut_off(tmp_path):
    release = [calls(read("part1")), calls(read("part2")), calls(COMPLETE)]
    with server(calls(FIX, COMPLETE), *release) as (url, sent):
        report = run(project(tmp_path, QUICK, **PARTS), url)
    assert report["closed"] == ["mean"]
    assert ["share of the tokens" in told(request) for request in sent[1:]] == [False, True, True]


def test_one_reviewer_does_not_settle_what_another_left_open(tmp_path):
    rules = "role.release.enabled = false\nrole.reviewer.joins.files = 1\n"
    root = project(
        tmp_path, rules + 'role.auditor = { duty = "review", brief = "Audit." }\n' + QUICK
    )
    back = calls({**ACCEPT, "accept": False, "comments": "Unsafe."})
    with server(*[calls(FIX, COMPLETE), back], *[calls(COMPLETE), back] * 2, calls(ACCEPT)) as (
        url,
        _,
    ):
        report = run(root, url)
    assert "the reviewer objects: Unsafe." in sh(root, f"git log -1 {report['branch']}")


def test_release_notes_bring_no_role_in(tmp_path):
    with server(calls(FIX, COMPLETE), calls(write("NEWS"), write("CHANGES"), COMPLETE)) as (
        url,
        sent,
    ):
        report = run(project(tmp_path), url)
    assert (report["closed"], len(sent)) == (["mean"], 2)


def test_a_review_that_was_cut_off_is_an_open_finding(tmp_path):
    rules = "role.release.enabled = false\nrole.reviewer.joins.files = 1\n" + QUICK
    root = project(tmp_path, rules)
    with server(calls(FIX, COMPLETE), calls(read("calc.py"))) as (url, _):
        report = run(root, url)
    assert "the reviewer gave no verdict" in sh(root, f"git log -1 {report['branch']}")
