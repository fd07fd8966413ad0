"""The verdict on one tree, and the forms in which it is stored and shown.

Invariant: a verdict that a release stored opens in every later release.
"""
