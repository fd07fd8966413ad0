"""A script that is cut into steps does what bash does with the whole."""

import random
import re
import subprocess

from casel.harness.pipeline.steps.channel import Channel
from casel.harness.shell.steps import steps_of


def bash(text, given=b""):
    return subprocess.run(["bash", "-c", text], input=given, capture_output=True)


def script(chance, depth=2):
    def command():
        word, inner = chance.randrange(1000), lambda: script(chance, depth - 1)
        simple = [f"echo OUT{word}", f"echo é{word} 2>&1 | cat", "false", "! true", "! echo OUT"]
        groups = [
            lambda: f"( {inner()}; exit {word % 3} )",
            lambda: f"{{ {inner()}; }}",
            lambda: f"if {inner()}; then {inner()}; fi",
            lambda: f"if false; then :; elif {inner()}; then {inner()}; else {inner()}; fi",
        ]
        return chance.choice(groups)() if depth and word % 4 == 0 else chance.choice(simple)

    text = command()
    for _ in range(chance.randrange(4)):
        text += (
            chance.choice([" && ", " || ", "; ", " # note\n", " && \\\n  ", " &&\n"]) + command()
        )
    return text


def in_steps(text):
    source = text.encode() + b"\n"
    steps = steps_of(source, [found.start() for found in re.finditer(b"echo OUT", source)])
    at, output = len(steps) - 1, b""
    while at is not None:
        step = steps[at]
        done = bash(f"{step.command}\nstatus=$?; echo >&2; exit $status")
        output += done.stdout
        assert step.command.count("echo OUT") <= 1
        following = (step.on_success, step.on_failure) if done.stderr else step.on_exit
        at = following[bool(done.returncode)]
    return output, done.returncode


def test_steps_give_bashs_output_and_status():
    texts = [script(random.Random(seed)) for seed in range(40)]
    texts += [
        "cat <<EOF && echo OUT || echo no\nbody && text\nEOF\necho end",
        "echo a && cat <<-'EOF' | cat && echo OUT\n\tbody\n\tEOF",
        "cat <<EOF\nbody\nEOF\necho OUT && cat <<EOF\nmore\nEOF",
        "true && # why\n  echo OUT",
    ]
    for text in texts:
        whole = bash(text)
        assert in_steps(text) == (whole.stdout, whole.returncode), text


def test_messages_are_told_from_output_however_it_is_chunked():
    messages, output = [], []
    channel = Channel(messages.append, lambda _, data: output.append(data))
    fields = ["a b", "", "é\n" * 900]
    sent = bash(
        f"{channel.opening()}; printf 'one\\001c' >&2; _casel_send; printf two >&2",
        "".join(f"{field}\0" for field in fields).encode(),
    ).stderr
    for size in (1, 7, len(sent)):
        for at in range(0, len(sent), size):
            channel.listen("stderr", sent[at : at + size])
    assert (messages, b"".join(output)) == ([fields] * 3, b"one\1ctwo" * 3)
    assert channel.without_messages(sent.decode()) == "one\1ctwo"
