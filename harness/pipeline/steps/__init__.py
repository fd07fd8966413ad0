"""Run a command under remembered rules, step by step.

Invariant: each step is confined, judged and applied like any command, so what would be held is
held before a later step reaches outside. Only the calls that a rule covers run on the host.
"""
