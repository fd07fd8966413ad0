"""The steps that `Workspace.execute` takes an action through.

Invariant: every action ends with one outcome in the journal. What is applied was judged.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from casel.harness import home
from casel.harness.actions import Action, Outcome
from casel.harness.journal.store import Edit, File, Time
from casel.harness.journal.timeline import Journal
from casel.harness.pipeline.temporary import Temporary
from casel.sandboxes.base import Listener, Result
from casel.sandboxes.files import Stamp
from casel.sandboxes.folders import Folders

if TYPE_CHECKING:
    from casel.harness.jobs.follower import Follower

# Each returns its reason to turn the action down, or None.
Permit = Callable[[Action, Sequence[str]], str | None]
Files = Mapping[str, File | None]
Check = Callable[[Files, Files], str | None]  # is given the changed files, before and after
# True approves, False denies, and None leaves the action pending.
Confirm = Callable[[Outcome], bool | None]
# True keeps a failed command's edits unless it deleted or emptied a file; "always" is as in bash.
KeepOnFailure = bool | Literal["always"]


class Options(NamedTuple):
    """How one action is to be handled: the keywords of `Workspace.execute`."""

    permit: Permit | None = None
    check: Check | None = None
    confirm: Confirm | None = None
    dry_run: bool = False
    keep_on_failure: KeepOnFailure = False
    timeout: float | None = None
    stdin: Callable[[], Iterator[bytes]] | None = None
    listener: Listener | None = None
    env: Mapping[str, str] | None = None
    prelude: str = ""
    background: bool = False
    follower: "Follower | None" = None  # is attached to the job that `background` starts
    # For a step of a command under remembered rules: the text that bash really runs, and what
    # takes casel's own messages out of its result.
    script: str = ""
    tidy: Callable[[Result], Result] = lambda result: result


class Attempt(NamedTuple):
    """What an action would do, with both sides of each edit safe in the journal."""

    result: Result
    edits: Sequence[Edit] = ()
    stamps: Mapping[str, Stamp | None] = {}  # of the workspace, when the old versions were read
    conflicts: Sequence[str] = ()
    times: Sequence[Time] = ()  # those that the edits alone would not restore
    backend: str = ""
    in_place: bool = False  # the workspace holds the edits already
    named: Sequence[str] = ()  # the paths in the command's text
    temporary: Temporary = Temporary()
    names_the_copy: bool = False  # as in `Trial`


def folders_of(journal: Journal, root: str) -> Folders:
    return Folders(root, journal.folder, home.state_home())
