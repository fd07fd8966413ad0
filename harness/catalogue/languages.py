"""What the code that a program is given would do: queries, sed and awk scripts, one-liners."""

from collections.abc import Callable, Iterator, Mapping

from casel.harness.settings.router import EFFECTS, Effect
from casel.harness.shell.scope import UNKNOWN, is_known
from casel.harness.text import word_set

_SQL_READS = word_set(
    "select with show explain describe desc table values use begin start commit rollback end set "
    "pragma analyze help check checksum"
)
_SQL_DESTROYS = word_set("drop truncate delete update flush purge shutdown kill")
_SQL_CHANGES = word_set(
    "insert merge into create alter grant revoke call exec execute global persist program"
)
# Any other function may be the database's own, and write.
_SQL_FUNCTIONS = word_set(
    "select from where and or not in as on by join using exists any all over filter values when "
    "then else having union distinct with explain copy analyze table_info table_list index_list "
    "count sum avg min max round floor ceil abs mod power random coalesce nullif ifnull isnull if "
    "greatest least cast convert extract now date time datetime timestamp age year month day "
    "interval strftime curdate getdate top lower upper length char_length len trim left right "
    "substr substring replace concat concat_ws format position split_part md5 hex encode typeof "
    "string_agg group_concat unnest generate_series row_number rank dense_rank lag lead version "
    "database user uniq countif numeric decimal varchar char pg_is_in_recovery pg_blocking_pids "
    "pg_postmaster_start_time pg_typeof pg_sleep stddev stddev_pop stddev_samp variance var_pop "
    "var_samp corr median mode bool_or bool_and every any_value ceiling trunc sqrt exp ln "
    "log sign rand ltrim rtrim btrim lpad rpad reverse initcap instr strpos locate octet_length "
    "substring_index unix_timestamp from_unixtime timestampdiff timezone hour minute second week "
    "quarter ntile first_value last_value nth_value percent_rank cume_dist cardinality rollup "
    "offset intersect except lateral within group like between case is limit row julianday "
    "row_to_json sha256 decode"
)
_SQL_FAMILIES = (
    *("json", "array", "to_", "date", "current_", "regexp_", "percentile_", "st_", "has_"),
    *("inet_", "pg_size", "pg_get_", "pg_last_", "pg_current_"),
)
_CLIENT_READS = ("\\d", "\\l", "\\x", "\\c ", "\\conninfo", "\\timing", "\\pset", "\\q", "\\z")
_SQLITE_READS = (".tables", ".schema", ".dump", ".mode", ".header", ".indexes", ".databases")

_MONGO_READS = word_set(
    "find findone count countdocuments estimateddocumentcount aggregate distinct stats explain "
    "limit skip sort pretty toarray foreach map print printjson stringify log getcollectionnames "
    "getcollectioninfos getcollection getsiblingdb getindexes getname getmongo getdbnames version "
    "serverstatus status conf hello ismaster currentop getusers objectid isodate date function "
    "projection hint next hasnext ping dbstats collstats listdatabases listcollections buildinfo"
)
_REDIS_READS = word_set(
    "get mget getrange strlen exists type ttl pttl keys scan dbsize info ping echo time select "
    "hget hmget hgetall hkeys hvals hlen hexists hscan lrange llen lindex smembers scard "
    "sismember sscan zrange zrevrange zrangebyscore zcard zcount zscore zrank zscan xrange "
    "xrevrange xlen xinfo xread xpending monitor lastsave role randomkey dump object pubsub "
    "zrevrangebyscore zrevrank zrangebylex hstrlen srandmember sinter sunion sdiff geopos "
    "subscribe psubscribe pfcount bitcount getbit json.get ft.search ft.info auth quit"
)
_REDIS_QUERIES = word_set("get list info nodes slots shards usage stats doctor len latest whoami")
_REDIS_GROUPS = ("config", "client", "cluster", "memory", "slowlog", "latency", "acl")


def effect_of(language: str, code: str) -> Effect:
    """`read` if the code only reads."""
    return _READERS[language](code)


def _gravest(effects: Iterator[Effect]) -> Effect:
    return max(effects, key=EFFECTS.index, default="read")


def _without_literals(code: str, quotes: str, comments: Mapping[str, str]) -> str | None:
    """None where dialects would disagree on what is quoted."""
    kept, at = [], 0
    while at < len(code):
        letter = code[at]
        closer = letter if letter in quotes else comments.get(code[at : at + 2])
        if closer is None:
            kept.append(letter)
            at += 1
            continue
        end = code.find(closer, at + (1 if letter in quotes else 2))
        if end < 0 and closer == "\n":
            break
        if end < 0 or code[end - 1] == "\\" or code.startswith("/*!", at):
            return None
        kept.append(" ")
        at = end + len(closer)
    return "".join(kept).lower()


def _names(code: str) -> list[str]:
    return "".join(c if c.isalnum() or c in "_" + UNKNOWN else " " for c in code).split()


def _sql(code: str) -> Effect:
    bare = _without_literals(code, "'\"`", {"--": "\n", "/*": "*/"})
    if bare is None:
        return "change"
    statements = bare.replace("\\g", ";").replace("\\", ";\\").replace("\n.", ";.").split(";")
    return _gravest(_statement(statement.strip()) for statement in statements)


