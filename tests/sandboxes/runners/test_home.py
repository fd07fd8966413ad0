"""The user's programs, settings, caches and agent files, as a confined command finds them."""

import json

import pytest

from backends import on
from support import need_program, sh

BOTH = on("overlay", "docker")


@on("overlay")
def test_a_linked_program_runs_with_its_files_but_not_its_keys(run, put, home, monkeypatch):
    put(
        ".local/share/tool/v2/sort",
        '#!/bin/sh\ncd "$(dirname "$(realpath "$0")")"; cat data *.json',
    )
    put(".local/share/tool/v2/data", "mine\n")
    put(".local/share/tool/v2/auth.json", "made-up")
    sh(home / ".local", "mkdir bin; ln -s v2 share/tool/now; ln -s ../share/tool/now/sort bin")
    monkeypatch.setenv("PATH", str(home / ".local/bin"), prepend=":")
    assert run("sort a.txt").stdout == "mine\n"


@on("overlay")
def test_the_links_of_a_node_modules_on_path_lead_somewhere(run, tmp_path, monkeypatch):
    (packages := tmp_path / "tools/node_modules").mkdir(parents=True)
    sh(packages, "mkdir a .bin; echo 'echo mine' > a/sort; chmod +x a/sort; ln -s ../a/sort .bin")
    monkeypatch.setenv("PATH", str(packages / ".bin"), prepend=":")
    assert run("sort a.txt").stdout == "mine\n"


@on("overlay")
def test_npm_keeps_its_scopes_and_its_ban_on_scripts(run, put):
    need_program("npm")
    scope = "@team:registry=https://npm.example/\n"
    put(".npmrc", f"{scope}//npm.example/:_authToken=made-up\nignore-scripts=true\n")
    seen = run("npm config get @team:registry ignore-scripts; cat ~/.npmrc").stdout
    assert seen == f"{scope}ignore-scripts=true\n" * 2


@BOTH
def test_a_token_is_gone_under_each_name_of_its_file(run, put, home):
    put("dotfiles/cargo/config.toml", '[registry]\ntoken = "made-up"\n[build]\njobs = 3\n')
    put("dotfiles/cargo/credentials.toml", "made-up")
    (home / ".cargo").symlink_to("dotfiles/cargo")
    seen = run("cat ~/.cargo/* ~/dotfiles/cargo/*").stdout
    assert "jobs = 3" in seen and "made-up" not in seen


