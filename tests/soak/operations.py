"""The shell commands that sequences are made of."""

import os
import shlex
import stat
from typing import NamedTuple

from hypothesis import strategies as st

from soak.second_process import DATABASE, LOG

TEMPLATE = r"""
git init -q -b main --template=
mkdir -p src/deep live
echo 'first words' > a && echo 'other words' > src/b && echo 'deep words' > src/deep/c
chmod 755 src/b && ln -s a link && echo /live > .gitignore
git add -A && git commit -qm first && git branch side
echo 'not yet committed' >> a && echo 'the only copy' > notes && chmod 600 notes
"""
# Links point to these too. None holds `..`, so no command can leave its folder.
NAMES = ("a", "b", "src", "é x", "-rf", "two\nlines", "\udcff", "it's *")
FILES = (
    "echo {text} > {new}",
    "echo {text} >> {file}",
    "echo {text} > {file}",
    "sed -i 1i{text} {file}",
    "rm -f {file}",
    "rm -rf {any}",
    "mv -fT {file} {new}",
    "mv -fT {folder} {new}",
    "mv -fT {file} {any}",
    "mv -T {any} swap && mv -T {file} {any} && mv -T swap {file}",
    "rm -rf {folder} && echo {text} > {folder}",
    "rm -f {file} && mkdir {file} && echo {text} > {file}/a",
    "mkdir -p {new}/b",
    "cp -pT {file} {new}",
    "ln -sfT ./{name} {new}",
    "ln -T {file} {new}",
    "test -d {file} || chmod {mode} {file}",
    "chmod 555 {folder}",
    "chmod 750 {folder}",
    "touch -d @{time} {file}",
    "truncate -s 1100K {file}",
    "truncate -s 3 {file}",
)
GIT = (
    "git add -A",
    "git add -A && git commit -qm {text}",
    "git commit -qam {text}",
    "git branch {ref}",
    "git branch -qD {ref}",
    "git switch -q {ref}",
    "git switch -qc {ref}",
    "git stash -q",
    "git stash -qu",
    "git stash pop -q",
    "git stash drop -q",
    "git tag -f v1",
    "git reset -q --hard",
    "git reset -q HEAD~",
    "git clean -qfd",
    "git pack-refs --all",
    "git gc -q --prune=now",
)
_SQL = f"python3 -ISc \"import sqlite3; sqlite3.connect('{DATABASE}', isolation_level=None).execute"
SHARED = (
    f"echo {{text}} >> {LOG}",
    f"grep -c absent {LOG}",
    f"chmod 640 {LOG}",
    f"{_SQL}('SELECT * FROM rows')\"",
    f"{_SQL}('INSERT INTO rows VALUES (0)')\"",
)
EVERY_KIND_OF_EDIT = (
    "echo new > src/b; rm notes; chmod +x src/b; ln -sfn src link; rm -r src/deep; "
    "echo x > src/deep; rm a; mkdir -p a/in; echo x > a/in/x; chmod 555 a; "
    "git add src; git branch -qD side; git tag v1"
)
FIRST_TIME = 1_000_000_000  # `touch` sets this, plus the step's number


class Operation(NamedTuple):
    """The numbers choose among the paths that exist when its turn comes."""

    template: str
    first: int = 0
    second: int = 0


def operations(*templates):
    kinds = st.one_of(map(st.sampled_from, templates))
    return st.builds(Operation, kinds, st.integers(0, 23), st.integers(0, 23))


def script(chosen, files, step):
    regular = sorted(path for path, (mode, _) in files.items() if stat.S_ISREG(mode))
    folders = sorted(path for path, (mode, _) in files.items() if stat.S_ISDIR(mode))
    lines = []
    for template, first, second in chosen:
        paths = {
            "file": _pick(regular, first),
            "folder": _pick(folders, first),
            "any": _pick(sorted(files), second),
            "new": os.path.join(_pick(["", *folders], second), _pick(NAMES, first + second)),
        }
        line = template.format(
            **{key: _quoted(f"./{path}") for key, path in paths.items()},
            name=_quoted(_pick(NAMES, first)),
            text=f"step{step}x{len(lines)}",
            mode=_pick(("755", "600", "444", "644"), second),
            time=FIRST_TIME + step,
            ref=_pick(("side", "main", "topic/x"), first),
        )
        # git rewrites a file that its index holds another inode for, as it does in any copy.
        lines.append(
            f"git update-index -q --refresh > /dev/null; {line}" if template in GIT else line
        )
    return "; ".join(lines)


def _pick(choices, number):
    return choices[number % len(choices)] if choices else "a"


def _quoted(path):
    return shlex.quote(path).replace("\udcff", r"'$'\xff''")
