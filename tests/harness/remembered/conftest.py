import os

import pytest

from casel.harness.remembered import store
from casel.harness.remembered.calls import starter_rules
from support import repository, sh

# Prints its arguments, and the files that they name. Only on the host can it write its log.
GH = """#!/bin/sh
echo "$*" >> {log} || exit 9
for word; do
  case $word in *=@*) word=${{word#*=@}} ;; esac
  if [ -f "$word" ]; then cat "$word"; else printf '%s ' "$word"; fi
done
echo
case $* in *fail*) echo broken >&2; exit 3 ;; esac
"""


@pytest.fixture
def project(tmp_path, home, monkeypatch):
    """On the branch `feature`. The default branch of its remote is `trunk`."""
    root = repository(tmp_path / "project", {"a.txt": "one\n", "sub/b.txt": "two\n"})
    sh(root, "git branch trunk; git branch other; git switch -qc feature")
    sh(root, "git clone -q --bare . ../origin.git; git remote add origin ../origin.git")
    sh(root, "git -C ../origin.git symbolic-ref HEAD refs/heads/trunk")
    (tools := tmp_path / "tools").mkdir()
    (tools / "gh").write_text(GH.format(log=home / "gh.log"))
    (tools / "gh").chmod(0o755)
    (home / "gh.log").touch()
    monkeypatch.setenv("PATH", str(tools), prepend=":")
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def allowed(project):
    """With the starter rules."""
    store.add(str(project), starter_rules(str(project), os.environ))
    return project
