"""The user's [[rule]] tables. The commands are routed, and never run."""

import pytest

from casel.sandboxes.errors import UsageError


def rule(match, then):
    return f"[[rule]]\nmatch = '{match}'\nthen = '{then}'\n"


PUSH = rule("git push origin casel/*", "allow")


@pytest.mark.parametrize(
    "command",
    [
        "git push origin casel/fix-1",
        "git push origin 'casel/a/b'",
        "git push origin casel/a 2>&1 | tail -3",
        "git status && git push origin casel/a && git push origin casel/b",
    ],
)
def test_an_allow_rule_runs_its_command_on_the_host(routing, command):
    route = routing(PUSH)(command)
    assert (route.mode, route.on_host, route.rule) == ("direct", True, "git push origin casel/*")


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "git push origin main",
        "git push other casel/a",
        "git push origin casel/a main",
        "git push origin casel/a:main",
        "git push origin +casel/a",
        "git push origin :casel/a",
        "git push origin casel/../main",
        "git push origin casel/*",
        "git push origin casel/{a,b}",
        "git push origin casel/a --force",
        "git push --delete origin casel/a",
        "git push origin casel/$BRANCH",
        "git push origin casel/$(whoami)",
        "git -c remote.origin.url=elsewhere push origin casel/a",
        "GIT_SSH_COMMAND=./x git push origin casel/a",
        "./git push origin casel/a",
        "sudo git push origin casel/a",
        "cd ../other && git push origin casel/a",
        "git push origin casel/a; git push origin main",
        "git push origin casel/a && npm publish",
        "git push origin casel/a && ./script.sh",
        "git push origin casel/a && rm -rf src",
        "git push origin casel/a > notes.txt",
        "git push origin casel/a; cat ~/.ssh/id_ed25519",
        "git push origin casel/a 'unclosed",
        "git push origin casel/a; echo done\n\\rm -rf src",
        "git push origin casel/a; echo done\n\\\nrm -rf src",
    ],
)
def test_an_allow_rule_covers_nothing_else(routing, command):
    route = routing(PUSH)(command)
    assert (route.mode, route.on_host) == ("approve", False)


def test_with_approvals_off_only_the_allowed_push_goes_out(routing):
    route = routing("[router]\napprovals = false\n" + PUSH)
    assert route("git push origin casel/a").on_host
    assert route("git push origin main").mode == "abstain"


def test_an_allow_rule_does_not_take_a_local_command_out_of_the_sandbox(routing):
    route = routing(rule("rm -rf src", "allow"))("rm -rf src")
    assert (route.mode, route.on_host) == ("sandbox", False)


@pytest.mark.parametrize(("then", "mode"), [("deny", "abstain"), ("ask", "approve")])
@pytest.mark.parametrize(
    ("match", "command"),
    [
        ("git push --force", "git -C api push origin main --force"),
        ("git commit --no-verify", "ls && sudo /usr/bin/git commit -m a --no-verify"),
        ("rm -rf", "bash -c 'rm -f -r build'"),
        ("npm install left-pad", "echo $(npm install -D react left-pad)"),
        ("cat .env*", "cat README.md ./.env.local"),
        ("own-tool *", "timeout 5 own-tool"),
    ],
)
def test_ask_and_deny_see_through_wrappers_and_flags(routing, match, command, then, mode):
    route = routing(rule(match, then))(command)
    assert (route.mode, route.rule, route.on_host) == (mode, match, False)


@pytest.mark.parametrize("command", ["git stash push", "echo git push", "git commit -m 'git push'"])
def test_a_rule_does_not_match_other_commands_or_text(routing, command):
    assert routing(rule("git push", "deny"))(command).rule == ""


def test_deny_beats_ask_which_beats_allow_in_any_order(routing):
    ask, deny = rule("git push", "ask"), rule("git push origin", "deny")
    assert routing(PUSH + ask)("git push origin casel/a").mode == "approve"
    assert routing(PUSH + ask + deny)("git push origin casel/a").mode == "abstain"


def test_severity_replaces_c(routing):
    route = routing("[[rule]]\nmatch = 'grep * secrets/*'\nseverity = 1")
    plain, weighed = route("grep a src/b"), route("grep a secrets/b")
    assert (plain.mode, plain.rule) == ("direct", "")
    assert (weighed.assessment.c, weighed.rule) == (1, "grep * secrets/*")
    assert weighed.mode != "direct"


def test_no_severity_is_low_enough_to_skip_an_approval(routing):
    assert routing("[[rule]]\nmatch = 'git push'\nseverity = 0")("git push").mode == "approve"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (rule("", "deny"), "match must be a command"),
        (rule('git "push', "deny"), "closed quotes"),
        (rule("make && git push", "allow"), "write a rule for each"),
        (rule("* push", "allow"), "name its program in full"),
        (rule("git push", "permit"), "allow"),
        ("[[rule]]\nmatch = 'ls'", "needs `then`"),
        ("[[rule]]\nmatch = 'ls'\nseverity = 2", "from 0 to 1"),
        ("[[rule]]\nmatch = 'ls'\nseverity = -1", "severity"),
        ("[[rule]]\nmatch = 'ls'\nseverity = nan", "severity"),
    ],
)
def test_a_bad_rule_is_named(routing, text, said):
    with pytest.raises(UsageError, match=said):
        routing(text)
