"""Work out a project's first checks from its files.

Invariant: nothing of the project is run.
"""
