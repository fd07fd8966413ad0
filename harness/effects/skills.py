"""An agent's skills and subagents. They are prose, but their front matter can name programs."""

import re

from casel.sandboxes.names import folded

MAX_BYTES = 1_000_000  # that are searched for the front matter
_FOLDERS = ("/.claude/commands/", "/.claude/agents/")
# Also in a line of a patch, and in a comment, which a small edit would bring into force.
_PROGRAM_KEY = r"""(?m)(^|[{,])[+# \t]*["']?(hooks|mcpServers)["']?[ \t]*:"""


def is_skill(path: str) -> bool:
    """SKILL.md counts anywhere, since installers link its folder into the agent's."""
    slashed = f"/{folded(path)}"
    is_in_folder = any(folder in slashed for folder in _FOLDERS)
    return slashed.endswith("/skill.md") or (is_in_folder and slashed.endswith(".md"))


def front_matter(text: str) -> str:
    text = text.lstrip()
    return text.partition("\n---")[0] if text.startswith("---") else ""


def names_programs(text: str) -> bool:
    """Whether YAML, or a part of it, has a key for hooks or MCP servers."""
    return bool(re.search(_PROGRAM_KEY, text))


def program_settings(content: bytes) -> list[str]:
    """The lines of the front matter, if it names programs."""
    # Without its zeros, UTF-16 reads as well.
    found = front_matter(content.replace(b"\0", b"").decode("utf-8-sig", "ignore"))
    return found.splitlines() if names_programs(found) else []
