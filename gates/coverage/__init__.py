"""Which tests ran which statements, learned while a check runs.

Invariant: nothing is added to the project or its environment, and measuring decides no result.
"""
