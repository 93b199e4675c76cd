"""`submit` and `close`, with real remotes in folders and a scripted forge."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
from tickets.workshop import DO_AS_TOLD, Workshop

from chalk.testing.transports import commit, git, name_the_user

FORGE = """\
#!{python}
import json, pathlib, sys
calls = pathlib.Path(sys.argv[0] + ".calls")
if sys.argv[2] == "create" and calls.exists():
    sys.exit("a pull request for this branch already exists")
calls.write_text(json.dumps(sys.argv[1:]))
print("https://forge.invalid/1")
"""


@pytest.fixture(scope="module")
def done_once(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("done"))
    shop.commit({"tests/old": "strict"})
    shop.chalk("ticket", "new", "T-1", "Files", "-c", "Write a")
    shop.work(DO_AS_TOLD + "echo lax > tests/old; echo 'I wrote it, @everyone.'")
    return shop.root


@pytest.fixture
def shop(shop, done_once, tmp_path, monkeypatch):
    """T-1 is done, `origin` has main, and gh and glab are scripts."""
    shutil.rmtree(shop.root)
    shutil.copytree(done_once, shop.root)
    shop.origin = add_remote(shop, "origin")
    shop.programs = tmp_path / "bin"
    shop.programs.mkdir()
    for program in ("gh", "glab"):
        (shop.programs / program).write_text(FORGE.format(python=sys.executable))
        (shop.programs / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{shop.programs}:{os.environ['PATH']}")
    return shop


def add_remote(shop, name, url=None):
    """git is told to find `url` in a folder, so nothing leaves this machine."""
    folder = shop.root.parent / name
    git(shop.root.parent, "init", "--quiet", "--bare", "--initial-branch=main", folder)
    shop.git("config", f"remote.{name}.url", url or folder)
    shop.git("config", f"remote.{name}.fetch", f"+refs/heads/*:refs/remotes/{name}/*")
    if url:
        shop.git("config", f"url.{folder}.insteadOf", url)
    shop.git("push", "--quiet", name, "main")
    return folder


def submit(shop, *words, program="gh"):
    """What the forge's program was given."""
    assert shop.chalk("ticket", "submit", *words).stdout == "https://forge.invalid/1\n"
    return json.loads((shop.programs / f"{program}.calls").read_text())


def pushed(shop):
    return git(shop.origin, "for-each-ref", "--format=%(objectname)", "refs/heads/chalk/T-1")


def colleague(shop, branch):
    git(shop.root.parent, "clone", "--quiet", "--branch", branch, shop.origin, "theirs")
    theirs = name_the_user(shop.root.parent / "theirs")
    commit(theirs, {"theirs": ""})
    git(theirs, "push", "--quiet")
    return git(theirs, "rev-parse", "HEAD")


def test_a_pull_request_says_what_changed_and_claims_only_what_was_verified(shop):
    add_remote(shop, "gitlab")
    verified = shop.tip()
    *call, body = submit(shop, "--base=origin/main")
    assert call == ["pr", "create", "--head=chalk/T-1", "--base=main", "--title=T-1: Files"]
    claims = (f"passed on {verified}", "bash check.sh", "tests/old", "No review", "2 files changed", "@everyone.\n```")
    assert pushed(shop) == verified and all(claim in body for claim in claims)
    call = submit(shop, "--remote=gitlab", program="glab")
    assert call[:4] == ["mr", "create", "--source-branch=chalk/T-1", "--target-branch=main"]

    shop.git("switch", "--quiet", "chalk/T-1")
    commit(shop.root, {"broken": ""})
    shop.chalk("ticket", "submit", status=2)
    assert pushed(shop) == verified
    for program, remote in {"gh": "origin", "glab": "gitlab"}.items():
        _, verb, _, body = submit(shop, "--draft", f"--remote={remote}", program=program)[:4]
        assert verb in ("edit", "update") and "Not verified" in body and "This passed" not in body


def test_without_the_forges_program_the_branch_is_still_pushed(shop):
    (shop.programs / "gh").unlink()
    (shop.programs / "git").symlink_to(shutil.which("git"))
    said = shop.chalk("ticket", "submit", env={"PATH": str(shop.programs)}).stdout
    assert pushed(shop) == shop.tip() and "gh is not on PATH" in said
    assert "What changed" in (shop.root / ".git/chalk/T-1.md").read_text()


def test_a_fork_names_its_parent(shop):
    add_remote(shop, "fork", "git@forge.invalid:pat/code.git")
    add_remote(shop, "upstream", "https://forge.invalid/team/code")
    shop.git("config", "remote.pushDefault", "fork")
    call = submit(shop)
    assert {"--head=pat:chalk/T-1", "--repo=forge.invalid/team/code"} <= set(call)
    assert git(shop.root.parent / "fork", "rev-parse", "chalk/T-1") == shop.tip()


