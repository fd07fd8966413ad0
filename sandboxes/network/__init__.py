"""What a confined command may reach over the network.

Invariant: nothing is reachable unless the policy names it.
"""
