"""Checkpoint and gate each edit as it is saved.

Invariant: an edit is in the journal before it is rolled back.
"""
