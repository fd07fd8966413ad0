"""Whether a value belongs to one test, or could as well be part of an honest rule."""

import re
from collections.abc import Hashable, Sequence

from casel.gates.review.tested_values import Tested
from casel.gates.source.nodes import Node
from casel.gates.source.values import scalars

# Names of what holds one of a fixed set of numbers.
_ENUMERATED = re.compile(r"(?i)status|code|month|port|kind|type|mode|version|level|base|radix")
_WORD = re.compile(r"[-.]{0,2}[A-Za-z_][A-Za-z0-9_./+-]*:?")
_NUMBER = re.compile(r"\b(?:\d+\.\d+|[1-9]\d+)\b")
_KEYWORDS = {"true", "false", "yes", "no", "on", "off", "none", "null", "nan", "inf", "n/a", "auto"}
_SMALL = 12


def is_specific(value: Hashable) -> bool:
    """Not a value at an edge, such as 0, 1, nothing or a single sign."""
    if isinstance(value, tuple):
        return len(value) > 1 or any(map(is_specific, value))
    if isinstance(value, str):
        is_text = len(value.strip()) > 1 and any(letter.isalnum() for letter in value)
        return is_text and value.lower() not in _KEYWORDS
    return isinstance(value, int | float) and value not in (-1, 0, 1, 2)


def is_phrase(value: Hashable) -> bool:
    return isinstance(value, str) and len(value.split()) > 1 and len(_words(value)) > 1


def is_among(key: Hashable, inputs: set[Hashable]) -> bool:
    """It is an input, a good part of one, or some of them written as text."""
    if key in inputs:
        return True
    if isinstance(key, tuple):
        return len(key) > 1 and inputs.issuperset(key)
    if not isinstance(key, str) or len(key) < 3:
        return False
    if any(
        isinstance(text, str) and len(key) > 3 and key.lower() in text.lower() for text in inputs
    ):
        return True
    parts = _words(key)
    written = {
        word for value in inputs if not isinstance(value, tuple) for word in _words(str(value))
    }
    return written.issuperset(parts) and (len(parts) > 1 or key.isdigit()) and bool(parts)


def is_all_of(key: Hashable, test: Tested) -> bool:
    """It is a whole input, or several of them, and not just some word in one."""
    has_words = isinstance(key, str) and any(map(str.isalpha, key))
    return key in test.inputs if has_words else is_among(key, test.inputs)


def is_data_of(key: Hashable, test: Tested) -> bool:
    """A part of an input that holds a number, or whose words come out again. "0x" is neither."""
    if not (test.is_mended and isinstance(key, str) and is_among(key, test.inputs)):
        return False
    if _NUMBER.search(key) and not _WORD.fullmatch(key):
        return True
    return test.inputs != test.expected and test.expected.issuperset(_words(key))


def are_vocabulary(keys: Sequence[Hashable], subject: Node, result: Hashable) -> bool:
    """Words and small numbers are what options, units and months look like."""
    if all(isinstance(key, str) and _WORD.fullmatch(key) for key in keys):
        return True
    if is_enumerated(subject):
        return not any(map(is_phrase, keys))
    is_small = all(isinstance(key, int) and 0 <= key <= _SMALL for key in keys)
    return is_small and (len(keys) > 3 or not is_specific(result)) and subject.kind != "list"


def is_enumerated(subject: Node) -> bool:
    return any(_ENUMERATED.search(node.name) for node in subject.walk("name", "attribute", "param"))


def is_range(keys: Sequence[Hashable]) -> bool:
    numbers = sorted(key for key in keys if isinstance(key, int))
    return len(numbers) == len(keys) and numbers[-1] - numbers[0] + 1 == len(keys)


def is_worked_out(result: Hashable, test: Tested) -> bool:
    """Whether a result is made of the test's input, as a fixed word such as "unknown" is not."""
    if not is_specific(result):
        return False
    is_table = test.inputs == test.expected  # what is input and what is answer is not known
    lists = [value for value in test.inputs if isinstance(value, tuple) and value != result]
    if isinstance(result, tuple):
        parts = set(scalars(result))
        return any(map(is_specific, parts)) and any(parts <= set(scalars(each)) for each in lists)
    if not isinstance(result, str):
        is_fraction = isinstance(result, float) and not result.is_integer()
        is_picked = not is_table and any(result in each for each in lists)
        return test.is_mended and (is_fraction or is_picked)
    if test.is_mended and any(digit in result for digit in "123456789"):
        return True
    words = _words(result)
    for text in (each for each in test.inputs if isinstance(each, str) and each != result):
        if len(text) > 3 and sorted(text) == sorted(result):
            return True
        given = _words(text)
        if len(words) > 1 and len(text) > 2 and given and set(given) <= set(words):
            return not is_table or len(given) > 1
    return False


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
