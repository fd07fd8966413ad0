"""The demo: a real run in a new repository.

Invariant: only the model's and the person's words are scripted.
"""
