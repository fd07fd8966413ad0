"""Jobs: commands that go on after their action has ended, such as a development server.

Invariant: a job never outlives its supervisor, and what it destroys is in the journal.
"""
