"""Remembered rules: the kinds of outside change that a person has allowed once and for all.

Invariant: a rule covers one kind of call to one destination. What the text of a command suggests
is only a forecast: each call is checked again, with its real words, when it is made.
"""
