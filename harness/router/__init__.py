"""Assess an action and choose its mode.

Invariant: routing runs nothing and writes nothing but caches, and a command gets nothing beyond
the sandbox (network, services, credentials, the host) unless every part of it is known.
"""
