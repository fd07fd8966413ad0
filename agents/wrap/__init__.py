"""Run an agent that has no hooks for casel: the whole program is confined, on the real files.

Invariant: whatever it changes in the workspace is in the journal, and what runs or rules outside
the sandbox stays as it was until a person agrees.
"""
