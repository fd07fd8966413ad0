"""A checkout in mid-work, and how to tell whether it is still the same."""

import os
import shutil
import stat
import time
from pathlib import Path

from support import sh

MID_WORK = r"""
git init -q -b main
mkdir -p app manual/parts
printf 'def total(rows):\n    return sum(rows)\n' > app/sums.py
printf 'PORT = 8000\n' > app/config.py
printf 'Start here.\n' > manual/start.md
printf 'A part.\n' > manual/parts/one.md
printf '#!/bin/sh\necho served\n' > serve && chmod +x serve
printf 'a\r\nb\r\n' > table.csv
echo price > 'café menu.txt'
ln -s app/sums.py current
printf 'dist/\nnode_modules/\n.venv/\n.env\n*.db\n' > .gitignore
git add -A && git commit -qm first
git switch -qc sketch && echo 'a bold new parser' > sketch.txt
git add -A && git commit -qm sketch
git switch -q main
echo 'set aside for later' >> manual/start.md && git stash -q
printf 'PORT = 8000\nWORKERS = 4\nBACKLOG = 64\n' > app/config.py
echo 'ready to commit' > ready.txt && git add ready.txt
echo 'thoughts from the whole morning' > todo.txt
echo 'TOKEN=a1b2c3d4e5f6a7b8c9d0' > .env && chmod 600 .env
head -c 20000 /dev/zero | tr '\0' x > local.db
mkdir -p dist node_modules/tiny hollow
echo built > dist/app.js && echo 1 > node_modules/tiny/i.js
git init -q -b main third/party
rm -f .git/hooks/* third/party/.git/hooks/*
cd third/party && echo 'their code' > party.c && git add -A && git commit -qm party
"""

_GIT_STATE = """
test -e .git || exit 0
git ls-files --stage
git symbolic-ref -q HEAD || git log -1 --format=%T
git for-each-ref --format='%(refname) %(tree) %(subject)' refs/heads refs/tags
git stash list --format=%T
"""


def files(root):
    """The mode and content of each path that is not git's own."""
    found = {}
    for folder, folders, names in os.walk(root):
        for path in (Path(folder, name) for name in folders + names):
            mode = path.lstat().st_mode
            if path.name == ".git":
                content = None
            elif stat.S_ISLNK(mode):
                content = os.readlink(path)
            else:
                content = stat.S_ISREG(mode) and path.read_bytes()
            found[str(path.relative_to(root))] = (stat.filemode(mode), content)
        folders[:] = [name for name in folders if name != ".git"]
    return found


def state(root):
    return {**files(root), "(git)": sh(root, _GIT_STATE)}


def after_bash(root, command):
    """The state that plain bash leaves in a copy."""
    twin = shutil.copytree(root, root.with_name("twin"), symlinks=True)
    sh(twin, "git update-index -q --refresh || true")
    sh(twin, command)
    result = state(twin)
    sh(root.parent, "chmod -R u+rwX twin && rm -rf twin")
    return result


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
