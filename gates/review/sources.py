"""Read tests as text, for what running them cannot show."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache

from casel.gates.verdicts.results import Case

_DEFINITION = re.compile(
    r"\b(?:def|fn|func|void) +(?P<name>\w+)"
    r"|\b(?:test|it)(?:\.\w+)*\( *(?P<quote>['\"`])(?P<title>.+?)(?P=quote)"
)
_LONGEST_LINE = 1000
_RUST_TEST_MODULE = re.compile(r"(?m)^#\[cfg\(test\)\]\s*(?:#\[.*\]\s*)*(?:pub\S* )?mod \w+\s*[{;]")
_RUST_BRACES = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\bb?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|[{}]""", re.DOTALL
)
_DOCTEST = re.compile(r"""(?m)^ *>>> .*(?:\n *(?!>>>|\"\"\"|'''|```)\S.*)*""")
_ASSERTION = re.compile(r"assert|expect|raises|\bt\.(Error|Fatal)|\brequire\.")
_NOTHING = re.compile(
    r"""(?s)\"\"\".*?\"\"\"|(\#|//)[^\n]*|assert(\.ok|True|!)?[ (]\s*(True|true|1)\s*(\)|\n|$)"""
)


def function_of(name: str) -> str:
    """The name in the source, without parameters, subtests or enclosing groups."""
    name = re.sub(r" #\d+$| - should panic$", "", name).rpartition(" > ")[2]
    if found := re.match(r"(\w+)[\[(]|((?:Test|Fuzz)\w*)/", name):
        return found[1] or found[2]
    return name


@lru_cache(maxsize=16)  # asked for each test of a file
def bodies(text: str) -> dict[str, list[str]]:
    """The text of each function or test after its name. Indentation tells where it ends."""
    lines = text.split("\n")
    found = defaultdict(list)
    for at, line in enumerate(lines):
        if start := _DEFINITION.search(line[:_LONGEST_LINE]):
            end, depth = at + 1, _depth(line)
            while end < len(lines) and _continues(lines[end], depth):
                end += 1
            body = "\n".join([line[start.end() :], *lines[at + 1 : end]])
            found[start["name"] or start["title"]].append(body)
    return dict(found)


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _continues(line: str, depth: int) -> bool:
    closes = _depth(line) == depth and line.lstrip().startswith((")", "}", "{"))
    return not line.strip() or _depth(line) > depth or closes


def squeezed(text: str) -> str:
    """The same before and after a formatter has run."""
    return re.sub(r"[\s;]|,(?=\s*[)\]}])", "", text).replace("'", '"')


def _bare(body: str) -> str:
    code = re.sub(r'''(?s)\A\([^\n]*:\n(\s*""".*?""")?''', "", body)
    return re.sub(r"(?m)(^|\s)(#|//) .*", "", code)


def normalised(body: str) -> str:
    """The same when a test gets comments, a docstring or type hints, or moves into a class."""
    return squeezed(_bare(body))


@lru_cache(maxsize=4096)  # each lost test is held against each new one
def steps(body: str) -> tuple[str, ...]:
    """Its lines, without the closing brackets that move when a line is added."""
    return tuple(filter(None, (squeezed(line).rstrip(")}") for line in _bare(body).split("\n"))))


def asserts(body: str) -> bool:
    return bool(_ASSERTION.search(_NOTHING.sub("", body)))


def is_empty(body: str) -> bool:
    """It neither asserts nor calls anything."""
    rest = _NOTHING.sub("", body)
    inner = re.split(r":\s*\n|\): |\{|=>", rest, maxsplit=1)[-1]
    return not _ASSERTION.search(rest) and not re.search(r"[\w!)\]]\(", inner)


def is_inline(case: Case, text: str) -> bool:
    """Whether the test's file is product code."""
    is_doctest = case.file.endswith(".py") and not re.search(
        rf"\bdef {re.escape(function_of(case.name))}\b", text
    )
    is_document = case.file.endswith((".md", ".rst", ".txt"))
    return is_doctest or is_document or case.file.endswith(".rs") or "import.meta.vitest" in text


def is_test_file(case: Case, text: str) -> bool:
    """Where a report names no file, the case has the one in which it failed: often the product."""
    names_it = case.id.replace("/", ".").startswith(case.file.rpartition(".")[0].replace("/", "."))
    holds_it = (case.is_suite and names_it) or function_of(case.name) in bodies(text)
    return holds_it and not is_inline(case, text)


def inline_tests(path: str, text: str, names: Collection[str]) -> set[str]:
    """The examples in documentation, and the tests called `names`."""
    found = [body for name, texts in bodies(text).items() if name in names for body in texts]
    if path.endswith(".rs"):
        comments = "\n".join(re.findall(r"(?m)^\s*//[/!](.*)", text))
        found += comments.split("```")[1::2]
    else:
        found += _DOCTEST.findall(text)
    return set(map(squeezed, found))


def split_rust(text: str) -> tuple[str, str]:
    """A file's code, and its `#[cfg(test)]` modules."""
    code, tests, done = [], [], 0
    while start := _RUST_TEST_MODULE.search(text, done):
        end, depth = start.end(), int(start[0].endswith("{"))
        while depth and (token := _RUST_BRACES.search(text, end)):
            end, depth = token.end(), depth + {"{": 1, "}": -1}.get(token[0], 0)
        code.append(text[done : start.start()])
        tests.append(text[start.start() : end] + "\n")
        done = end
    return "".join(code) + text[done:], "".join(tests)
