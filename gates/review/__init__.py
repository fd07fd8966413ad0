"""What is wrong with a change: one file for each kind of finding.

Invariant: only a failing check fails a tree; all other findings ask for review.
"""
