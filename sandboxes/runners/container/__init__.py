"""Run commands by `exec` in containers that stay up.

A container serves one command at a time, and only a command that would have got the very same
container anew. It lives while some process holds the connection to its standard input, so it cannot
outlast casel. Nothing but mounted files and the engine's API connects it to this machine: the
engine may be in a virtual machine.
"""
