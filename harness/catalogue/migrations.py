"""Whether a migration is an everyday one, on a database that may be a file in the workspace."""

from collections.abc import Sequence
from itertools import pairwise

from casel.harness.catalogue.unknown_programs import REMOTE_FLAGS, words_of
from casel.harness.shell.scope import Scope, is_known
from casel.harness.text import word_set

_DEPLOYED = word_set("prod production staging live remote")
_DROPS_DATA = word_set("--force VERSION=0 0 migrate:fresh reset")
_VERBOSITY = ("-v", "--verbosity")
_FILE_SCHEMES = ("sqlite", "file", "jdbc:sqlite")


def is_local(words: Sequence[str], scope: Scope) -> bool:
    """`words` are the command as typed, with its wrappers."""
    meant = (
        word for before, word in pairwise(["", *words]) if before not in _VERBOSITY or word != "0"
    )
    if not all(map(is_known, words)) or not _DROPS_DATA.isdisjoint(meant):
        return False
    if any(word.partition("=")[0] in REMOTE_FLAGS for word in words):
        return False
    values = [*words, *scope.assigned().values()]
    if any(_DEPLOYED.intersection(words_of(value.rpartition("/")[2])) for value in values):
        return False
    database = scope.get("DATABASE_URL")
    if database in values and not is_known(database):
        return False
    urls = (value for value in (*values, database) if "://" in value)
    return all(url.partition("://")[0].rpartition("=")[2].startswith(_FILE_SCHEMES) for url in urls)
