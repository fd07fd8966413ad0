"""The resident process: a Python that has loaded casel, and forks once for each `exec` or `hook`.

Invariant: it is only a cache. A call does what it would have done in the caller's own process, at
most once, and needs nothing of the resident process once it has begun.
"""
