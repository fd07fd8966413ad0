"""Whatever is merged, and wherever that is interrupted, the target is a tree that passed."""

import random
from contextlib import suppress

import pytest

from casel.gates.merging import landing, upstream
from gate_support import check, counting
from merge_support import branch, is_verified, merged, tip, with_remote
from support import repository, sh

CHANGES = ("touch {}", "touch {}", "touch broken", "touch left", "touch right", "echo {} > shared")
CONTENT = "grep -c '' * | cat - * | cksum"


@pytest.mark.parametrize("seed", [2, 3, 4])  # each style once, with and without a push
@pytest.mark.slow
def test_the_target_is_only_ever_a_tested_tree(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    rules, _, _ = counting(tmp_path)
    passed = tmp_path / "counter/passed"
    run = f"test ! -e broken; test ! -e left -o ! -e right; {CONTENT} >> {passed}"
    project = repository(tmp_path / "project", {"casel.toml": rules + check(run), "shared": "\n"})
    origin, theirs = with_remote(project)
    names = ["a", "b", "c", "d"]
    for index, name in enumerate(names):
        change = f"touch {name}; {chance.choice(CHANGES).format(name)}"
        branch(project, name, change, on=chance.choice(["main", "main", *names[:index]]))
    chance.shuffle(names)
    options = {"style": ("merge", "squash", "rebase")[seed % 3], "push": seed >= 3}
    sh(origin, "git config core.logAllRefUpdates true")
    sh(project, "echo mine > draft")
    branches, foreign = sh(project, "git rev-parse a b c d"), {tip(project)}

    def somebody_lands_first(_):
        if len(foreign) == 1 and chance.random() < 0.5:
            where = theirs if options["push"] else project
            sh(where, "touch theirs; git add theirs; git commit -qm theirs")
            sh(theirs, "git push -q")
            foreign.add(tip(where))
        return True

    module, name = chance.choice([(landing, "land"), (upstream, "push")][: 1 + options["push"]])
    real, is_late = getattr(module, name), chance.random() < 0.7

    def interrupted(*arguments, **flags):
        result = real(*arguments, **flags) if is_late or flags else None
        if not flags:
            raise KeyboardInterrupt
        return result

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(module, name, interrupted)
        merged(project, *names, approve=somebody_lands_first, **options)
    done = merged(project, *names, **options)

    target = origin if options["push"] else project
    assert tip(project) == tip(target)
    assert sh(project, "git status --short; git rev-parse a b c d") == f"?? draft\n{branches}"
    assert all(commit in sh(target, "git rev-list main") for commit in foreign)
    assert all((project / name).exists() for name in done.as_json()["merged"])
    for commit in set(sh(target, "git log -g --format=%H main").split()) - foreign:
        script = f"mkdir {commit}; git -C {target} archive {commit} | tar xC {commit}; cd {commit}"
        assert sh(tmp_path, f"{script}; {CONTENT}") in passed.read_text()
    assert tip(project) in foreign or is_verified(project)
    assert not merged(project, *done.as_json()["merged"], **options).queue.having("passed")
