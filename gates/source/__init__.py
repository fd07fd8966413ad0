"""Source files as syntax trees, and the lines of them that a change touched.

Invariant: source is read by a parser of its language, and a file that none can read says why.
"""
