"""The ways to start a command: under bubblewrap, Landlock or Seatbelt, in a container, or plainly.

Invariant: a runner that is `confined` lets a command reach only what the policy opens.
"""
