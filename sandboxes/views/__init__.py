"""What a command sees as the workspace: an overlay, a kept worktree, or the files in place.

Invariant: a view reports every path that the command changed.
"""
