"""Which tests a change can affect, learned while the checks run.

A group is what runs or is left out as one: a test file, a Go package or a Cargo target.

Invariant: a group is left out only if it passed, and nothing that it was seen to need has changed
since. A change that no map explains leaves nothing out.
"""
