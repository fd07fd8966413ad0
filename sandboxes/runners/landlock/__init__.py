"""Confine a command where Linux gives no namespaces.

Landlock limits which files it can open. A seccomp filter stops it at each call that Landlock does
not judge, and a monitor in casel's process answers. Invariant: without the monitor, those calls
fail.

The monitor reads a call's arguments before the kernel does, so a thread that changes them in
between gets past it. No accident does that.
"""
