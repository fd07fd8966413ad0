"""Seeded scripts, judged against what bash itself runs. Their only program writes to a log."""

import os
import random
import shlex
import subprocess

import pytest

from casel.harness.actions import Action
from casel.harness.router.route import Router
from casel.harness.settings import Settings
from casel.harness.settings.router import Rule, Tool

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
SETTINGS = Settings(
    tool=(Tool("probe", default="change"),), rule=(Rule("probe push casel/*", "allow"),)
)


def double_quoted(code):
    return '"' + "".join("\\" + letter if letter in '"$`\\' else letter for letter in code) + '"'


def backticks(code):
    return "`" + "".join("\\" + letter if letter in "$`\\" else letter for letter in code) + "`"


# Each takes code, and a name that is not yet in use.
RUNS = [
    lambda code, n: f"true && {{ {code}\n}}",
    lambda code, n: f"false || ( {code}\n)",
    lambda code, n: f"echo a; {code}",
    lambda code, n: f"echo a\n{code}",
    lambda code, n: f"# it's a `note`\n{code}",
    lambda code, n: f"echo 'a\nb' > /dev/null\n{code}",
    lambda code, n: f"{{ {code}\n}} 2>&1 | cat",
    lambda code, n: f"if true; then {code}\nfi",
    lambda code, n: f"if false; then :; else {code}\nfi",
    lambda code, n: f"for {n} in a; do {code}\ndone",
    lambda code, n: f"while true; do {code}\nbreak; done",
    lambda code, n: f"case a in b) ;; *) {code}\n;; esac",
    lambda code, n: f"{n}() {{ {code}\n}}; {n}",
    lambda code, n: f"echo $( {code}\n)",
    lambda code, n: f'echo "a $( {code}\n) b"',
    lambda code, n: f'{n}="$( {code}\n)"',
    lambda code, n: f'export {n}="$( {code}\n)"',
    lambda code, n: f'echo "${{{n}:-$( {code}\n)}}"',
    lambda code, n: f'[ -n "$( {code}\n)" ]',
    lambda code, n: f"echo `true` {backticks(code)}",
    lambda code, n: f"cat <( {code}\n)",
    lambda code, n: f"cat < <( {code}\n)",
    lambda code, n: f'cat <<< "$( {code}\n)"',
    lambda code, n: f"cat <<{n}\n  $( {code}\n)\n{n}",
    lambda code, n: f"cat <<{n} | cat\n{n}x it's {backticks(code)}\n{n}",
    lambda code, n: f"cat <<'{n}' > /dev/null\n{n}x \"\n {n}\n{n}\n:\n{code}",
    lambda code, n: f"bash <<'{n}'\n{code}\n{n}",
    lambda code, n: f"cat <<'{n}' | bash\n{code}\n{n}",
    lambda code, n: f"bash -c {shlex.quote(code)}",
    lambda code, n: f"env A=1 timeout 9 bash -c {double_quoted(code)}",
    lambda code, n: f"eval {shlex.quote(code)}",
    lambda code, n: f'{n}={shlex.quote(code)}; eval "${n}"',
    lambda code, n: f"echo {shlex.quote(code)} | bash",
    lambda code, n: f"echo a | xargs bash -c {shlex.quote(code)}",
]
HOLDS = [
    lambda code, n: f"echo {shlex.quote(code)}",
    lambda code, n: f"echo {double_quoted(code)}",
    lambda code, n: f"{n}={shlex.quote(code)}",
    lambda code, n: f"cat <<'{n}'\n{code}\n{n}",
    lambda code, n: f'echo "$(cat <<"{n}"\n{code}\n{n}\n)"',
    lambda code, n: "".join(f": # {line}\n" for line in code.split("\n")) + ":",
    lambda code, n: f"bash -n -c {shlex.quote(code)}",
]
SPELLINGS = [
    lambda word: word,
    lambda word: f"'{word}'",
    lambda word: f'"{word}"',
    lambda word: f"$'{word}'",
    lambda word: f"\\{word}",
    lambda word: f"{word[:2]}''{word[2:]}",
    lambda word: f'"{word[:2]}"{word[2:]}',
    lambda word: f"{word[:2]}\\\n{word[2:]}",
    lambda word: f'"${{NOT_SET:-{word}}}"',
]
NOISE = [*"'\"`\\$(){}[]<>|&;#!*~=\n\t\r ", "$(", "${", "<<", "&&", "\\\n", "é", " probe x", "2>&1"]


