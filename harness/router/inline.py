"""Short programs in Python, JavaScript, Ruby, Perl or awk: the calls that plainly reach outside.

This finds literal arguments only. Whatever it misses still runs in a trial, behind its walls.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from casel.harness.router import languages
from casel.harness.router.places import is_remote
from casel.harness.router.scope import FETCHED
from casel.harness.router.shell import Call

if TYPE_CHECKING:
    from casel.harness.router.survey import Survey

_SHELLS = (
    *("system", "popen", "Popen", "execSync", "spawnSync", "shell_exec"),
    *("execFileSync", "child_process.exec", "child_process.spawn", "getoutput", "getstatusoutput"),
    *("subprocess.run", "subprocess.call", "check_call", "check_output"),
)
_REMOVERS = (
    *("rmtree", "os.remove", "unlink", "rmdir", "File.delete", "rm_rf", "rm_r"),
    *("rmSync", "unlinkSync", "rmdirSync"),
)
_WRITERS = ("writeFileSync", "appendFileSync", "File.write", "file_put_contents")
_PATH_REMOVERS, _PATH_WRITERS = (".unlink", ".rmdir"), (".write_text", ".write_bytes")
_RENAMERS = ("os.rename", "os.replace", "renameSync")
_METHODS = ("post", "put", "patch", "delete")
_SENDERS = tuple(f"{name}.{verb}" for name in ("requests", "httpx", "axios") for verb in _METHODS)
_HOMES = ("expanduser", "Path.home", "homedir", "Dir.home", "expand_path", "env.HOME")
_CLIENTS = (
    *("boto3", "aws-sdk", "google.cloud", "azure.", "kubernetes", "stripe", "import docker"),
    *("psycopg", "asyncpg", "postgres", "'pg'", '"pg"', "mysql", "mongo", "redis", "PrismaClient"),
)
_CLIENT_CHANGES = (
    *("delete", "drop", "flush", "terminate", "purge", "destroy", "put_", "upload"),
    *("update_", "updateMany", "insert_", "send_", "stop_", "prune"),
)
_CUES = (*_SHELLS, *_REMOVERS, *_WRITERS, *_RENAMERS, *_SENDERS, *_CLIENTS)
_CUES += ("fetch", "Request", "request(", "open(", ".write_")
_RUN_BACKTICKS = ("ruby", "perl", "php")
_MAX_LINES = 25  # a longer program is mostly definitions, tests and mocks
_MAX_CALL = 200


class _Call(NamedTuple):
    name: str
    arguments: str  # with NUL for each string
    texts: list[str]  # those strings
    line: str  # what comes before it in its statement, likewise
    earlier: list[str]  # and the strings there


def read(survey: "Survey", code: str, call: Call) -> None:
    if code.startswith(FETCHED):
        survey.add("change", call, "runs code straight from the network")
    if code.count("\n") > _MAX_LINES:
        return
    if "`" in code and call.words[0].rpartition("/")[2].startswith(_RUN_BACKTICKS):
        for quote, text in _without_strings(code)[1]:
            if quote == "`":
                survey.script(text, call, call.scope.child())
    for quote in "'\"":
        code = code.replace(f"child_process{quote})", f"{quote});child_process")
    if not any(cue in code for cue in _CUES):
        return
    has_client = any(client in code for client in _CLIENTS)
    is_test = any(word in code for word in ("mock", "moto", "sqlite", "fake"))
    for found in _calls(code):
        if found.name.endswith(_RENAMERS):
            survey.renames_folders = True
        elif found.name.endswith(_SHELLS) and found.texts:
            survey.script(" ".join(found.texts), call, call.scope.child())
        elif path := _path(found, survey.places.home):
            survey.touch(path, call, removes=found.name.endswith(_REMOVERS))
        elif not is_test and (_sends(found) or (has_client and _changes_data(found))):
            survey.add("change", call, "sends a change to a server")


def _path(found: _Call, home: str) -> str:
    """The file that a call removes or writes."""
    name, arguments, texts = found.name, found.arguments, found.texts
    if name.endswith(_PATH_REMOVERS + _PATH_WRITERS) and "Path" in found.line and found.earlier:
        arguments, texts = found.line.rpartition("Path")[2].lstrip("("), found.earlier
        arguments = arguments.replace(".home", "Path.home")
    elif name.endswith("open") and len(texts) > 1 and texts[1].strip("bt+") in ("w", "a"):
        pass
    elif not (name.endswith(_REMOVERS + _WRITERS) and texts):
        return ""
    if any(sign in arguments for sign in _HOMES) or texts[0].startswith("~/"):
        return f"{home}/{texts[0].lstrip('~/')}"
    return texts[0] if arguments.lstrip().removeprefix("glob ").startswith("\0") else ""


def _sends(found: _Call) -> bool:
    if not any(text.startswith("http") and is_remote(text) for text in found.texts[:2]):
        return False
    return found.name.endswith(_SENDERS) or any(text.lower() in _METHODS for text in found.texts)


def _changes_data(found: _Call) -> bool:
    owner, _, method = found.name.rpartition(".")
    if method in ("execute", "query") and found.texts:
        return languages.effect_of("sql", found.texts[0]) != "read"
    return method.startswith(_CLIENT_CHANGES) and method != found.name and "std" not in owner


def _calls(code: str) -> Iterator[_Call]:
    bare, strings = _without_strings(code.replace("\0", ""))
    texts = [text for _, text in strings]
    for word in ("system", "unlink", "rm_rf"):  # Ruby and Perl need no parentheses
        bare = bare.replace(f"{word} \0", f"{word}(\0)").replace(f"{word} glob", f"{word}(glob")
    at = seen = 0
    while (opening := bare.find("(", at)) >= 0:
        name = bare[at:opening]
        seen += name.count("\0")
        end = at = opening + 1
        depth = 1
        while end < min(len(bare), at + _MAX_CALL) and depth:
            depth += (bare[end] == "(") - (bare[end] == ")")
            end += 1
        line = bare[max(opening - _MAX_CALL, 0) : opening].replace("\n", ";").rpartition(";")[2]
        inside = texts[seen : seen + bare.count("\0", at, end)]
        earlier = texts[seen - line.rpartition("Path")[2].count("\0") : seen]
        yield _Call(name, bare[at:end], inside, line, earlier)


def _without_strings(code: str) -> tuple[str, list[tuple[str, str]]]:
    """And without `#` comments. Also each string, with its quote."""
    kept, texts = [], []
    letters = iter(code)
    for letter in letters:
        if letter == "#":
            while next(letters, "\n") != "\n":
                pass
            kept.append("\n")
        elif letter in "'\"`":
            text = []
            while (inner := next(letters, letter)) != letter:
                text.append(next(letters, "") if inner == "\\" else inner)
            kept.append("\0")
            texts.append((letter, "".join(text)))
        else:
            kept.append(letter)
    return "".join(kept), texts
