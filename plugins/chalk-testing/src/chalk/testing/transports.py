"""What every git transport must do. Subclass `TransportContract` in a test file, and set `transport`."""

import dataclasses
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

import pytest

from chalk import Repo
from chalk.sdk import ChalkError, GitTransport, Sandbox, TaskSpec, registry, task_spec, ticket_spec
from chalk.testing.classroom import Classroom
from chalk.testing.contract import Contract

_TOKEN = "a-made-up-forge-token"
_LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n"


def git(folder: Path, *words: object) -> str:
    """Real git, with none of this machine's config."""
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    ran = subprocess.run(["git", *map(str, words)], cwd=folder, env=env, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout.strip()


def name_the_user(folder: Path) -> Path:
    git(folder, "config", "user.name", "Pat O'Teacher")
    git(folder, "config", "user.email", "pat@example.invalid")
    return folder


def new_repository(folder: Path, *options: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--initial-branch=main", *options)
    return name_the_user(folder)


def commit(folder: Path, files: Mapping[str, str | bytes] = {}, message: str = "Change files") -> str:
    """Write `files`, commit everything, and return the commit's id."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", message)
    return git(folder, "rev-parse", "HEAD")


class TransportContract(Contract):
    transport: str
    """The name of its `Entry`."""
    for_tickets: bool = False
    """Whether it serves a ticket's sandbox. One for tasks must also keep out all but the commit's ancestors."""

    @pytest.fixture
    def source(self, tmp_path: Path) -> Path:
        """A repository of two commits, at a path with spaces."""
        folder = new_repository(tmp_path / "the user's code")
        commit(folder, {"note": "first\n"})
        commit(folder, {"note": "second\n"})
        return folder

    def shell(self, room: Classroom, source: Path, command: str, at: str = "HEAD") -> str:
        """What `command` prints, as the student, in a sandbox that the commit `at` was carried into."""

        async def visit() -> str:
            transport: GitTransport = registry().load("git_transports", self.transport, "transport")(repo)
            mounted = dataclasses.replace(spec, mounts=(*spec.mounts, *await transport.prepare()), root_venv=False)
            backend = room.runner.backend(await room.runner.choose_backend(mounted))
            async with Sandbox.start(backend, mounted) as sandbox:
                await transport.deliver(sandbox)
                return (await sandbox.run(command, merge=True, timeout_s=60)).stdout

        repo = Repo(str(source), at)
        if self.for_tickets:
            spec = ticket_spec("T-1", room.runner.settings)
        else:
            spec = task_spec(TaskSpec("t", "", repo=repo), room.runner.settings)
        return room.wait(visit())

    def right_or_refused(self, room: Classroom, source: Path, command: str, expected: str, reason: str) -> None:
        try:
            assert self.shell(room, source, command) == expected
        except ChalkError as error:
            assert reason in str(error)

    def test_the_commit_arrives_and_nothing_uncommitted_does(self, room: Classroom, source: Path) -> None:
        first = git(source, "rev-parse", "HEAD~")
        (source / "untracked").write_text("mine")
        seen = self.shell(room, source, "git rev-parse HEAD; git status --porcelain; ls; cat note", at="HEAD~")
        assert seen == f"{first}\nnote\nfirst\n"

    def test_modes_links_names_and_bytes_are_kept(self, room: Classroom, source: Path) -> None:
        (source / "run").write_text("#!/bin/sh\necho ran")
        (source / "run").chmod(0o755)
        (source / "link").symlink_to("/nowhere")
        commit(source, {"-a dir/é": b"\xff\r\n"})
        assert self.shell(room, source, "./run; readlink link; od -An -tx1 ./-a*/*") == "ran\n/nowhere\n ff 0d 0a\n"

    def test_the_student_can_commit_and_the_host_is_untouched(self, room: Classroom, source: Path) -> None:
        before = commit(source, {"deep/er/file": ""})
        work = 'find . ! -user "$(id -u)"; echo third > note; git commit -qam Third && git log --format=%s -1'
        assert self.shell(room, source, work) == "Third\n"
        assert (git(source, "rev-parse", "HEAD"), git(source, "status", "--porcelain")) == (before, "")

    def test_the_users_config_hooks_and_other_refs_stay_out(self, room: Classroom, source: Path) -> None:
        git(source, "remote", "add", "origin", f"https://pat:{_TOKEN}@forge.invalid/code")
        git(source, "branch", _TOKEN)
        (source / ".git/hooks/post-checkout").write_text(_TOKEN)
        assert self.shell(room, source, f"grep -rls {_TOKEN} . /src.git ~; git for-each-ref | grep {_TOKEN}") == ""

    def test_what_else_can_be_found(self, room: Classroom, source: Path) -> None:
        """In a task, no later commit's objects, be they on a branch, a tag, in a reflog or in a stash."""
        base = git(source, "rev-parse", "HEAD")
        ancestors = sorted(line.split()[0] for line in git(source, "rev-list", "--objects", base).splitlines())
        git(source, "tag", "--annotate", "--message=Fixed", "fixed", commit(source, {"note": "the fix\n"}))
        git(source, "gc", "--quiet")
        commit(source, {"note": "a loose fix\n"})
        (source / "note").write_text("a stashed fix\n")
        git(source, "stash")
        listing = "git cat-file --batch-all-objects --batch-check='%(objectname)'"
        found = self.shell(room, source, listing, at=base).split()
        if self.for_tickets:
            assert set(found) >= set(ancestors)
        else:
            assert found == ancestors

    @pytest.mark.parametrize("how", ["--shared", "--depth=1", "--filter=blob:none"])
    def test_a_clone_that_lacks_objects_of_its_own(self, room: Classroom, source: Path, how: str) -> None:
        git(source, "config", "uploadpack.allowFilter", "true")
        git(source.parent, "clone", "--quiet", how, source if how == "--shared" else source.as_uri(), "clone")
        clone = name_the_user(source.parent / "clone")
        self.right_or_refused(room, clone, "cat note; git log -p >/dev/null", "second\n", str(clone))

    def test_a_linked_worktree(self, room: Classroom, source: Path) -> None:
        linked = source.parent / "linked"
        git(source, "worktree", "add", "--quiet", "-b", "side", linked)
        commit(linked, {"note": "on the side\n"})
        assert self.shell(room, linked, "cat note") == "on the side\n"

    def test_objects_that_only_the_user_may_read(self, room: Classroom, source: Path) -> None:
        before = os.umask(0o077)
        try:
            commit(source, {"note": "private\n"})
            assert self.shell(room, source, "cat note; git log -p >/dev/null") == "private\n"
        finally:
            os.umask(before)

    def test_sha256(self, room: Classroom, tmp_path: Path) -> None:
        folder = new_repository(tmp_path / "new", "--object-format=sha256")
        head = commit(folder, {"note": ""})
        self.right_or_refused(room, folder, "git rev-parse HEAD", f"{head}\n", "256")

    def test_two_repositories_with_one_name(self, room: Classroom, tmp_path: Path) -> None:
        for owner in ("ann", "bob"):
            folder = new_repository(tmp_path / owner / "code")
            commit(folder, {"note": owner})
            assert self.shell(room, folder, "cat note") == owner

    def test_a_submodule(self, room: Classroom, source: Path) -> None:
        library = new_repository(source.parent / "library")
        commit(library, {"inner": "inside"})
        git(source, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", library, "vendor")
        commit(source)
        self.right_or_refused(room, source, "cat vendor/inner", "inside", "submodule")

    def test_an_lfs_pointer_does_not_pass_for_its_file(self, room: Classroom, source: Path) -> None:
        commit(source, {"big.bin": _LFS_POINTER, ".gitattributes": "*.bin filter=lfs -text\n"})
        with pytest.raises(ChalkError, match="LFS"):  # the content is nowhere
            self.shell(room, source, "true")

    def test_a_missing_commit_is_refused_by_name(self, room: Classroom, source: Path) -> None:
        with pytest.raises(ChalkError, match="--no-such-commit"):
            self.shell(room, source, "true", at="--no-such-commit")
