"""Which of git's settings name a program, and which files a command line runs."""

import os
import re
import shlex
from collections.abc import Iterator

from casel.sandboxes.git.settings import Setting

# git starts these to reach a remote or to sign.
CONNECTS_OR_SIGNS = re.compile(
    r"core\.(sshcommand|askpass|gitproxy|alternaterefscommand)|credential\.(.*\.)?helper"
    r"|remote\..*\.(uploadpack|receivepack)|gpg\.(.*\.)?(program|defaultkeycommand)"
)
_OTHER_PROGRAMS = re.compile(
    r"filter\..*\.(clean|smudge|process)|merge\..*\.driver|diff\.(external|.*\.(textconv|command))"
    r"|core\.(fsmonitor|editor|pager)|sequence\.editor|pager\..*|interactive\.difffilter"
    r"|(difftool|mergetool|browser|man|guitool)\..*\.(cmd|path)|(hook|trailer)\..*\.(command|cmd)"
    r"|lfs\.(extension\..*\.(clean|smudge)|customtransfer\..*\.path)|sendemail\..*cmd|imap\.tunnel"
    r"|uploadpack\.packobjectshook|gc\.recentobjectshook|tar\..*\.command"
)
_RUNS_AFTER_A_BANG = re.compile(r"alias\..*|submodule\..*\.update")
_INTERPRETER = re.compile(
    r"(ba|z|da|k)?sh|\.|source|python[\d.]*|node|deno|bun|tsx|ts-node|ruby|perl|php|lua|pwsh"
)
_READS_A_SCRIPT = {"sed": "-f", "awk": "-f", "gawk": "-f", "jq": "-f", "ssh": "-F"}
# Words after which a command starts.
_PREFIXES = (
    *("exec", "env", "command", "time", "nohup", "nice", "xargs", "uv", "poetry", "run", "npx"),
    *("if", "then", "else", "elif", "while", "until", "do", "!", "{"),
)
_TOP_LEVEL = re.compile(
    r"\$\(git rev-parse --show-toplevel\)|`git rev-parse --show-toplevel`"
    r"|\$\{?(PWD|\w+_PROJECT_DIR)\b\}?|\$\{workspaceFolder\}"
)
_OWN_FOLDER = re.compile(r"""\$\(dirname (-- )?"?\$\{?(0|BASH_SOURCE\[0\])\}?"?\)|\$\{0%/\*\}""")


def command_of(setting: Setting) -> str:
    """The command line that git would run for this setting, or nothing."""
    if _RUNS_AFTER_A_BANG.fullmatch(setting.key):
        return setting.value[1:] if setting.value.startswith("!") else ""
    if CONNECTS_OR_SIGNS.fullmatch(setting.key) or _OTHER_PROGRAMS.fullmatch(setting.key):
        return setting.value.removeprefix("!")
    return ""


def files_run_by(text: str, folder: str, script: str = "") -> list[str]:
    """The programs and scripts that shell text starts in `folder`; not the files that it reads.

    `script` is the file that holds the text. What is returned need not exist.
    """
    import shutil

    text = _TOP_LEVEL.sub(".", re.sub(r"\$\{?HOME\b\}?", "~", text))
    own = os.path.relpath(os.path.dirname(script), folder) if script else "."
    found = []
    for words in _commands(_OWN_FOLDER.sub(lambda _: own, text)):
        program = words[0] if "/" in words[0] else shutil.which(words[0])
        for name in filter(None, [program, *_operands(words)]):
            found.append(os.path.join(folder, os.path.expanduser(name)))
    return found


def _commands(text: str) -> Iterator[list[str]]:
    for line in text.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()`")
        lexer.whitespace_split = True
        words: list[str] = []
        try:
            tokens = [*lexer, ";"]
        except ValueError:  # a quotation that goes on in the next line
            tokens = [*line.split(), ";"]
        for token in tokens:
            if token.strip(";&|()`"):
                if words or not (token in _PREFIXES or re.match(r"\w+=|-", token)):
                    words.append(token)
            elif token and words:
                yield words
                if words[0].endswith("sh") and words[1:] and re.fullmatch(r"-\w*c", words[1]):
                    yield from _commands(" ".join(words[2:3]))
                words = []


def _operands(words: list[str]) -> list[str]:
    """The script that an interpreter is given."""
    tool, rest = os.path.basename(words[0]), words[1:]
    if flag := _READS_A_SCRIPT.get(tool):
        return rest[rest.index(flag) + 1 :][:1] if flag in rest else []
    if not _INTERPRETER.fullmatch(tool):
        return []
    for at, word in enumerate(rest):
        if word == "-m" and rest[at + 1 :]:
            module = rest[at + 1].replace(".", "/")
            return [f"{module}.py", f"{module}/__main__.py", f"{module}/__init__.py"]
        if not word.startswith("-") and word != "run":
            return [word]
    return []
