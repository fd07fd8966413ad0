"""The one place that calls git: `Repository`, with one module for each group of operations.

Invariant: no call runs a hook, or runs unconfined a program that a sandboxed command could have
edited. None signs or uses the user's identity unless it says so.
"""

from casel.sandboxes.git.folders import common_folder as common_folder
from casel.sandboxes.git.folders import own_folder as own_folder
from casel.sandboxes.git.process import GitError as GitError
from casel.sandboxes.git.refs import head as head
