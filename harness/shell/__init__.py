"""Read shell text into the commands that it would start. Knows no policy.

Invariant: nothing is run, and what only running could tell is marked as unknown.
"""
