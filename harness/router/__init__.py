"""Turn the analysis of an action into an assessment, and the assessment into a mode.

Invariant: routing reads no shell syntax and runs no part of a command, and a command gets the
host's network, services or credentials only if every part of it is known.
"""
