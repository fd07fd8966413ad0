"""Adapters for the agents that people already use: those with hooks, mini-swe-agent and MCP.

Invariant: an adapter only translates. The pipeline decides about each action and the gate about
each finish, and an approval comes only from a channel that the agent cannot write to.
"""

# The hosts that have hooks. Each has a module of its name here.
NAMES = ("claude", "codex", "copilot", "gemini")
# The seconds that the hook allows itself for each event.
DEADLINES = {
    "UserPromptSubmit": 5,
    "PreToolUse": 30,
    "PostToolUse": 60,
    "PostToolUseFailure": 60,
    "Stop": 1800,
}
