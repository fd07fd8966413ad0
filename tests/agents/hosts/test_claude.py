import pytest

from support import casel, sh


def write(claude, name, text):
    path = claude.root / name
    claude.edit("Write", lambda: path.write_text(text), file_path=str(path), content=text)


def add_rules(claude, text):
    with (claude.root / "casel.toml").open("a") as file:
        file.write(text)


@pytest.mark.parametrize(
    ("command", "folder"),
    [
        ("cd sub", "sub"),
        ('mkdir "a b" && cd "$(echo a b)" && touch x', "a b"),
        ("(cd sub)", ""),
        ("cd missing || true 2>/dev/null", ""),
    ],
)
def test_cd_carries_over(claude, command, folder):
    done = claude.shell(command, then=" && pwd -P")
    assert done.stdout == f"{claude.root / folder}\n"
    assert "\0" not in done.stderr


def test_show_leaves_out_how_the_folder_was_carried(claude):
    claude.shell("cd sub && echo complaint >&2")
    id = casel(claude.root, "log").stdout.splitlines()[-1].split()[2]
    shown = casel(claude.root, "show", id).stdout
    assert "stderr:\ncomplaint" in shown and "casel-folder" not in shown


def test_the_other_fields_of_the_input_stay(claude):
    answer = claude.before("Bash", command="ls", timeout=5000, description="List files")
    assert answer["updatedInput"].keys() == {"command", "timeout", "description"}


@pytest.mark.parametrize(
    "command",
    [
        "fi; touch escaped; if false; then :",
        "el\\\nse touch escaped",
        "cat <<E\nno end",
        "echo 'open",
        "ls &&",
    ],
)
def test_text_that_would_leave_the_dead_code_is_denied(claude, command):
    assert claude.before("Bash", command=command)["permissionDecision"] == "deny"


def test_a_repeat_puts_the_hold_to_the_person(claude):
    assert "repeat the exact command" in claude.shell("git checkout notes.txt").stderr
    answer = claude.before("Bash", command="git checkout notes.txt")
    assert answer["permissionDecision"] == "ask"
    assert "notes.txt" in answer["permissionDecisionReason"]
    assert claude.run(answer).returncode == 0
    assert (claude.root / "notes.txt").read_text() == "one\n"


@pytest.mark.slow
def test_a_repeat_after_saving_the_work_needs_no_approval(claude):
    assert claude.shell("git reset --hard").returncode == 75
    claude.shell("git commit -qam saved")
    assert claude.shell("git reset --hard").returncode == 0


def test_the_agent_cannot_use_the_ticket_of_a_prompt(claude):
    claude.shell("git checkout notes.txt")
    asked = claude.before("Bash", command="git checkout notes.txt")["updatedInput"]["command"]
    (claude.root / "use_ticket.sh").write_text(asked)
    assert claude.shell("bash use_ticket.sh").returncode != 0
    assert "careful thought" in (claude.root / "notes.txt").read_text()


def test_reaching_outside_is_asked_at_once_and_stored_once(claude, tmp_path):
    sh(
        claude.root,
        f"git init -q --bare {tmp_path}/remote; git remote add origin {tmp_path}/remote",
    )
    answers = [claude.before("Bash", command="git push origin main") for _ in range(2)]
    assert [answer["permissionDecision"] for answer in answers] == ["ask", "ask"]
    assert casel(claude.root, "pending").stdout.count("git push origin main\n") == 1
    assert sh(tmp_path, "git -C remote branch") == ""
    assert claude.run(answers[1]).returncode == 0
    assert "main" in sh(tmp_path, "git -C remote branch")


def test_a_wish_to_leave_the_sandbox_is_asked(claude):
    answer = claude.before("Bash", command="echo hi", dangerouslyDisableSandbox=True)
    assert answer["permissionDecision"] == "ask"
    assert claude.run(answer).stdout == "hi\n"


def test_without_confinement_the_hosts_prompts_decide(claude):
    add_rules(claude, '[sandbox]\nbackend = "host"\n')
    assert claude.before("Bash", command="ls") == {}
    answer = claude.before("Bash", command="touch new")
    assert "permissionDecision" not in answer
    assert claude.run(answer).returncode == 0
    assert casel(claude.root, "undo").returncode == 0
    assert not (claude.root / "new").exists()


def test_plan_mode_is_not_widened(claude):
    claude.fields["permission_mode"] = "plan"
    assert claude.before("Bash", command="ls")["permissionDecision"] == "allow"
    assert "permissionDecision" not in claude.before("Bash", command="touch new")


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.slow
def test_undo_takes_back_the_edits_and_commands_of_one_turn(claude, has_ids):
    if not has_ids:
        del claude.fields["prompt_id"]
    write(claude, "first.txt", "kept\n")
    assert claude.reply("Stop") == {}
    if has_ids:
        claude.start_turn("t2")
    write(claude, "notes.txt", "overwritten\n")
    claude.shell("echo more >> notes.txt; touch made")
    write(claude, "sub/new.txt", "new\n")
    assert casel(claude.root, "undo").returncode == 0
    assert sh(claude.root, "git status --porcelain") == " M notes.txt\n?? first.txt\n"
    assert "careful thought" in (claude.root / "notes.txt").read_text()


def test_an_edit_through_a_link_is_undone(claude):
    (claude.root / "link").symlink_to("notes.txt")
    write(claude, "link", "overwritten\n")
    assert casel(claude.root, "undo").returncode == 0
    assert "careful thought" in (claude.root / "notes.txt").read_text()


def test_a_file_tools_edit_is_gated(claude):
    write(claude, "answer.txt", "41\n")
    assert claude.reply("Stop")["decision"] == "block"


@pytest.mark.parametrize(
    "name",
    [
        "casel.toml",
        ".claude/settings.local.json",
        "sub/../.git/hooks/pre-push",
        "link",
        "~/.claude/settings.json",
    ],
)
def test_an_edit_of_casels_switches_is_asked(claude, name):
    (claude.root / "link").symlink_to("casel.toml")
    assert claude.before("Edit", file_path=name)["permissionDecision"] == "ask"


def test_an_edit_of_a_skill_is_asked_only_where_it_has_hooks(claude):
    name, plain = ".claude/skills/a/SKILL.md", "---\nname: a\n---\nAbout git hooks: all.\n"
    assert claude.before("Write", file_path=name, content=plain) == {}
    edits = [{"old_string": "name: a", "new_string": "name: a\nhooks: {}"}]
    assert claude.before("MultiEdit", file_path=name, edits=edits)["permissionDecision"] == "ask"
    assert claude.before("MultiEdit", file_path="notes.md", edits=edits) == {}
    (claude.root / name).parent.mkdir(parents=True)
    (claude.root / name).write_text("---\n# hooks: {}\n---\n")
    answer = claude.before("Edit", file_path=name, old_string="# ", new_string="")
    assert answer["permissionDecision"] == "ask"


def test_casels_state_cannot_be_written(claude, tmp_path):
    given = {"file_path": str(tmp_path / "state/tickets/forged")}
    assert claude.send("PreToolUse", tool_name="Write", tool_input=given).returncode == 2
