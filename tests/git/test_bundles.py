import os
import subprocess
import sys
from pathlib import Path

import pytest

from chalk.testing.transports import commit, git, name_the_user, new_repository
from chalk_git.bundles import Refused, receive
from chalk_git.repository import Repository


class Pair:
    """The user's repository, and a clone that stands for a sandbox's."""

    def __init__(self, folder):
        self.host, self.bundle = new_repository(folder / "host"), folder / "out.bundle"
        commit(self.host, {"a": "1"})
        self.base = commit(self.host, {"a": "2"})
        git(folder, "clone", "--quiet", "--shared", self.host, "clone")
        self.clone = name_the_user(folder / "clone")

    def export(self, what=None):
        git(self.clone, "bundle", "create", "--quiet", self.bundle, what or f"{self.base}..HEAD")
        return self.bundle.read_bytes()

    def commit_tree(self, entries):
        tree = subprocess.check_output(["git", "mktree"], cwd=self.clone, input=entries, text=True).strip()
        git(self.clone, "update-ref", "HEAD", git(self.clone, "commit-tree", tree, "-p", self.base, "-m", "Work"))
        return tree

    def receive(self):
        return receive(Repository(self.host), self.bundle, self.base, "Work")

    def refuses(self, reason):
        before = sorted(self.host.rglob("*"))
        with pytest.raises(Refused, match=reason):
            self.receive()
        assert sorted(self.host.rglob("*")) == before


@pytest.fixture
def pair(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    return Pair(tmp_path)


def test_a_good_bundle_is_taken_and_moves_no_branch(pair):
    tip = commit(pair.clone, {"a": "3", "new\nline": ""}, "Work")
    pair.export()
    (pair.host / pair.base).touch()  # a file with a commit's name
    work = pair.receive()
    assert (work.commit, [(each.path, bool(each.old)) for each in work.changes]) == (
        tip,
        [("a", True), ("new\nline", False)],
    )
    assert (git(pair.host, "show", f"{tip}:a"), git(pair.host, "rev-parse", "main")) == ("3", pair.base)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"no bundle\n\n" + data,
        lambda data: data[:-30],
        lambda data: data[:-40] + bytes([data[-40] ^ 1]) + data[-39:],
        lambda data: data.replace(b" HEAD\n", b" refs/heads/main\n"),
        lambda data: data[: data.index(b" HEAD\n") - 40] + b"1" * 40 + data[data.index(b" HEAD\n") :],
    ],
)
def test_a_malformed_bundle(pair, damage):
    commit(pair.clone, {"a": "3"}, "Work")
    pair.bundle.write_bytes(damage(pair.export()))
    pair.refuses("malformed")


def test_a_bundle_that_does_not_descend_from_the_base(pair):
    git(pair.clone, "reset", "--hard", older := git(pair.clone, "rev-parse", "HEAD~"))
    commit(pair.clone, {"a": "3"}, "Work")
    data = pair.export()
    pair.refuses("does not descend")
    pair.bundle.write_bytes(data.replace(older.encode(), pair.base.encode()))
    pair.refuses("not one commit on top")


def test_a_bundle_with_a_commit_hidden_below(pair):
    commit(pair.clone, {"secret": ""}, "Work")
    commit(pair.clone, {"a": "3"}, "Work")
    pair.export()
    pair.refuses("not one commit on top")


@pytest.mark.parametrize("options", [["--message=Other"], ["--message=Work", "--author=Eve <eve@example.invalid>"]])
def test_a_commit_under_other_words_or_names(pair, options):
    git(pair.clone, "commit", "--allow-empty", *options)
    pair.export()
    pair.refuses("commit")


def test_a_name_whose_last_dot_an_older_git_in_the_sandbox_dropped(pair):
    tip = commit(pair.clone, {"a": "3"}, "Work")
    pair.export()
    repository = Repository(pair.host)
    name, email = repository.author
    repository.author = f"{name}.", email
    assert receive(repository, pair.bundle, pair.base, "Work").commit == tip


@pytest.mark.parametrize("name", [".git", ".GIT", ".."])
def test_a_tree_that_would_write_outside_the_checkout(pair, name):
    pair.commit_tree(f"040000 tree {git(pair.clone, 'rev-parse', 'HEAD^{tree}')}\t{name}\n")
    pair.export()
    pair.refuses("malformed")


def test_a_few_trees_that_name_a_billion_files(pair):
    tree = git(pair.clone, "rev-parse", "HEAD^{tree}")
    for _ in range(3):
        tree = pair.commit_tree("".join(f"040000 tree {tree}\t{name}\n" for name in range(1000)))
    pair.export()
    pair.refuses("over 50000 files")


def test_the_lint_passes_the_scripts_and_fails_bad_ones(tmp_path):
    lint = [sys.executable, Path(__file__).with_name("lint_sandbox.py")]
    subprocess.run(lint, check=True)
    (tmp_path / "bad.sh").write_text("#!/bin/bash\nif then\n")
    said = subprocess.run([*lint, tmp_path], capture_output=True, text=True, check=False).stderr
    assert "must start with" in said and "bash -n rejects" in said and "shellcheck --shell=bash rejects" in said
