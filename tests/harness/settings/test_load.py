import pytest

from casel.harness.settings.load import load, parse
from casel.sandboxes.errors import UsageError

CLEAN = '''mission = """Two
lines, café."""
[sandbox]
ports = [5432]
[[check]]
name = "tests"
run = "make test"
'''


@pytest.mark.parametrize(
    "saved",
    [f"\ufeff{CLEAN}", CLEAN.replace("\n", "\r\n"), f"\n\n{CLEAN}\n\n", CLEAN.rstrip()],
    ids=["bom", "crlf", "blank lines", "no last line end"],
)
def test_a_file_as_users_save_it(saved):
    assert parse(saved.encode()) == parse(CLEAN.encode())


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"[sandbox]\nport = [1]", "`sandbox.port`; did you mean `ports`"),
        (b"[sandbx]", "did you mean `sandbox`"),
        (b"[[check]]\nname = 'a'\nrn = 'b'", "did you mean `run`"),
        (b"[[check]]\nname = 'a'", "`check[1].run` is missing"),
        (b"[check]\nname = 'a'", "write [[check]]"),
        (b"[sandbox]\nbackend = 'dokcer'", "not 'dokcer'"),
        (b"[sandbox]\nnetwork = 'yes'", "`sandbox.network` should be"),
        (b"[sandbox]\nports = [70000]", "from 1 to 65535"),
        (b"[sandbox]\nmemory = '4 GB'", "memory must look like"),
        (b"[[check]]\nname='a'\nrun='b'\n" * 2, "used twice"),
        (b"mission = ", "casel.toml: Invalid value"),
        ("mission = 'x'".encode("utf-16"), "not UTF-8"),
        (b"a = " + b"[" * 5000, "nested too deeply"),
        (b"#" * 1_000_001, "larger than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_wrong_is_named(content, cause):
    with pytest.raises(UsageError) as raised:
        parse(content)
    assert cause in str(raised.value)


def test_the_cache_follows_the_content(tmp_path):
    for port in (1, 1, 2):
        (tmp_path / "casel.toml").write_text(f"[sandbox]\nports = [{port}]")
        assert load(str(tmp_path), str(tmp_path)).sandbox.ports == (port,)
