"""Serve casel's tools to an MCP client, on standard input and output.

The tools are execute, read, write, outcome, stop, undo, status, diff, gate and complete_milestone.
None approves: the client asks you, or the action waits for `casel approve`.

Example:
  claude mcp add casel -- casel mcp
"""

import argparse
from importlib.util import find_spec

from casel.harness.workspace import Workspace
from casel.sandboxes import errors


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", default=".", help="the project, for a client that starts elsewhere"
    )


def run(args: argparse.Namespace) -> int:
    root = Workspace.open(args.folder).root
    if find_spec("mcp") is None:
        raise errors.UsageError("the MCP SDK is missing: install casel with the extra `mcp`")
    from casel.agents.hosts.mcp_server import build

    build(root).run()
    return errors.DONE
