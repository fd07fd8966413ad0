"""A scripted working day, played under bash and under casel, and compared.

Invariant: a day works only in its own temporary folders, with a HOME of its own, and ends only the
processes that it started.
"""