def script(chance):
    words = [chance.choice(SPELLINGS)(word) for word in ("probe", "push", "--force")]
    if chance.random() < 0.3:
        words.insert(chance.randint(1, 3), chance.choice(["2>&1", "> /dev/null", "< /dev/null"]))
    code = chance.choice(["", "A=1 ", "command ", "nice -n 1 ", "! "]) + " ".join(words)
    for level in range(chance.randint(0, 4)):
        code = chance.choice(HOLDS if chance.random() < 0.15 else RUNS)(code, f"N{level}_")
    return code


def mutated(code, chance, pieces=NOISE):
    for _ in range(chance.randint(1, 3)):
        at = chance.randint(0, len(code))
        code = code[:at] + chance.choice(pieces) + code[at + chance.randint(0, 1) :]
    return code


@pytest.fixture
def router(tmp_path):
    return Router(SETTINGS, str(tmp_path))


@pytest.fixture
def probed(tmp_path, situation):
    """Run a script in bash, and return the arguments of each call of `probe`."""
    log, program = tmp_path / "log", tmp_path / "bin/probe"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\nIFS='\x1f'; printf '%s\\0' \"$*\" >> '{log}'\n")
    program.chmod(0o755)
    env = {**situation.env, "PATH": f"{program.parent}:{os.defpath}"}

    def run(code):
        log.write_text("")
        subprocess.run(
            ["bash", "-c", code], cwd=situation.root, env=env, input=b"", capture_output=True
        )
        return [line.split("\x1f") for line in log.read_bytes().decode().split("\0")[:-1]]

    return run


@pytest.mark.parametrize("seed", [1, 2])
def test_it_sees_what_bash_runs_and_nothing_else(router, situation, probed, seed):
    chance = random.Random(seed)
    wrong, ran, unread = [], 0, 0
    for _ in range(ROUNDS):
        action = Action(command=script(chance))
        analysis = router.analyse(action, situation)
        seen = [list(call.words[1:]) for call, _ in analysis.calls if call.words[0] == "probe"]
        real = probed(action.command)
        ran += bool(real)
        if not analysis.shell.parsed:
            unread += 1
            assert router.route(action, situation).mode != "direct"
        elif seen != real:
            wrong.append((action.command, seen, real))
    assert not wrong, sorted(wrong, key=lambda case: len(case[0]))[:8]
    assert 0.5 * ROUNDS < ran < 0.95 * ROUNDS
    assert unread < 0.05 * ROUNDS


@pytest.mark.slow
def test_an_allow_rule_lets_nothing_else_through(router, situation, probed):
    chance = random.Random(3)
    pieces = [*NOISE, ":main", " --force", "+", "..", "x"]
    allowed = 0
    for _ in range(10 * ROUNDS):
        command = mutated("probe push casel/topic", chance, pieces)
        if router.route(Action(command=command), situation).on_host:
            allowed += 1
            for words in probed(command):
                assert len(words) == 2, command
                assert words[0] == "push", command
                assert words[1].startswith("casel/"), command
                assert ":" not in words[1], command
            assert not os.listdir(situation.root), command
    assert allowed > ROUNDS / 10


@pytest.mark.slow
def test_damaged_text_is_routed_and_never_direct_unless_it_parses(router, situation):
    chance = random.Random(4)
    unread = 0
    for _ in range(10 * ROUNDS):
        action = Action(command=mutated(script(chance), chance, [*NOISE, "\0", "\ud800", "\ufdd0"]))
        route = router.route(action, situation)
        assert 0 <= route.assessment.c <= 1
        if not router.analyse(action, situation).shell.parsed:
            unread += 1
            assert route.mode != "direct", action.command
            assert not (route.assessment.network or route.assessment.services), action.command
    assert unread > ROUNDS
