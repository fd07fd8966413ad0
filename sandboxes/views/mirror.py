"""A kept copy of a folder. After the first time, only what changed is copied again.

Commands are tried on it, or it is the checkpoint of those that run in place.
"""

import json
import os
import sqlite3
import stat
import sys
import time
from collections.abc import Iterator, Set
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Literal, NamedTuple

from casel.sandboxes import debug, files
from casel.sandboxes.errors import FailedError, UsageError
from casel.sandboxes.files import Stamp, remove_tree, stamp_at
from casel.sandboxes.folders import Folders
from casel.sandboxes.names import merges_names
from casel.sandboxes.system import system
from casel.sandboxes.views import feed, layout
from casel.sandboxes.views.copier import Copier
from casel.sandboxes.views.listing import Entry, Listing, scan, scan_paths, topmost

# File times advance in ticks, so a change within this long of a look at the file can go unseen.
TICK_NS = 12_000_000
_LARGE_LOG = 32_000_000  # bytes; an open file of this size is not copied again for each command
_UNKNOWN = Entry(None, None)
_FORMAT = "3"  # of the listing
_HOLD_ABSOLUTE_PATHS = ("pyvenv.cfg", "CMakeCache.txt", ".git")
# Each name, and a file that tells such a folder from sources that have the same name.
PLATFORM_SPECIFIC = {".venv": "", "venv": "pyvenv.cfg"}
if sys.platform != "linux":
    PLATFORM_SPECIFIC |= {"node_modules": "", "target": "CACHEDIR.TAG"}


class Difference(NamedTuple):
    path: str
    known: Entry
    now: Stamp | None


class Differences(NamedTuple):
    paths: list[Difference]  # parents first
    position: str  # in the feed of changes


@contextmanager
def mirrors_in(
    place: str, folders: Folders, *, own_dependencies: bool = False, recovers: bool = False
) -> Iterator[list["Mirror"]]:
    """One for each folder of the workspace. The caller makes sure that nobody else uses them."""
    with ExitStack() as stack:
        found = []
        for source in layout.folders(folders.root):
            own = os.path.join(place, files.path_key(source))
            mirror = Mirror(folders._replace(root=source), own, own_dependencies, recovers)
            found.append(stack.enter_context(closing(mirror)))
        yield found


