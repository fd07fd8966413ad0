"""Judge a git tree by its build and tests; record verdicts; merge. Knows no model.

Invariant: a verdict is about exactly one tree, and that tree has no say in the rules it is held to.
"""
