import pytest
from support import backends

from chalk.sdk import UsageError
from chalk.testing import Classroom
from chalk.testing.transports import TransportContract, commit, git, new_repository
from chalk_git.git import Git
from chalk_git.stores import files_of


class OnEachBackend(TransportContract):
    @pytest.fixture(scope="class")
    @classmethod
    def room(cls, tmp_path_factory, backend):
        room = Classroom(tmp_path_factory.mktemp("room"), **backends.settings_for(backend))
        yield room
        room.close()


class TestIsolated(OnEachBackend):
    transport = "isolated"

    @pytest.mark.parametrize("kind", ["url", "bundle"])
    def test_a_source_that_is_no_folder_gives_only_ancestors(self, room, source, kind):
        later = git(source, "rev-parse", "HEAD:note")
        git(source, "bundle", "create", "--quiet", bundle := source.parent / "all.bundle", "--all")
        command = f"cat note; git cat-file -e {later} || echo absent"
        assert self.shell(room, source.as_uri() if kind == "url" else bundle, command, "main~") == "first\nabsent\n"


class TestShared(OnEachBackend):
    transport = "shared"
    for_tickets = True

    def test_the_layout(self, room, source):
        probe = """
            pwd; echo ~; stat -f -c %T /work ~ /chalk
            cat .git/objects/info/alternates; find .git/objects -type f ! -name alternates
            touch /src.git/x /src.git/objects/x 2>&1 | grep -c Read-only; git log --format=tformat:x
        """
        expected = ["/work/repo", "/home/chalk", *["tmpfs"] * 3, "/src.git/objects", "2", "x", "x"]
        assert self.shell(room, source, probe).split() == expected


def test_a_task_starts_from_its_repo(classroom, project):
    base = commit(code := new_repository(project.root / "code"), {"answer.txt": "41\n"})
    commit(code, {"answer.txt": "42\n"})
    student = classroom.seat(project.task(f"repo = Repo('code', '{base}')"))
    assert student.bash("git status --porcelain; git log --all --format=%H; cat answer.txt") == f"{base}\n41\n"
    student.bash("echo 42 > answer.txt")
    assert student.score() == 1


def test_a_plain_folder_does_not_mean_the_repository_around_it(local, project):
    commit(new_repository(project.root), {"code/file": "", "root_data/key": "42"})
    assert "top folder of a git repository" in local.run(project.task("repo = Repo('code')")).error


def test_lfs_is_found_whatever_the_users_grep_settings(tmp_path):
    files = {"big.bin": "version https://git-lfs.github.com/spec/v1\n", ".gitattributes": "*.bin filter=lfs\n"}
    head = commit(new_repository(tmp_path), files)
    git(tmp_path, "config", "grep.patternType", "fixed")
    git(tmp_path, "config", "color.ui", "always")
    with pytest.raises(UsageError, match=r"keeps big\.bin in Git LFS"):
        files_of(Git(tmp_path), head)


def test_a_setting_chooses_a_tasks_transport(project):
    commit(new_repository(project.root / "code"))
    env = {"CHALK_GIT_TRANSPORT": "pigeon", "CHALK_BACKEND": "local"}
    (result,) = project.task("repo = Repo('code')").run("--agent", "none", env=env, status=1)
    assert "pigeon" in result["error"]
