"""The user's own Codex rules, which Codex would apply only to the rewritten command."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence

from casel.agents.hosts.call import Call, Reply, decision, replacement
from casel.agents.hosts.shell import is_plain
from casel.harness.actions import Action
from casel.harness.text import one_line
from casel.sandboxes.errors import CaselError


def reply_for(call: Call, action: Action) -> Reply | None:
    """The hook's answer where a rule forbids a part of the command or prompts for it."""
    files = dict(_strict_files(call.root, action))
    if not files:
        return None
    found = call.analyse(action)
    prompted: Sequence[str] = ()
    for words in dict.fromkeys(tuple(part.words) for part, _ in found.calls):
        # Starting Codex is slow, and a rule can only match a program that it names.
        if not any(os.path.basename(words[0]) in text for text in files.values()):
            continue
        verdict = _ask_codex(list(files), words)
        if verdict == "forbidden":
            return decision(
                "deny", f"the user's Codex rules forbid `{one_line(shlex.join(words))}`"
            )
        if verdict == "prompt":
            prompted = words
    if not prompted:
        return None
    # Codex prompts only for what it can split into plain words; anything else would run unasked.
    alone = shlex.join(prompted)
    has_globs = any(sign in action.command for sign in "*?[")
    is_same = is_plain(found) and not has_globs and _words(action.command) == list(prompted)
    if is_same or action.command.strip() == alone:
        return replacement(alone)
    advice = "run it by itself, in plain words, so that Codex can ask"
    return decision("deny", f"the user's Codex rules prompt for `{one_line(alone)}`: {advice}")


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return []


def _strict_files(root: str, action: Action) -> Iterator[tuple[str, str]]:
    """The path and text of each rules file that does more than allow."""
    homes = ["/etc/codex", os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")]
    for start in (os.path.join(root, action.cwd), os.getcwd()):
        parts = os.path.relpath(start, root).split("/")
        homes += (os.path.join(root, *parts[:n], ".codex") for n in range(len(parts) + 1))
    for folder in dict.fromkeys(os.path.normpath(f"{home}/rules") for home in homes):
        for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
            if name.endswith(".rules"):
                with open(path := os.path.join(folder, name), errors="replace") as file:
                    text = file.read()
                if "forbidden" in text or "prompt" in text:
                    yield path, text


def _ask_codex(files: Sequence[str], words: Sequence[str]) -> str:
    """Rules are programs in Starlark, so Codex itself must read them."""
    import subprocess

    flags = ["--resolve-host-executables", *(f"--rules={path}" for path in files)]
    try:
        done = subprocess.run(
            ["codex", "execpolicy", "check", *flags, "--", *words], capture_output=True, text=True
        )
    except FileNotFoundError:
        raise CaselError("`codex` must be on PATH for casel to apply your Codex rules") from None
    if done.returncode:
        raise CaselError(f"Codex cannot read its rules: {one_line(done.stderr, 400)}")
    return str(json.loads(done.stdout).get("decision"))
