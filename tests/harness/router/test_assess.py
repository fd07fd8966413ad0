"""What an assessment tells the pipeline. The commands are routed, and never run."""

from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("command", "starts_job"),
    [
        ("npm run dev &", True),
        ("npm run dev > log 2>&1     & sleep 1; curl localhost:3000", True),
        ("nohup python app.py &> log &", True),
        ("(cd web && npm start &)", True),
        ("sh -c 'python app.py &'", True),
        ("setsid python app.py", True),
        ("python app.py & disown; wait", True),
        ("a & b & wait $!", True),
        ("wait; a &", True),
        ("a & b & wait", False),
        ("a & pid=$!; curl localhost:3000; kill $pid", False),
        ("a && b &> log; echo 'a &' 2>&1", False),
        ("nohup make", False),
    ],
)
def test_whether_it_leaves_a_process_running(routing, command, starts_job):
    assert routing()(command).assessment.starts_job == starts_job


@pytest.mark.parametrize(
    ("command", "removes"),
    [
        ("rm a", True),
        ("ls | xargs rm", True),
        ("find . -name '*.o' -delete", True),
        ("git clean -fd", True),
        ("git reset --hard", True),
        ("git checkout -- a.txt", True),
        ("rsync -a --delete a/ b/", True),
        ("python -c 'import shutil; shutil.rmtree(\"a\")'", True),
        ("git clean -n", False),
        ("git reset a.txt", False),
        ("git checkout -b topic", False),
        ("echo rm > a; sed -i s/a/b/ a", False),
    ],
)
def test_whether_it_removes_things(routing, command, removes):
    assert routing()(command).assessment.removes == removes


def test_a_removal_in_the_background_is_routed_like_any_other(routing):
    plain, background = routing()("rm work.txt"), routing()("rm work.txt &")
    assert background.mode == plain.mode == "sandbox"
    assert background.assessment.removes and background.assessment.c == plain.assessment.c


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("cd data && sqlite3 dev.db 'select 1' > ../new.txt", {"data/dev.db", "new.txt"}),
        ("python -c \"import sqlite3; sqlite3.connect('data/dev.db')\"", {"data/dev.db"}),
        ("app --db=sqlite:///data/dev.db status /etc/passwd .", {"data/dev.db"}),
        ("rm gone $(date).log", {"gone"}),
    ],
)
def test_the_workspace_paths_that_it_names(routing, situation, command, paths):
    Path(situation.root, "data").mkdir()
    Path(situation.root, "data/dev.db").touch()
    assert set(routing()(command).assessment.paths) == paths


@pytest.mark.parametrize(
    ("command", "urls"),
    [
        ("pip install -i http://me:pw@a.example:81/simple x && ./app", ("http://a.example:81",)),
        ("PIP_INDEX_URL=https://a.example/simple pip install x", ("https://a.example",)),
        ("uv add 'x @ git+https://a.example/x.git@v1'", ("https://a.example",)),
        ("export API_URL=https://a.example; npm ci && npm test", ()),
        ("uv run app.py https://a.example", ()),
        ("./app https://a.example; npm ci", ()),
    ],
)
def test_the_urls_that_it_gives_to_an_installer(routing, command, urls):
    assert routing()(command).assessment.package_urls == urls