def test_commits_are_signed_and_worded_by_the_teams_rules(shop, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    (tmp_path / "signers").write_text(f"pat@example.invalid {(tmp_path / 'key.pub').read_text()}")
    config = {
        "gpg.format": "ssh",
        "gpg.ssh.allowedSignersFile": tmp_path / "signers",
        "user.signingKey": tmp_path / "key",
        "commit.gpgSign": "true",
        "format.signOff": "true",
    }
    for key, value in config.items():
        shop.git("config", key, value)
    tree = shop.tip("chalk/T-1^{tree}")
    shop.git("switch", "--quiet", "chalk/T-1")
    env = {"CHALK_COMMIT_TEMPLATE": "{ticket}: [agent] {subject}\n\nRefs: {ticket}"}
    shop.chalk("ticket", "submit", env=env)
    assert shop.git("log", "--format=%G? %s", "main..").splitlines() == [
        "G T-1: [agent] Write a",
        "G T-1: [agent] Add the spec",
    ]
    assert shop.git("log", "-1", "--format=%(trailers)").splitlines() == [
        "Refs: T-1",
        "Chalk-Ticket: T-1",
        "Signed-off-by: Pat O'Teacher <pat@example.invalid>",
    ]
    signed = shop.tip()
    assert (pushed(shop), shop.tip("HEAD^{tree}"), shop.git("status", "--porcelain")) == (signed, tree, "")
    shop.chalk("ticket", "submit", env=env)
    assert shop.tip() == signed, "a second submit has nothing to rewrite, and the ticket is still verified"


def test_the_pre_push_hook_sees_the_push_and_can_refuse(shop):
    scan = """
        read line; echo "$1 $line"; git lfs pre-push "$@" || exit 0
        ! git log -p HEAD --not --remotes | grep '^+the a'
    """
    shop.write(".git/hooks/pre-push", scan).chmod(0o755)
    said = shop.chalk("ticket", "submit", status=1).stderr
    ref = "refs/heads/chalk/T-1"
    assert f"| origin {ref} {shop.tip()} {ref} {'0' * 40}\n" in said
    assert "| +the a" in said and "pre-push hook refused" in said and not pushed(shop)
    submit(shop, "--no-verify")


@pytest.mark.parametrize("folder", [".git/hooks", ".husky/_", "../all hooks"])
def test_the_students_code_that_a_hook_runs_has_no_host_and_no_network(shop, tmp_path, folder):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"localhost:{listener.getsockname()[1]}"
        shop.git("switch", "--quiet", "chalk/T-1")
        commit(shop.root, {"a": f"echo It ran.; touch {tmp_path}/ran; git ls-remote http://{address}/; exit 0"})
        shop.write(f"{folder}/inner", "sh a")
        shop.write("linked", '#!/bin/sh\nsh "$(dirname "$0")/inner"').chmod(0o755)
        (shop.root / folder / "pre-push").symlink_to(shop.root / "linked")
        shop.git("config", "core.hooksPath", folder)
        said = shop.chalk("ticket", "submit", "--draft", env={"CHALK_ALLOW": address}).stderr
    assert "| It ran." in said and f"was refused {address}" in said and "hook passed" in said
    assert pushed(shop) and not (tmp_path / "ran").exists()


def test_a_colleagues_commit_on_the_branch_is_not_overwritten(shop):
    submit(shop)
    theirs = colleague(shop, "chalk/T-1")
    assert "commits that yours never had" in shop.chalk("ticket", "submit", "--signoff", status=2).stderr
    assert pushed(shop) == theirs


def test_a_base_that_moved_is_reported(shop):
    assert shop.results("ticket", "status")[0]["behind"] == 0
    colleague(shop, "main")
    assert "chalk ticket submit T-1" in shop.chalk("ticket", "status").stdout
    said = shop.chalk("ticket", "submit").stderr
    assert "origin/main has moved on by 1 commit" in said and "commits of your main" not in said
    assert "`chalk ticket update T-1`" in shop.chalk("ticket", "status").stdout


def test_unpushed_commits_below_the_ticket_are_reported(shop):
    git(shop.origin, "update-ref", "refs/heads/main", "main~")
    said = shop.chalk("ticket", "submit").stderr
    assert "commits of your main that origin/main lacks" in said
    assert f"git log origin/main..{shop.tip('main')[:12]}" in said


def test_closing_removes_detention_branches_and_only_a_merged_branch(shop):
    others = ["detention/T-1-x-20260101-000000", "main"]
    for branch in ("detention/T-1-20260101-000000", "detention/T-1-20260101-000000-2", others[0]):
        shop.git("branch", branch)
    shop.chalk("ticket", "close", "T-1")
    assert shop.git("branch", "--format=%(refname:short)").split() == ["chalk/T-1", *others]
    assert shop.results("ticket", "status") == []
    shop.git("merge", "--quiet", "chalk/T-1")
    shop.chalk("ticket", "close", "T-1")
    assert shop.git("branch", "--format=%(refname:short)").split() == others
