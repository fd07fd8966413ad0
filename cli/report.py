"""Write a run's report: one HTML page that needs no other file, or Markdown for a pull request.

Example:
  casel report --output report.html
"""

import argparse
from pathlib import Path

from casel.agents.report import facts, page, summary
from casel.agents.runs import store
from casel.cli.output import show
from casel.harness.workspace import Workspace
from casel.sandboxes import errors


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help="a run's id (default: the latest)")
    parser.add_argument("--markdown", action="store_true", help="print a summary in Markdown")
    parser.add_argument(
        "--output", metavar="FILE", help="where to write (default for HTML: casel's state folder)"
    )


def run(args: argparse.Namespace) -> int:
    ws = Workspace.open()
    found = facts.gather(ws, store.load(ws.state, args.run))
    if args.markdown:
        text = summary.render(found)
        if not args.output:
            print(text, end="")
            return errors.DONE
    else:
        text = page.render(ws, found)
    path = Path(args.output or store.folder(ws.state, found.state.id) / "report.html")
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise errors.UsageError(f"{path} cannot be written: {error.strerror}") from None
    show(str(path))
    return errors.DONE