class Mirror:
    def __init__(
        self, folders: Folders, place: str, own_dependencies: bool, recovers: bool
    ) -> None:
        """With `own_dependencies`, those built for one platform are not copied or compared.

        With `recovers`, the checkpoint of a command that was cut off is read even after a restart.
        """
        self._recovers = recovers
        self.source = folders.root
        self.copy = os.path.join(os.path.realpath(place), os.path.basename(self.source))
        self._folders = folders
        self._left_out = self.is_platform_specific if own_dependencies else None
        self._last_write = 0
        self.low_limits: set[str] = set()  # the kernel's settings that made a scan necessary
        self.outdated: set[str] = set()  # the files that the last checkpoint did not copy again
        self._is_encoded = merges_names(self.source, folders.make())  # then only a checkpoint
        self._copier = Copier(self.source, self.copy, encodes_names=self._is_encoded)
        # A listing holds for one format, and until the machine is restarted.
        self._format = f"{_FORMAT} {self._is_encoded} "
        self._validity = self._format + system.boot_id()
        self.listing = self._open(f"{place}.sqlite")
        if self.listing.fact("interrupted"):
            self._recover(f"{place}.sqlite")

    def close(self) -> None:
        self.listing.close()

    def place_of(self, path: str) -> str:
        """Where the copy has a path of the source."""
        return self._copier.place_of(path)

    def is_platform_specific(self, path: str) -> bool:
        marker = PLATFORM_SPECIFIC.get(os.path.basename(path))
        if marker is None:
            return False
        return any(os.path.exists(f"{top}/{path}/{marker}") for top in (self.source, self.copy))

    def _open(self, file: str) -> Listing:
        # The listing is not written durably, so a restart of the machine may have damaged it.
        with suppress(sqlite3.DatabaseError):
            listing = Listing(file)
            valid = listing.fact("valid")
            is_usable = valid == self._validity
            if self._recovers and not is_usable and valid.startswith(self._format):
                is_usable = bool(listing.fact("checkpoint_of")) and listing.is_sound()
            if is_usable and os.path.isdir(self.copy):
                return listing
            listing.close()
        own = list(self._own_dependencies()) if self._left_out else []
        for path in (file, f"{file}-journal", old := f"{self.copy}.old"):
            remove_tree(path)
        with suppress(FileNotFoundError):
            os.rename(self.copy, old)
        os.makedirs(self.copy)
        for path in own:  # they are no copies, and could only be installed again
            os.makedirs(os.path.dirname(f"{self.copy}/{path}"), exist_ok=True)
            with suppress(OSError):
                os.rename(f"{old}/{path}", f"{self.copy}/{path}")
        remove_tree(old)
        listing = Listing(file)
        listing.save({}, valid=self._validity)
        return listing

    def _recover(self, file: str) -> None:
        """Have the next update take back what an interrupted command left in the copy."""
        found = self._copy_differences(self._ask_feed(self.copy, "copy_position").paths)
        if _unreadable_folder(found):
            self.listing.save({}, valid="")
            self.listing.close()
            self.listing = self._open(file)
        else:
            self._mark_stale(found, interrupted="")

    def _own_dependencies(self) -> Iterator[str]:
        """Those in the copy whose parent is a real folder of the source."""
        for folder, names, _ in os.walk(self.copy):
            inner = {name: os.path.relpath(f"{folder}/{name}", self.copy) for name in names}
            own = {name for name, path in inner.items() if self.is_platform_specific(path)}
            yield from (inner[name] for name in own)
            found = {name: files.look(f"{self.source}/{path}") for name, path in inner.items()}
            folders = {name for name, one in found.items() if one and stat.S_ISDIR(one.st_mode)}
            names[:] = folders - own

    def source_differences(self, *, scans: bool = False) -> Differences:
        """Where the source may differ from the copy. With `scans`, the feed is not relied on."""
        changed = self._ask_feed(self.source, "position")
        paths = None if scans else changed.paths
        if paths is not None:
            paths |= self.listing.to_recheck()
        known, now = self._listed_and_found(self.source, paths)
        found = [
            Difference(path, entry, now.get(path))
            for path in known.keys() | now.keys()
            if (entry := known.get(path, _UNKNOWN)).recheck or entry.source != now.get(path)
        ]
        return Differences(sorted(found), changed.position)

    def _copy_differences(self, paths: set[str] | None) -> list[Difference]:
        """Where the copy is not as it was left, among a feed's `paths`."""
        known, now = self._listed_and_found(self.copy, paths)
        return sorted(
            Difference(path, entry, now.get(path))
            for path in known.keys() | now.keys()
            if (entry := known.get(path, _UNKNOWN)).copy != now.get(path)
        )

    def _ask_feed(self, top: str, position_fact: str) -> feed.Changed:
        folders = self._folders._replace(root=top)
        changed = feed.changed_since(folders, self.listing.fact(position_fact))
        self.low_limits.add(changed.low_limit)
        return changed

    def _listed_and_found(
        self, top: str, paths: set[str] | None
    ) -> tuple[dict[str, Entry], dict[str, Stamp]]:
        """For the source or the copy: at a feed's `paths`, or wherever a scan finds a change."""
        side: Literal["source", "copy"] = "copy" if top == self.copy else "source"
        if paths is None:
            with debug.timed("view", "scan %s", top):
                found = scan(top, self._left_out)
                paths = self.listing.differing(side, found) | self.listing.to_recheck()
                return self.listing.at(paths), {p: found[p] for p in paths if p in found}
        touched = {path.removesuffix("/.") for path in paths if path.endswith("/.")}
        whole = {path for path in paths if not path.endswith("/.")}
        listed = self.listing.at(touched)
        for folder in touched:
            entry = listed.get(folder, _UNKNOWN)
            # Another mode may have made all that is in it readable, or unreadable.
            with suppress(PermissionError):
                if stamp_at(f"{top}/{folder}") == getattr(entry, side):
                    continue
            whole.add(folder)
        tops = topmost(whole)
        return self.listing.at_or_below(tops), scan_paths(top, self._left_out, tops)

    def update_for_trial(self) -> None:
        """What changed in the copy since the last command is mended, not taken for the next's."""
        if self._is_encoded:
            raise UsageError(
                "no copy of the workspace can be made for a trial, as CASEL_HOME's disk takes "
                "names for the same that the workspace's does not: put both on one disk"
            )
        changed = self._ask_feed(self.copy, "copy_position")
        if changed.position:  # without a feed, that is not worth a third scan
            self._mark_stale(self._copy_differences(changed.paths), copy_position=changed.position)
        self.update(self.source_differences())

    def _mark_stale(self, differences: list[Difference], **facts: str) -> None:
        """Have the next update replace these paths of the copy."""
        entries = {path: Entry(known.source, None, True) for path, known, _ in differences}
        self.listing.save(entries, **facts)

    def postponed(self, differences: Differences, paths: Set[str]) -> Differences:
        """Without those at `paths`, which the copy keeps as they are, and which come up again."""
        left = {path: known for path, known, _ in differences.paths if path in paths}
        self.listing.save({path: known._replace(recheck=True) for path, known in left.items()})
        return differences._replace(paths=[d for d in differences.paths if d.path not in left])

    def changed_while_copied(self, differences: Differences, looked_ns: int) -> list[str]:
        """After an update: the paths that may have changed again since `looked_ns`.

        One that went before it was copied is new, should it come again.
        """
        paths = []
        for path, _, now in differences.paths:
            with suppress(PermissionError):
                is_recent = now and now[3] > looked_ns - TICK_NS
                if is_recent or (now and stamp_at(f"{self.source}/{path}") != now):
                    paths.append(path)
        gone = (path for path in paths if not os.path.lexists(self.place_of(path)))
        self.listing.save({path: Entry(None, None, True) for path in gone})
        return paths

    def update_checkpoint(self, differences: Differences, checkpoint_of: str) -> set[str]:
        """As `update`. Returns the files that some process has open for writing."""
        earlier = json.loads(self.listing.fact("being_written") or "[]")
        suspects = {*earlier, *(path for path, _, now in differences.paths if now)}
        being_written = {
            path
            for path in suspects
            if files.open_elsewhere(f"{self.source}/{path}", for_writing=True)
        }
        to_copy, entries = [], {}
        self.outdated = set()
        for difference in differences.paths:
            path, known, now = difference
            is_large = path in being_written and now and now[1] > _LARGE_LOG
            if not (is_large and now and known.source and known.copy and known.source[4] == now[4]):
                to_copy.append(difference)
            elif self._copier.copy_new_lines(path):
                entries[path] = Entry(now, stamp_at(self.place_of(path)), True)
            else:
                entries[path] = known._replace(recheck=True)
                self.outdated.add(path)
        self.listing.save(entries, being_written=json.dumps(sorted(being_written)))
        self.update(differences._replace(paths=to_copy), checkpoint_of)
        return being_written

    def update(self, differences: Differences, checkpoint_of: str = "") -> None:
        """Copy them."""
        started = time.time_ns()
        # Until it is done, the copy holds neither the old version of these paths nor the new one.
        in_doubt = {path: Entry(known.source, None, True) for path, known, _ in differences.paths}
        # Their folders have another mode meanwhile, which must not pass for a command's change.
        folders = self.listing.at(set(map(os.path.dirname, in_doubt)) - in_doubt.keys())
        in_doubt |= {path: entry._replace(recheck=True) for path, entry in folders.items()}
        self.listing.save(in_doubt, checkpoint_of="")
        entries: dict[str, Entry | None] = {**folders}
        # Removals go first: where case is ignored, the name that goes finds the file that comes.
        in_order = sorted(differences.paths, key=lambda difference: bool(difference.now))
        with self._copier.opened_folders(path for path, _, _ in in_order) as modes:
            for path, _, now in in_order:
                modes.pop(path, None)
                if os.path.dirname(path) not in modes:
                    entries[path] = None  # it went with its folder
                    continue
                is_copied = self._copier.copy(path, now)
                if now and stat.S_ISDIR(now[0]):
                    modes[path] = self._copier.folder_mode(path, now)
                    entries[path] = Entry(now, (stat.S_IFDIR | modes[path], 0, 0, 0, 0))
                    continue
                if now and is_copied:
                    recheck = now[3] > started - TICK_NS
                    entries[path] = Entry(now, stamp_at(self.place_of(path)), recheck)
                else:
                    entries[path] = Entry(now, None, True) if now else None
        self.listing.note_leading_back(
            p for p, _, now in differences.paths if now and self._may_lead_back(p, now)
        )
        facts = {"position": differences.position, "checkpoint_of": checkpoint_of}
        if entries:
            self._last_write = time.time_ns()
            facts["updated"] = str(self._last_write)
        self.listing.save(entries, **facts)

    def _may_lead_back(self, path: str, stamp: Stamp) -> bool:
        """Whether it could lead a command from the copy back to the source."""
        if not stat.S_ISLNK(stamp[0]):
            return os.path.basename(path) in _HOLD_ABSOLUTE_PATHS
        try:
            target = os.readlink(self.place_of(path))
        except OSError:
            return True
        # Where `..` follows a name, that name may be another link.
        is_plain = os.path.normpath(target) == target.removeprefix("./")
        place = os.path.normpath(os.path.join(os.path.dirname(path), target))
        return not is_plain or place.split("/")[0] in ("", "..")

    @contextmanager
    def changed_by_command(self, *, scans: bool = False) -> Iterator[list[Difference]]:
        """Let the block change the copy. After it, the list holds what it changed."""
        time.sleep(max(0, TICK_NS - (time.time_ns() - self._last_write)) / 1e9)
        self.listing.save({}, valid="")  # a command that is cut off may even go on running
        found: list[Difference] = []
        try:
            yield found
        except (KeyboardInterrupt, SystemExit, BrokenPipeError):  # the runner has ended it
            self.listing.save({}, valid=self._validity, interrupted="yes")
            raise
        changed = self._ask_feed(self.copy, "copy_position")
        found += self._copy_differences(None if scans else changed.paths)
        if folder := _unreadable_folder(found):
            raise FailedError(f"it made {folder}/ unreadable, so nothing was applied")
        self._mark_stale(found, valid=self._validity, copy_position=changed.position)

    def accept(self, path: str, *, is_equivalent: bool = True) -> None:
        """A file of the copy was adapted. Unless `is_equivalent`, the next update replaces it."""
        if entry := self.listing.at([path]).get(path):
            recheck = entry.recheck or not is_equivalent
            self.listing.save({path: Entry(entry.source, stamp_at(self.place_of(path)), recheck)})
            self._last_write = time.time_ns()


def _unreadable_folder(differences: list[Difference]) -> str | None:
    for path, _, now in differences:
        if now and stat.S_ISDIR(now[0]) and now[0] & 0o500 != 0o500 and os.geteuid():
            return path
    return None
