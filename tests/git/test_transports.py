import pytest
from support import backends

from chalk.sdk import UsageError
from chalk.testing import Classroom
from chalk.testing.transports import TransportContract, commit, git, new_repository
from chalk_git.git import Git
from chalk_git.stores import files_of

# The rest of the contract is decided on the host, so an engine would only repeat it.
ABOUT_THE_SANDBOX = (
    "test_modes_links_names_and_bytes_are_kept",
    "test_the_student_can_commit_and_the_host_is_untouched",
    "test_the_users_config_hooks_and_other_refs_stay_out",
    "test_objects_that_only_the_user_may_read",
)


class OnEachBackend(TransportContract):
    def pytest_generate_tests(self, metafunc):
        names = backends.NAMES if metafunc.function.__name__ in ABOUT_THE_SANDBOX else ["local"]
        metafunc.parametrize("where", names, scope="class")

    @pytest.fixture(scope="class")
    @classmethod
    def room(cls, tmp_path_factory, where):
        room = Classroom(tmp_path_factory.mktemp("room"), **backends.settings_for(where))
        yield room
        room.close()


class TestIsolated(OnEachBackend):
    transport = "isolated"

    @pytest.mark.parametrize("kind", ["url", "bundle"])
    def test_a_source_that_is_no_folder_gives_only_ancestors(self, room, source, kind, monkeypatch):
        (config := source.parent / "gitconfig").write_text("[safe]\nbareRepository = explicit\n")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
        later = git(source, "rev-parse", "HEAD:note")
        git(source, "bundle", "create", "--quiet", bundle := source.parent / "all.bundle", "--all")
        command = f"cat note; git cat-file -e {later} || echo absent"
        assert self.shell(room, source.as_uri() if kind == "url" else bundle, command, "main~") == "first\nabsent\n"


class TestShared(OnEachBackend):
    transport = "shared"
    for_tickets = True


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


def test_hooks_that_the_config_defines_are_switched_off(tmp_path):
    git(new_repository(tmp_path), "config", "hook.My lint.event", "post-merge")
    assert Git(tmp_path)("config", "hook.My lint.enabled") == "false"


def test_a_setting_chooses_a_tasks_transport(local, project):
    commit(new_repository(project.root / "code"))
    assert (
        "Unknown git transport 'pigeon'" in local.run(project.task("repo = Repo('code')"), git_transport="pigeon").error
    )
