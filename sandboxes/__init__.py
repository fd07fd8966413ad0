"""Run a command on a private view of a workspace, and report its output and its changes.

Invariant: the changes are what plain bash would have left, or the result says why not.
"""
