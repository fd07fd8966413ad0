"""One view of a repository whose worktrees each have a journal.

Invariant: an action stays in the journal of its own worktree, and is only ever applied there.
"""
