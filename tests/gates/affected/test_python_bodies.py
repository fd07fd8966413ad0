import pytest

from casel.gates.affected.python_bodies import changed_functions, keepers

CODE = """\
LIMIT = 1
class Shape:
    def area(self, unit=2):
        "Help."
        return 3
@cache
def table():
    return 4
def outer():
    def inner():
        return 5
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("return 3", "return 3  # a remark", set()),
        ("return 3", "return 0", {"area"}),
        ("return 5", "return 0", {"outer"}),
        ("LIMIT = 1", "LIMIT = 0", None),
        ("unit=2", "unit=0", None),
        ("Help.", "Other help.", None),
        ("return 3", "yield 3", None),
        ("return 3", "await x", None),
        ("return 3", "return (", None),
        ("return 4", "return 0", None),
    ],
)
def test_only_an_edit_of_bodies_is_left_to_their_callers(old, new, expected):
    assert changed_functions("a.py", CODE, CODE.replace(old, new)) == expected


@pytest.mark.parametrize(
    ("decorator", "statement", "expected"),
    [
        ("functools.lru_cache(2)", "pass", {"get": False}),
        ("classmethod", "if not cls.one: cls.one=make()", {"get": True}),
        ("plain", "_TABLE[key] = make()", {"get": True}),
        ("plain", "global table", {"get": True}),
        ("plain", "table[key] = make()", {}),
        ("cached_property", "pass", {}),
    ],
)
def test_functions_that_keep_a_result_for_later_tests(decorator, statement, expected):
    assert keepers("a.py", f"@{decorator}\ndef get():\n    {statement}\n") == expected
