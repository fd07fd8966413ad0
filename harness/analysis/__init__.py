"""Work out from a command's text what each of its parts does, with `shell` and `catalogue`.

Invariant: nothing is run and nothing is decided. Code that is not known counts as `run`.
"""
