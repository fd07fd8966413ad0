"""Tell a secret from an ordinary setting, and remove the secrets from a settings file."""

import re
from collections.abc import Container

REMOVED = "withheld"

_SECRET_WORDS = (
    *("KEY", "TOKEN", "SECRET", "PASS", "CRED", "AUTH", "COOKIE", "SESSION", "PRIVATE", "WEBHOOK"),
    *("SIGNATURE", "JWT", "BEARER", "EXTRAHEADER", "_DSN_", "_PAT_", "_PWD_", "_PW_", "_SK_"),
    *("_PIN_", "_OTP_", "_SALT_", "_PEPPER_", "_MNEMONIC_"),
)
# These merely contain one of the words above.
_LOOKALIKES = (
    *("TOKENIZ", "AUTHOR_", "AUTHORS_", "KEYBOARD", "KEYCLOAK", "KEYRING", "KEYWORD", "KEYMAP"),
    *("MONKEY", "BYPASS", "PASSENGER", "COMPASS", "PASSTHROUGH", "CREDIT", "GOPRIVATE"),
    *("_USER_SIGNINGKEY", "_XDG_SESSION", "_DESKTOP_SESSION"),
)
# A name that ends so describes a secret, or says where it is used.
_DESCRIPTIONS = (
    *("_TYPE", "_MODE", "_METHOD", "_ALGORITHM", "_PROVIDER", "_NAME", "_PREFIX", "_REGISTRY"),
    *("_HOST", "_DOMAIN", "_URL", "_ISSUER", "_AUDIENCE", "_DRIVER"),
)
_QUANTITIES = (
    *("_TOKENS", "_TIMEOUT", "_TTL", "_LIMIT", "_BUDGET", "_LENGTH", "_SIZE", "_COUNT", "_AGE"),
    *("_PORT", "_SECONDS", "_MINUTES", "_HOURS", "_DAYS", "_EXPIRY", "_LIFETIME", "_ROUNDS"),
)
_SWITCHES = ("", "0", "1", "true", "false", "yes", "no", "on", "off")
_BUNDLER_SETTINGS = ("BUNDLE_BUILD__", "BUNDLE_MIRROR__", "BUNDLE_LOCAL__", "BUNDLE_GEM__")
_KEY_STARTS = ("sk-", "sk_", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xox", "AKIA", "eyJ")

_KEY_SHAPE = (
    r"-----BEGIN|\b(sk|gh[pos]|github_pat|glpat|xox[a-z])[-_]\w|AKIA\w{12}|\beyJ[\w-]{10,}\."
)
_LOGIN = r"(?<=://)(?!git@)[^/\s]*@"
_INLINE_SECRET = r"(?i)(pass(word|wd)?|pwd|token|secret|key|sig|authorization)\s*[=:]|bearer\s"


def is_secret(name: str, value: str) -> bool:
    """Whether the name or the value says so."""
    return _is_secret_name(name, value) or _holds_secret(value)


def _is_secret_name(name: str, value: str) -> bool:
    if value.lower() in _SWITCHES:
        return False
    if name.startswith("BUNDLE_") and "__" in name:  # Bundler names a login after its host
        return not name.startswith(_BUNDLER_SETTINGS)
    upper = name.upper()
    if not upper.isidentifier():
        upper = "".join(c if c.isalnum() else "_" for c in upper)
    if upper.endswith(_QUANTITIES) and value[:1].isdecimal() and len(value) < 10:
        return False
    if upper.endswith(_DESCRIPTIONS) and "WEBHOOK" not in upper and is_readable_text(value):
        return False
    words = f"_{upper}_"
    if not any(map(words.__contains__, _SECRET_WORDS)):
        return False
    for lookalike in _LOOKALIKES:
        words = words.replace(lookalike, "_")
    return any(map(words.__contains__, _SECRET_WORDS))


def _holds_secret(value: str) -> bool:
    # Most values are cleared without compiling a pattern, which costs more than all the rest.
    if "@" in value and re.search(_LOGIN, value):
        return True
    if any(map(value.__contains__, (*_KEY_STARTS, "-----"))) and re.search(_KEY_SHAPE, value):
        return True
    lower = value.lower()
    words = ("pass", "pwd", "token", "secret", "key", "sig", "authorization", "bearer")
    if "=" not in value and ":" not in value and "bearer" not in lower:
        return False
    return any(map(lower.__contains__, words)) and bool(re.search(_INLINE_SECRET, value))


def is_readable_text(value: str) -> bool:
    """Whether it is made of words and short numbers, as no generated key is."""
    if any(symbol in value for symbol in "!#$^"):
        return False
    pieces = "".join(c if c.isalnum() else " " for c in value).split()
    return all(map(_is_word, pieces))


def _is_word(piece: str) -> bool:
    if len(piece) <= 6 or (piece.isdecimal() and len(piece) <= 10):
        return True
    letters = piece.rstrip("0123456789")
    if not letters.isalpha() or len(letters) > 24 or len(piece) - len(letters) > 4:
        return False
    return letters.isupper() or sum(map(str.isupper, letters[1:])) * 4 <= len(letters)


def without_logins(text: str) -> str:
    """The URLs keep their hosts, so a private registry is never swapped for a public one."""
    if "://" not in text:
        return text
    text = re.sub(_LOGIN, "", text)
    return re.sub(r"://[^\s\"'<]+", lambda url: _without_tokens(url[0]), text)


def _without_tokens(url: str) -> str:
    url = re.sub(r"(?<=/t/)[^/]+", REMOVED, url)  # conda's place for one
    return re.sub(r"(?<=[/=])(?=\w*\d)\w{16,}(?![\w.])", REMOVED, url)


def without_secrets(content: bytes, variables: Container[str] = ()) -> bytes:
    """A settings file (INI, TOML, YAML, XML or properties) less its secrets; the same if none.

    A setting that only refers to one of `variables` stays.
    """
    text = content.decode(errors="surrogateescape")
    if text.lstrip("\ufeff \t\r\n").startswith("<"):
        cleaned = _xml_without_secrets(text)
    else:
        entries = _entries(text)
        cleaned = "".join(_entry_without_secrets(entry, variables) for entry in entries)
    return cleaned.encode(errors="surrogateescape")


def _entries(text: str) -> list[str]:
    """Lines, each with those that continue its value."""
    entries: list[str] = []
    for line in text.splitlines(keepends=True):
        if entries and _continues(entries[-1], line):
            entries[-1] += line
        else:
            entries.append(line)
    return entries


def _continues(entry: str, line: str) -> bool:
    first = entry.partition("\n")[0].rstrip()
    if first.lstrip().startswith(("#", ";")):
        return False
    if entry.rstrip("\r\n").endswith("\\") or entry.count('"""') % 2 or entry.count("'''") % 2:
        return True
    is_deeper = len(line) - len(line.lstrip(" \t")) > len(first) - len(first.lstrip(" \t"))
    opens_value = first.endswith(("=", "[", "|", "|-", ">", ">-"))
    if first.endswith(":"):  # YAML: a table, unless the key itself names a secret
        opens_value = first.rstrip(":").upper().endswith(("TOKEN", "PASSWORD", "SECRET", "IDENT"))
    if first.endswith("[") and not entry.rstrip().endswith("]"):
        return True
    return is_deeper and opens_value


def _entry_without_secrets(entry: str, variables: Container[str]) -> str:
    entry = without_logins(entry)
    body = entry.lstrip("\ufeff \t")
    if body.startswith("[") and "]" in body:  # git allows a setting after a section's name
        end = entry.rindex("]") if "=" not in body else entry.index("]")
        rest = _entry_without_secrets(entry[end + 1 :], variables)
        if entry[end + 1 :] and not rest:
            rest = "\n"
        return entry[: end + 1] + rest
    if "{" in body and "${" not in body:  # a TOML table on one line
        entry = body = re.sub(r"""([\w-]+)\s*=\s*("[^"]*"|'[^']*'),?""", _kept_if_harmless, entry)
        if entry.count("{") == 1 and entry.rstrip().endswith("}"):
            entry = body = re.sub(r",\s*}", " }", entry)
    name, value = _name_and_value(body.lstrip("#; \t"))
    if value.startswith("$") and value.strip("${}").partition(":")[0] in variables:
        return entry
    if name.lower() == "signingkey":  # an id or a path
        name = ""
    if _is_secret_name(name, value) or _holds_secret(value) or _holds_secret(name):
        return ""
    return entry


def _kept_if_harmless(setting: re.Match[str]) -> str:
    return "" if is_secret(setting[1], setting[2][1:-1]) else setting[0]


def _name_and_value(line: str) -> tuple[str, str]:
    """Names may hold colons (npm), and values may hold `=` (base64)."""
    line = line.strip()
    cuts = [at for mark in ("=", ": ", " ", "\t", ":\n") if (at := line.find(mark)) >= 0]
    at = min(cuts, default=line.rfind(":") if ":" in line else len(line))
    name, value = line[:at], line[at:].lstrip("=: \t\r\n")
    if name == "export":
        return _name_and_value(value)
    return name.strip("\"'"), value.strip("\"'")


def _xml_without_secrets(text: str) -> str:
    def element(found: re.Match[str]) -> str:
        name, value = found[1], found[2].strip()
        return f"<{name}>{REMOVED}</{name}>" if is_secret(name, value) else found[0]

    def pair(found: re.Match[str]) -> str:
        fields = {k: v[1:-1] for k, v in re.findall(r"""(\w+)\s*=\s*("[^"]*"|'[^']*')""", found[0])}
        return "" if is_secret(fields.get("key", ""), fields.get("value", "")) else found[0]

    text = re.sub(r"(?s)<(httpHeaders|apikeys)>.*?</\1>", "", without_logins(text))
    text = re.sub(r"(?s)<add\s[^>]*>(\s*</add>)?", pair, text)
    return re.sub(r"(?s)<([\w.-]+)>([^<]*|\s*<!\[CDATA\[.*?\]\]>\s*)</\1>", element, text)
