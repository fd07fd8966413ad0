"""What programs do: the TOML files in tools/, and how a command is matched against them.

Invariant: a new tool needs a few lines of TOML and no Python.
"""
