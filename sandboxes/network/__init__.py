"""What a confined command may reach over the network: hosts through a proxy, and loopback ports.

Invariant: nothing is reachable unless the policy names it, and the proxy records each host.
"""