@BOTH
def test_settings_are_found_where_variables_and_other_settings_put_them(run, put, monkeypatch):
    put(".certs/ca.pem", "authority\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(put(".job/git", "[user]\nname = Job\n")))
    monkeypatch.setenv(
        "PIP_CONFIG_FILE", str(put(".job/pip", "[global]\ncert = ~/.certs/ca.pem\n"))
    )
    seen = run("git config user.name; head -1 $PIP_CONFIG_FILE; cat ~/.certs/*").stdout
    assert seen == "Job\n[global]\nauthority\n"


@on("overlay")
def test_nothing_that_a_command_left_in_its_home_reaches_the_next(run, root, put, home):
    put(".npmrc", "fund=false\n")
    put(".claude/plans/a", "plan\n")
    put(".precious/a", "mine\n")
    (root / "job.sh").write_text(
        "cd; touch .left; ln -sf $PWD/.precious/a .npmrc; touch .claude/left; chmod 0 .claude"
    )
    run("sh job.sh")
    assert run("cd; cat .npmrc .claude/plans/a; find .claude .left -name '*left'").stdout == (
        "fund=false\nplan\n"
    )
    assert (home / ".precious/a").read_text() == "mine\n"


@on("overlay")
def test_an_index_in_a_variable_loses_only_its_login(run, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:made-up@pip.example/simple")
    outcome = run("echo $PIP_INDEX_URL")
    assert outcome.stdout == "https://pip.example/simple\n"
    assert "the login in PIP_INDEX_URL" in outcome.notes[0]


@on("overlay", "old-bubblewrap")
def test_caches_last_whether_or_not_the_user_has_them(run, root, put, home):
    put(".nuget/packages/old", "old\n")
    put(root / "get.sh", "mkdir -p ~/.hex/packages; echo new | tee ~/.{hex,nuget}/packages/new")
    assert run("bash get.sh").notes == ()
    assert run("cat ~/.nuget/packages/* ~/.hex/packages/*").stdout == "new\nold\nnew\n"
    assert not (home / ".hex").exists() and not (home / ".nuget/packages/new").exists()


@BOTH
@pytest.mark.parametrize("path", [".bashrc", ".config/app/state.json", ".cargo/bin/tool"])
def test_a_write_that_is_not_applied_is_named_once(run, root, home, path):
    (root / "job.sh").write_text(f"cd; mkdir -p $(dirname {path}); echo x >> {path}")
    assert f"~/{path} was changed in the sandbox only" in run("sh job.sh &> /dev/null").notes[0]
    assert not (home / path).exists()
    assert run("touch b.txt").notes == ()


@on("overlay")
def test_history_and_telemetry_are_not_worth_a_note(run, root):
    (root / "job.sh").write_text(
        "cd; mkdir -p .config/go/telemetry; touch .python_history .config/go/telemetry/count"
    )
    assert run("sh job.sh").notes == ()


@on("overlay")
def test_writable_paths_need_not_exist_and_may_be_replaced(run, root, home, tmp_path):
    (root / "job.sh").write_text(
        f"mkdir ~/out; echo 1 | tee ~/out/a ~/.app.log {tmp_path}/far/a\n"
        "git config --global user.name New"
    )
    paths = ["~/out", "~/.app.log", f"{tmp_path}/far", "~/.gitconfig"]
    assert run("sh job.sh", f"writable = {json.dumps(paths)}").notes == ()
    assert sh(home, "cat out/a .app.log ../far/a; git config user.name") == "1\n1\n1\nNew\n"


@on("overlay")
def test_a_writable_file_that_cannot_be_made_is_named(run, root, put):
    put("papers/old", "")
    (root / "job.sh").write_text("echo 1 > ~/papers/sums.csv")
    assert "does not exist" in run("sh job.sh", 'writable = ["~/papers/sums.csv"]').notes[0]


@on("overlay", "worktree", "docker", "host")
def test_a_workspace_keeps_the_path_by_which_it_was_reached(run, root, home, monkeypatch):
    (home / "code").symlink_to(root.parent)
    monkeypatch.setenv("PWD", usual := f"{home}/code/app")
    assert run(f"pwd; cd {usual} && touch new").stdout == f"{usual}\n"
    assert (root / "new").exists()


@BOTH
def test_an_agents_files_are_shown_and_its_hosts_credentials_are_not(run, put, home, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(home / "codex"))
    shown = [".claude/plans/a.md", ".claude/projects/p/s/tool-results/a", "codex/skills/a/SKILL.md"]
    hidden = [".claude/.credentials.json", ".claude/projects/p/s.jsonl", "codex/auth.json"]
    paths = [put(name, "shown\n") for name in shown] + [put(name, "made-up") for name in hidden]
    put(".store/tidy/SKILL.md", "shown\n")
    sh(home, "mkdir .claude/skills; ln -s ~/.store/tidy .claude/skills")
    paths.append(home / ".claude/skills/tidy/SKILL.md")
    assert run(f"cat {' '.join(map(str, paths))}").stdout == "shown\n" * 4


@on("overlay", "worktree")
def test_an_environment_gets_a_copy_of_a_python_that_only_the_sandbox_has(run, root, home):
    (root / "sync.sh").write_text(
        """store=~/.local/share/uv/python; mkdir -p $store/3.99.1/bin api/.venv/bin
        ln -s $store/3.99.1 $store/3.99
        printf '#!/bin/sh\\necho ran' > $store/3.99/bin/python3; chmod +x $store/3.99/bin/python3
        echo "home = $store/3.99/bin" > api/.venv/pyvenv.cfg
        ln -s $store/3.99/bin/python3 api/.venv/bin/python"""
    )
    assert "api/.venv" in run("sh sync.sh").notes[0]
    assert sh(root, "api/.venv/bin/python") == "ran\n"
    assert (root / "api/.venv/pyvenv.cfg").read_text() == f"home = {root}/api/.venv/.python/bin\n"
    assert not (home / ".local").exists()
