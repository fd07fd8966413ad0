import pytest

from casel.agents.models import scripted
from casel.sandboxes.errors import UsageError

FOUNDER = '{"note": "a\u2028b", "actions": [{"type": "complete"}]}'
TESTER = '{"role": "tester", "actions": [{"type": "done"}]}'


def test_a_script_as_editors_save_it_reads_like_a_clean_one():
    saved = f"\ufeff{FOUNDER}\r\n\r\n  \r\n{TESTER}".encode()
    assert scripted.parse(saved, "s").by_role == {"founder": [FOUNDER], "tester": [TESTER]}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "no reply for the founder"),
        (TESTER.encode(), "no reply for the founder"),
        (f"{FOUNDER}\n\n{{".encode(), "line 3"),
        (FOUNDER.encode("utf-16"), "line 1"),
    ],
)
def test_a_bad_script_is_refused_with_the_place(content, words):
    with pytest.raises(UsageError, match=words):
        scripted.parse(content, "s")
