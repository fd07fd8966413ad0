"""Runs: roles, the scheduler, the model client and the run loop; adapters for agent hosts.

Invariant: an agent only proposes. Each change passes the workspace's pipeline under its role's
permit, and a milestone closes only on the gate's verdict.
"""
