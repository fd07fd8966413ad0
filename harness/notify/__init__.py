"""Run the user's `notify` command when a request starts to wait.

Invariant: the request's text is only ever data to that command, and nothing waits for it.
"""
