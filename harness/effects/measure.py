"""All that is measured of one set of edits."""

from functools import cached_property

from casel.harness.effects import Findings, Risk, authorship
from casel.harness.effects.edit_set import EditSet
from casel.harness.effects.protected import protected_changes
from casel.harness.journal.paths import in_git, is_incidental
from casel.harness.journal.timeline import INCIDENTAL, ORDINARY, PRECIOUS
from casel.sandboxes.git.process import GitError

_PAUSES = ("MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")


class Effects(EditSet):
    @cached_property
    def risks(self) -> list[Risk]:
        return [*protected_changes(self), *self.findings.risks]

    @cached_property
    def findings(self) -> Findings:
        if not any(edit.old and edit.path not in self.caches for edit in self.edits):
            return Findings([], set())
        from casel.harness.effects.losses import find_losses

        try:
            return find_losses(self)
        except (GitError, OSError) as error:
            return Findings([Risk("", f"could not be checked for lost work ({error})")], set())

    def note_authorship(self) -> None:
        """Learn from these edits, which have just been applied."""
        authorship.note_applied(self, self.findings)

    @property
    def destroys(self) -> bool:
        """Whether a file is deleted or emptied."""
        return any(old and old.size and not (new and new.size) for _, old, new in self.work)

    @property
    def weight(self) -> int:
        """Deleting or emptying is precious; `risks` can make other edits so."""
        if self.destroys:
            return PRECIOUS
        incidental = all(edit.new and is_incidental(edit.path) for edit in self.edits)
        return INCIDENTAL if incidental else ORDINARY

    @property
    def pauses_git(self) -> bool:
        """Whether a merge, a rebase or the like has stopped, for its conflicts to be resolved."""
        return any(e.new and (f := in_git(e.path)) and f.name in _PAUSES for e in self.edits)
