"""The model APIs, one file each; the scripted model; and the replies that they may give.

Invariant: a reply is checked against its schema before anything acts on it.
"""