def _statement(text: str) -> Effect:
    if text.startswith(("\\", ".")) and not text.startswith("\\copy"):
        line, _, rest = text.partition("\n")
        is_read = line.startswith(_CLIENT_READS + _SQLITE_READS) and not line.startswith("\\lo_")
        if is_read:
            return _statement(rest.strip())
        return "change"
    words = _names(text.replace(" for update", ""))
    if words[:1] == ["copy"]:
        is_export = "to" in words and ("stdout" in words or text.startswith("\\"))
        if is_export:
            return _statement("select " + text.partition("copy")[2])
        return "change"
    if not words or words[0] in ("show", "describe", "desc"):
        return "read"
    if words[0] == "explain" and "analyze" not in words and "analyse" not in words:
        return "read"
    if not _SQL_DESTROYS.isdisjoint(words):
        return "destroy"
    sets = (words[0] == "pragma" and "=" in text) or (words[0] == "set" and "password" in words)
    is_read = words[0] in _SQL_READS and _SQL_CHANGES.isdisjoint(words) and not sets
    if is_read and all(map(_is_pure, _called(text))):
        return "read"
    return "change"


def _is_pure(function: str) -> bool:
    is_size = function.startswith("pg_") and function.endswith("_size")
    return is_size or function in _SQL_FUNCTIONS or function.startswith(_SQL_FAMILIES)


def _called(code: str) -> set[str]:
    """The names that stand before an opening parenthesis."""
    heads = (head.rstrip() for head in code.split("(")[:-1])
    return {_names(head[-64:])[-1] for head in heads if head[-1:].isalnum()}


def _mongo(code: str) -> Effect:
    bare = _without_literals(code, "'\"", {"//": "\n", "/*": "*/"})
    if bare is None or code.startswith(UNKNOWN) or "$out" in code or "$merge" in code:
        return "change"
    called = _called(bare)
    if any(name.startswith(("drop", "delete", "remove")) for name in called):
        return "destroy"
    if bare.count("(") == 1 and called <= {"runcommand", "admincommand"}:
        asked = _names(code.lower().partition("(")[2])
        if asked and asked[0] in _MONGO_READS:
            return "read"
        return "change"
    if called <= _MONGO_READS and "](" not in bare:
        return "read"
    return "change"


def _redis(code: str) -> Effect:
    def of_line(first: str, second: str = "", *_: str) -> Effect:
        if first in _REDIS_READS or (first in _REDIS_GROUPS and second in _REDIS_QUERIES):
            return "read"
        if first.startswith(("flush", "del", "unlink", "shutdown")):
            return "destroy"
        return "change"

    return _gravest(of_line(*line.split()) for line in code.lower().splitlines() if line.strip())


def _graphql(code: str) -> Effect:
    """A field of a request, as in `query={...}` or `owner=x`, or its whole body in JSON."""
    text = "".join(code.lower().split())
    name, equals, _ = text.partition("=")
    if equals and name != "query" and name.partition("[")[0].isidentifier():
        return "read"
    query = text.removeprefix("query=").removeprefix('{"query":"')
    head, brace, _ = query.partition("{")
    mutates = "mutation" in _names(code.replace("\\n", " ").replace("\\t", " "))
    is_query = brace and is_known(head) and query != text and not mutates
    if is_query:
        return "read"
    return "change"


def _orm(code: str) -> Effect:
    """What is typed into a framework's console, which holds the project's database open."""
    names = _names(code.lower())
    if any(name.startswith(("delete", "destroy", "truncate", "drop")) for name in names):
        return "destroy"
    writes = (name.partition("_")[0] in ("update", "save", "create", "insert") for name in names)
    if any(writes):
        return "change"
    return "run"


def _sed(code: str) -> Effect:
    """Only its commands `w` and `e` do more than print."""
    at = 0
    while at < len(code):
        letter = code[at]
        at += 1
        if letter in "wWe":
            return "run"
        if letter == "/":
            at = _after(code, at, "/")
        elif letter in "sy\\" and at < len(code):
            end = _after(code, at + 1, code[at])
            at = end if letter == "\\" else _after(code, end, code[at])
            while letter == "s" and at < len(code) and code[at] in "gpiImM0123456789":
                at += 1
        elif letter in "aicrR#":
            at = _after(code, at, "\n")
        elif letter in "btT:":
            while at < len(code) and code[at] not in ";\n":
                at += 1
    return "read"


def _after(code: str, at: int, closer: str) -> int:
    while at < len(code) and code[at] != closer:
        at += 2 if code[at] == "\\" else 1
    return at + 1


def _awk(code: str) -> Effect:
    bare = _without_literals(code, '"', {})
    if bare is None or "system" in bare or "getline" in bare or "environ" in bare:
        return "run"
    for statement in bare.replace("}", ";").replace("\n", ";").split(";"):
        printed = statement.partition("print")[2]
        if ">" in printed or "|" in printed:
            return "run"
    return "read"


_READERS: Mapping[str, Callable[[str], Effect]] = {
    "sql": _sql,
    "mongo": _mongo,
    "redis": _redis,
    "graphql": _graphql,
    "orm": _orm,
    "sed": _sed,
    "awk": _awk,
}
