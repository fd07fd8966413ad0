"""Work out a project's first checks from its files, and show that they guard its tests.

Invariant: the project runs only as the gate runs it, in a checkout of its own.
"""
