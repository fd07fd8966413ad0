"""Turns a labelled issue into a run and a pull request, as three jobs of a GitHub workflow.

Only a person with write access gives an order. No job has both an agent and a token that writes.
"""
