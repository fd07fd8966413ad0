"""What happens to one action, and the commands that people type.

Invariant: the workspace changes only through the journal, so every change can be undone.
"""
