"""What no command may do, because it would let an agent approve its own actions."""

import os
from collections.abc import Sequence

from casel.harness.catalogue.patterns import split

AGENT = "CASEL_AGENT"
_HOOK_FILES = {
    ".claude": ("settings.json", "settings.local.json"),
    ".codex": ("hooks.json", "config.toml"),
    ".gemini": ("settings.json",),
    "hooks": ("casel.json",),  # Copilot CLI's, under .github
}


def refusal(program: str, words: Sequence[str]) -> str | None:
    """`words` are the program's own arguments."""
    if program == "casel" or program.startswith("casel."):
        arguments = split(words, ("-c",))
        command = arguments.operands[0].word if arguments.operands else ""
        if arguments.has("--help", "-h"):
            return None
        if command in ("approve", "answer") or arguments.has("--yes", "--approved"):
            return "gives an approval or an answer, which only a person may do"
        if arguments.has("--rules") or (
            command == "rules" and arguments.operands[1:2] and arguments.operands[1].word != "list"
        ):
            return "changes the remembered rules, which only a person may do"
        if command in ("install", "hook", "gc"):
            return "acts on casel's own hooks or journal, which only a person may do"
    unexports = program in ("export", "declare", "typeset") and ("-n" in words or "+x" in words)
    if (unexports or program in ("env", "read")) and any(word.endswith(AGENT) for word in words):
        return f"changes {AGENT}, which marks an agent's commands"
    return None


def holds_hooks(path: str) -> bool:
    """Whether this is a file of an agent's settings that calls casel, or the folder of one."""
    folder, name = os.path.split(path)
    if name in _HOOK_FILES:
        return any(_calls_casel(os.path.join(path, file)) for file in _HOOK_FILES[name])
    return name in _HOOK_FILES.get(os.path.basename(folder), ()) and _calls_casel(path)


def _calls_casel(path: str) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return b"casel" in file.read(1_000_000)
