"""Many runs and gates, in local processes or on a Dask cluster whose workers share no disk.

Invariant: a job's allowance is on record before the job starts, so no crash overspends the budget,
and a job that is on record as finished never starts again.
"""
