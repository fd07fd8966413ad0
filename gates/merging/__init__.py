"""Test branches as merged, land them, and verify what has landed.

Invariant: the target moves only to a commit whose tree passed the gate.
"""
