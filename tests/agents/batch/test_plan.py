import pytest

from casel.agents.batch import plan
from casel.sandboxes.errors import UsageError

GATE = '[[job]]\nname = "a"\nrepository = "naïve"\nkind = "gate"\n'
RUN = '[[job]]\nname = "b"\nrepository = "r"\nkind = "run"\n'
CLEAN = f'max_cost = 5\n{GATE}{RUN}model = "m"\ntask = """one\ntwo"""\n'


def read(tmp_path, text):
    (tmp_path / "jobs.toml").write_bytes(text.encode())
    return plan.read(str(tmp_path / "jobs.toml"))


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_bom_and_crlf_change_nothing(tmp_path, bom, end):
    jobs = plan.Job("a", "naïve", "gate"), plan.Job("b", "r", "run", task="one\ntwo", model="m")
    assert read(tmp_path, bom + CLEAN.replace("\n", end)) == plan.Plan(jobs, max_cost=5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (GATE.replace("repository", "repositry"), "`job[1].repositry`; did you mean `repository`?"),
        ("max_token = 1\n" + GATE, "did you mean `max_tokens`?"),
        (GATE + "max_tokens = 1\n", "`job[1].max_tokens`; `max_tokens` belongs at the top"),
        (GATE.replace("repository", "repo"), "did you mean `repository`?"),
        ("max_cost = -1\n" + GATE, "`max_cost` should be greater than or equal to 0"),
        ('max_tokens = "1"\n' + GATE, "`max_tokens` should be a valid integer"),
        (GATE.replace('"gate"', '"gaet"'), "'gate' or 'run', not 'gaet'"),
        (GATE.replace("[[job]]", "[job]"), "write [[job]]"),
        (GATE.replace('"a"', '"../a"'), "the name '../a'"),
        (GATE + GATE.replace('"a"', '"A"'), "'a' is used twice"),
        (GATE + 'model = "m"\n', "a gate takes no `model`"),
        (GATE + 'ref = "\\u0000"\n', "NUL"),
        (RUN, "exactly one of"),
        (RUN + 'agent = "a"\nbase_url = "u"\n', "`base_url` needs a `model`"),
        (RUN + 'agent = "a"\napi = "chat"\n', "`api` needs a `model`"),
        ("", "`job` is missing"),
        ("job = []", "there is no [[job]]"),
        pytest.param("#" * 1_000_001, "larger than the limit", id="huge"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(UsageError) as raised:
        read(tmp_path, text)
    assert cause in str(raised.value)
