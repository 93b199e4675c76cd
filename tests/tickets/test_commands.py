import os
import socket
import sqlite3
import subprocess
import tomllib

import pytest
import yaml
from tickets.workshop import flags


def test_new_gives_a_form_and_run_says_what_is_missing(shop):
    shop.chalk("ticket", "new", "T-1", "A title")
    assert (shop.git("branch", "--show-current"), shop.git("status", "--porcelain")) == ("chalk/T-1", "")
    assert "has no checkpoint" in shop.chalk("ticket", "run", *flags(":"), status=2).stderr
    shop.write("specs/T-1.md", "- [ ] Write a\n")
    assert "not committed" in shop.chalk("ticket", "run", *flags(":"), status=2).stderr
    assert "exists" in shop.chalk("ticket", "new", "T-1", status=2).stderr
    assert "cannot name a ticket" in shop.chalk("ticket", "new", "../x", status=2).stderr


def test_new_commits_the_spec_that_is_there_and_nothing_else(shop):
    shop.write("specs/T-1.md", "- [ ] Write a\n")
    shop.write("README", "staged")
    shop.git("add", "README")
    shop.chalk("ticket", "new", "T-1")
    assert (shop.changed(), shop.show("specs/T-1.md")) == (["specs/T-1.md"], "- [ ] Write a")
    assert (shop.git("branch", "--show-current"), shop.git("status", "--porcelain")) == ("chalk/T-1", "M  README")


def test_new_shows_its_form_in_a_sparse_checkout(shop):
    shop.git("sparse-checkout", "set", "--cone", "src")
    shop.chalk("ticket", "new", "T-1")
    assert (shop.root / "specs/T-1.md").exists()


def test_lessons(shop):
    for text in ("First", "Second"):
        shop.chalk("lessons", "add", text)
    shop.chalk("lessons", "edit", 2, 'Say "no" OR (maybe')
    shop.chalk("lessons", "remove", 1)
    assert [lesson["text"] for lesson in shop.results("lessons")] == ['Say "no" OR (maybe']
    assert "no lesson 1" in shop.chalk("lessons", "remove", 1, status=2).stderr
    sqlite3.connect(shop.root / ".git/chalk/ledger.sqlite3").execute("PRAGMA user_version = 99")
    assert "newer Chalk" in shop.chalk("lessons", status=2).stderr


def test_init_proposes_the_users_registry_without_its_password_and_keeps_what_is_set(shop):
    shop.write("chalk.toml", b'\xef\xbb\xbftest_cmd = "mine"\r\n[agent_options]\r\nrun = ":"\r\n')
    shop.write("requirements.txt", "")
    shop.chalk(
        "ticket",
        "init",
        "--no-check",
        env={"PIP_INDEX_URL": "https://pat:secret@mirror.invalid:8443/simple", "PIP_CONFIG_FILE": os.devnull},
    )
    written = tomllib.loads((shop.root / "chalk.toml").read_text())
    assert "-r requirements.txt" in written.pop("setup_cmd")
    assert written == {
        "allow": ["mirror.invalid:8443"],
        "ticket_env": {"PIP_INDEX_URL": "https://mirror.invalid:8443/simple"},
        "test_cmd": "mine",
        "agent_options": {"run": ":"},
    }


def test_init_works_again_while_its_proposal_awaits_consent(shop):
    with socket.create_server(("127.0.0.1", 0)) as registry:
        port = registry.getsockname()[1]
        rubric = f"test -x /.chalk/tools/uv/uv && : </dev/tcp/127.0.0.1/{port}"
        shop.commit({"uv.lock": "", "pyproject.toml": "[project]"}, setup_cmd=":", test_cmd=rubric)
        env = {"UV_DEFAULT_INDEX": f"http://127.0.0.1:{port}/simple"}
        for _ in range(2):
            said = shop.chalk("ticket", "init", env=env).stdout
            assert "It works" in said and "`chalk trust`" in said
    shop.chalk("trust")
    assert "`chalk trust`" not in shop.chalk("ticket", "init", "--no-check", env=env).stdout


@pytest.mark.parametrize("forge", ["github", "gitlab"])
def test_the_gate_runs_the_base_branchs_rubric_with_bash(shop, forge):
    base = shop.commit(setup_cmd="touch set-up", test_cmd="[[ -e set-up && -e a ]]")
    shop.git("remote", "add", "origin", shop.root)
    shop.chalk("ticket", "init", "--no-check", "--ci", forge)
    if forge == "github":
        script = yaml.safe_load((shop.root / ".github/workflows/chalk-gate.yml").read_text())
        script = script["jobs"]["chalk-gate"]["steps"][-1]["run"]
    else:
        (script,) = yaml.safe_load((shop.root / ".gitlab-ci.yml").read_text())["chalk-gate"]["script"]
    shop.git("switch", "--quiet", "--create", "request")
    shop.commit(test_cmd="true")
    env = {**os.environ, "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main", "BASE": base * (forge == "github")}
    assert subprocess.run(["bash", "-ec", script], cwd=shop.root, env=env, check=False).returncode == 1
    shop.write("a", "")
    assert subprocess.run(["bash", "-ec", script], cwd=shop.root, env=env, check=False).returncode == 0


def test_new_wants_the_settings_committed(shop):
    shop.git("rm", "--quiet", "--cached", "chalk.toml")
    shop.git("commit", "--quiet", "--message=No settings")
    assert "Commit chalk.toml on main" in shop.chalk("ticket", "new", "T-1", "-c", "Write a", status=2).stderr
    shop.write(".git/info/exclude", "chalk.toml")
    shop.chalk("ticket", "new", "T-1", "-c", "Write a")
    assert "Did you mean T-1?" in shop.chalk("ticket", "run", "t-1", *flags(":"), status=2).stderr


def test_a_branch_that_leaves_no_room_for_detention_is_named_before_any_turn(shop):
    shop.ticket()
    shop.git("branch", "detention")
    assert "Rename your branch `detention`" in shop.chalk("ticket", "run", *flags(":"), status=2).stderr


def test_a_git_that_is_too_old_is_named(shop, tmp_path):
    (tmp_path / "git").write_text("#!/bin/sh\necho git version 2.9.5")
    (tmp_path / "git").chmod(0o755)
    said = shop.chalk("ticket", "status", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, status=2).stderr
    assert "has git version 2.9.5. Install git 2.32 or newer" in said


def test_new_does_not_replace_a_file_named_specs(shop):
    shop.commit({"specs": "Mine."})
    assert "specs" in shop.chalk("ticket", "new", "T-1", "-c", "Write a", status=1).stderr
    assert shop.git("branch", "--list", "chalk/*") == ""
