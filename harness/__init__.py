"""What happens to one action: it is routed, tried, measured, applied and journaled.

Invariant: the workspace changes only through the journal, so every change can be undone.
"""
