"""Run the affected tests after an edit if that is worth the time, and name the edit at fault.

Invariant: verifying changes no file and no exit status, and blames an edit only for tests that pass
just before it and fail just after.
"""
