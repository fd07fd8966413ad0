"""Run a check on a clean checkout of a tree, and read its report.

Invariant: a check sees that tree's code and no other, and a doubtful report is a failure.
"""
