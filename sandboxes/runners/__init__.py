"""The ways to start a command: under bubblewrap, in a container, or as a plain process.

Invariant: a runner that is `confined` lets a command reach only what the policy opens.
"""
