"""Break a change's new code in a few ways, and see whether its tests notice.

Invariant: a mutant counts as caught or survived only if it was built and its tests ran.
"""
