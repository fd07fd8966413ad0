"""The model APIs, one file each; the client that calls them; and the tools that a model gets.

Invariant: a reply is checked against its schema before anything acts on it.
"""
