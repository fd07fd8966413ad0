"""The files that run or rule outside the sandbox, going by their names alone."""

from casel.harness.journal.paths import in_git
from casel.sandboxes.names import folded

# What a file controls. Each completes the sentence "it changes ...".
RULES = "casel's own rules"
GIT_SETTINGS = "git's settings"
GIT_HOOK = "a git hook"
GIT_PROGRAM = "a program that git's settings name"
HOOK_SCRIPT = "a script that a git hook runs"
AGENT_SETTINGS = "an agent's settings"
SKILL = "the hooks or MCP servers of an agent's skill"
DEV_CONTAINER = "a dev container's settings"
AGENT_PROGRAM = "a program that an agent's settings name"

AGENT_FILES = (
    *(".claude/settings.json", ".claude/settings.local.json", ".mcp.json", ".cursor/hooks.json"),
    *(".cursor/mcp.json", ".cursor/cli.json", ".gemini/settings.json", ".aider.conf.yml"),
    *(".github/copilot/settings.json", ".github/copilot/settings.local.json"),
    *("opencode.json", ".vscode/tasks.json", ".vscode/mcp.json"),
)
AGENT_FOLDERS = (".claude/hooks", ".codex", ".github/hooks")
# They name the docker backend's image, and commands that an editor runs on the host.
DEV_CONTAINER_FILES = (".devcontainer.json", ".devcontainer/devcontainer.json")
HOOK_FOLDERS = (".husky", ".githooks")

_AGENT_ENDINGS = tuple(f"/{name}" for name in (*AGENT_FILES, ".claude", ".codex"))
_AGENT_PARTS = tuple(f"/{name}/" for name in AGENT_FOLDERS)
_HOOK_STARTS = tuple(f"/{name}/" for name in HOOK_FOLDERS)


def controlled_by_name(path: str) -> str | None:
    """For a path from the workspace's root. Case may not matter on disk."""
    slashed = f"/{folded(path)}"
    if found := in_git(slashed[1:]):
        if found.name.startswith("hooks") and not found.name.endswith(".sample"):
            return GIT_HOOK
        if found.name in ("config", "config.worktree", "commondir", ""):
            return GIT_SETTINGS
        return None
    if slashed == "/casel.toml":
        return RULES
    if slashed.startswith("/.devcontainer") and slashed.endswith("devcontainer.json"):
        return DEV_CONTAINER
    if slashed.endswith(_AGENT_ENDINGS):
        return AGENT_SETTINGS
    if "/." not in slashed:
        return None
    if any(part in slashed for part in _AGENT_PARTS):
        return AGENT_SETTINGS
    return GIT_HOOK if slashed.startswith(_HOOK_STARTS) else None
