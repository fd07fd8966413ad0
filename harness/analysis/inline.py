"""Short programs in Python, JavaScript, Ruby, Perl or awk: the calls that plainly reach outside.

This finds literal arguments only. Whatever it misses still runs in a confined trial.
"""

from collections.abc import Iterator
from typing import NamedTuple

from casel.harness.analysis.result import Analysis
from casel.harness.catalogue import languages
from casel.harness.catalogue.addresses import is_remote
from casel.harness.shell.scope import FETCHED
from casel.harness.shell.walk import Call

_SHELLS = (
    *("system", "popen", "Popen", "execSync", "spawnSync", "shell_exec"),
    *("execFileSync", "child_process.exec", "child_process.spawn", "getoutput", "getstatusoutput"),
    *("subprocess.run", "subprocess.call", "check_call", "check_output"),
)
_REMOVERS = (
    *("rmtree", "os.remove", "unlink", "rmdir", "File.delete", "rm_rf", "rm_r"),
    *("rmSync", "unlinkSync", "rmdirSync", "removeSync", "Deno.remove", "fs.rm", "promises.rm"),
    "shutil.move",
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
_TABLE_METHODS = ("dropna", "drop_duplicates")  # pandas, on rows that a client has read
# Only a database's client has these, also where the project's own module hides which one.
_WIPERS = ("drop_all", "deleteMany", "delete_many", "dropDatabase", "drop_database", "flushdb")
_IMPORTS = ("require(", "import(", "from ", "require ")
_CUES = (*_SHELLS, *_REMOVERS, *_WRITERS, *_RENAMERS, *_SENDERS, *_CLIENTS, *_WIPERS)
_CUES += ("subprocess", "fetch", "Request", "request(", "open(", ".write_")
_RUN_BACKTICKS = ("ruby", "perl", "php")
_JAVASCRIPT = ("node", "tsx", "ts-node", "bun", "deno")
_MAX_LINES = 25  # a longer program is mostly definitions, tests and mocks
_MAX_CALL = 200


class _Call(NamedTuple):
    name: str
    arguments: str  # with NUL for each string
    texts: list[str]  # those strings
    line: str  # what comes before it in its statement, likewise
    earlier: list[str]  # and the strings there


def read(analysis: Analysis, code: str, call: Call) -> None:
    if code.startswith(FETCHED):
        analysis.add("change", call, "runs code straight from the network")
    if code.count("\n") > _MAX_LINES:
        return
    program = call.words[0].rpartition("/")[2]
    comment = "//" if program.startswith(_JAVASCRIPT) else "#"
    if "`" in code and program.startswith(_RUN_BACKTICKS):
        for quote, text in _without_strings(code, comment)[1]:
            if quote == "`":
                analysis.script(text, call, call.scope.child())
    for quote in "'\"":
        code = code.replace(f"child_process{quote})", f"{quote});child_process")
    if not any(cue in code for cue in _CUES):
        return
    bare, strings = _without_strings(code.replace("\0", ""), comment)
    texts = [text for _, text in strings]
    has_client = _has_client(bare, texts)
    is_test = any(word in code for word in ("mock", "moto", "sqlite", "fake"))
    shells = (*_SHELLS, *_subprocess_aliases(bare))
    for found in _calls(bare, texts):
        if found.name.endswith(_RENAMERS):
            analysis.renames_folders = True
        elif found.name.endswith(shells) and found.texts:
            analysis.script(" ".join(found.texts), call, call.scope.child())
        elif path := _path(found, analysis.locations.home):
            analysis.touch(path, call, removes=found.name.endswith(_REMOVERS))
        elif not is_test and (_sends(found) or _changes_data(found, has_client)):
            analysis.add("change", call, "sends a change to a server")


def _subprocess_aliases(bare: str) -> list[str]:
    alias = bare.partition("import subprocess as ")[2].replace(";", " ").split()[:1]
    return [f"{name}.{function}" for name in alias for function in ("run", "call")]


def _has_client(bare: str, texts: list[str]) -> bool:
    """A string counts only as a module's name or a URL."""
    pairs = zip(bare.split("\0"), texts, strict=False)
    named = "".join(f"'{text}'" for head, text in pairs if head.endswith(_IMPORTS) or "://" in text)
    return any(client in bare or client in named for client in _CLIENTS)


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
    if arguments.lstrip().removeprefix("glob ").startswith("\0"):
        return texts[0]
    return ""


def _sends(found: _Call) -> bool:
    if not any(text.startswith("http") and is_remote(text) for text in found.texts[:2]):
        return False
    return found.name.endswith(_SENDERS) or any(text.lower() in _METHODS for text in found.texts)


def _changes_data(found: _Call, has_client: bool) -> bool:
    owner, _, method = found.name.rpartition(".")
    if not has_client or method in _TABLE_METHODS:
        return method in _WIPERS
    if method in ("execute", "query") and found.texts:
        return languages.effect_of("sql", found.texts[0]) != "read"
    return method.startswith(_CLIENT_CHANGES) and method != found.name and "std" not in owner


def _constants(bare: str, texts: list[str]) -> dict[str, tuple[str, list[str]]]:
    """The variables that are set once, to a string or a path: each one's value and its strings."""
    values: dict[str, tuple[str, list[str]]] = {}
    seen = 0
    for statement in bare.replace("\n", ";").split(";"):
        seen += statement.count("\0")
        target, found, value = statement.partition("=")
        if not found and "for " in statement:
            target, found, value = statement.rpartition("for ")[2].partition(" in ")
        if found and target.strip():
            name, value = target.split()[-1], value.strip()[:_MAX_CALL]
            is_literal = value.removeprefix("pathlib.") in ("\0", "Path(\0)")
            is_path = is_literal or any(sign in value for sign in _HOMES)
            own = texts[seen - value.count("\0") : seen]
            values[name] = (value, own if is_path and name not in values else [])
    return {name: value for name, value in values.items() if value[1]}


def _calls(bare: str, texts: list[str]) -> Iterator[_Call]:
    constants = _constants(bare, texts)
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
        arguments = bare[at:end]
        first = arguments.partition(",")[0].rstrip(")").strip()
        if first in constants:
            value, own = constants[first]
            arguments, inside = value.rpartition("Path(")[2], own + inside
        owner = line.rpartition(".")[0].replace("[", " ").rpartition(" ")[2]
        line, earlier = constants.get(owner, (line, earlier))
        yield _Call(name, arguments, inside, line, earlier)


def _without_strings(code: str, comment: str) -> tuple[str, list[tuple[str, str]]]:
    """And without comments. Also each string, with its quote."""
    kept, texts = [], []
    at = 0
    while at < len(code):
        letter = code[at]
        if letter == comment[0] and code.startswith(comment, at):
            end = code.find("\n", at)
            at = len(code) if end < 0 else end
        elif letter in "'\"`":
            quote = letter * 3 if code.startswith(letter * 3, at) else letter
            text, at = [], at + len(quote)
            while at < len(code) and not code.startswith(quote, at):
                at += code[at] == "\\"
                text.append(code[at : at + 1])
                at += 1
            at += len(quote)
            kept.append("\0")
            texts.append((letter, "".join(text)))
        else:
            kept.append(letter)
            at += 1
    return "".join(kept), texts
