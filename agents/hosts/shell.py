"""What the adapters need to know of a command's text. The router does the reading."""

import os

from casel.harness.actions import Action, Route
from casel.harness.router.catalogue import Catalogue
from casel.harness.router.places import Places
from casel.harness.router.scope import Scope
from casel.harness.router.survey import Survey
from casel.harness.workspace import Workspace


def survey(ws: Workspace, action: Action) -> Survey:
    scope = Scope(os.path.normpath(os.path.join(ws.root, action.cwd)), os.environ)
    places = Places(ws.root, os.environ, ws.settings.sandbox.writable)
    return Survey(action.command, scope, Catalogue(ws.settings.tool), places)


def is_plain(found: Survey) -> bool:
    """Only lists and pipes of commands, with nothing left to expand."""
    return found.shell.parsed and found.shell.simple and found.shell.expander.literal


def only_reads(route: Route) -> bool:
    return route.assessment.reversibility == "read-only" and route.mode in ("direct", "sandbox")
