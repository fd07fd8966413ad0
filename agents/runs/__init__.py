"""The run loop: turns, milestones, budgets and resuming.

Invariant: each step is chosen from the stored state alone, so a killed run can go on.
"""
