"""The command line. Each command is a module with `configure(parser)` and `run(args) -> int`.

Invariant: only this package prints or exits.
"""
