"""The roles of a run: what each may write, when it joins, and who acts next.

Invariant: these are pure functions of the run's state.
"""
