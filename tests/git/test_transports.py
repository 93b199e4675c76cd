import pytest
from support import backends
from support.repositories import add_submodule, add_to_lfs, pointer_to

from chalk.sdk import UsageError
from chalk.testing import Classroom
from chalk.testing.transports import TransportContract, commit, git, name_the_user, new_repository
from chalk_git.contents import find_contents, read_tree
from chalk_git.git import Git
from chalk_git.repository import Repository

# The rest of the contract is decided on the host, so an engine would only repeat it.
ABOUT_THE_SANDBOX = (
    "test_modes_links_names_and_bytes_are_kept",
    "test_the_student_can_commit_and_the_host_is_untouched",
    "test_the_users_config_hooks_and_other_refs_stay_out",
    "test_objects_that_only_the_user_may_read",
    "test_nested_submodules_and_lfs_come_from_the_hosts_copies",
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

    def test_nested_submodules_and_lfs_come_from_the_hosts_copies(self, room, source):
        inner = new_repository(source.parent / "inner")
        commit(inner, {"file": "innermost\n"})
        outer = new_repository(source.parent / "outer")
        add_submodule(outer, inner, "in ner")
        add_submodule(source, outer, "vendor/outer")
        add_to_lfs(source, "picture.bin", b"pixels\n")
        look = """
            cat vendor/outer/in*/file picture.bin; git submodule --quiet update --init --recursive
            git status --porcelain; git submodule status --recursive | grep -c '^ '
            grep -rls made-up-token /src.git . --exclude=.gitmodules
        """
        assert self.shell(room, source, look) == "innermost\npixels\n2\n"


class TestIsolated(OnEachBackend):
    transport = "isolated"

    def test_a_submodule_has_no_later_commit_and_one_with_no_copy_is_refused(self, room, source):
        commit(library := new_repository(source.parent / "library"), {"code": "broken\n"})
        base = add_submodule(source, library, "lib")
        fix = commit(name_the_user(source / "lib"), {"code": "fixed\n"})
        commit(source)
        look = f'cat lib/code; git -C lib cat-file -e {fix} || echo absent; find . ! -user "$(id -u)"'
        assert self.shell(room, source, look, base) == "broken\nabsent\n"
        with pytest.raises(UsageError, match="no copy of its submodule lib"):
            self.shell(room, source.as_uri(), "true")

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

    def test_an_lfs_pointer_does_not_pass_for_its_file(self, room, source):
        """A ticket goes on without content that the host lacks, as the user's own checkout does, and says so."""
        head = commit(source, {"big.bin": pointer_to(b"big"), ".gitattributes": "*.bin filter=lfs -text\n"})
        assert self.shell(room, source, "cat big.bin; git status --porcelain") == pointer_to(b"big")
        assert "has not fetched big.bin" in find_contents(Repository(source), head).warnings()[0]

    def test_a_large_clone_is_older_than_its_index_and_still_shows_an_edit(self, room, source, monkeypatch):
        monkeypatch.setattr("chalk_git.shared._MAX_BACKDATED", 0)
        commit(source, {"note": "third\n"})
        look = "(($(stat -c %Y note) < $(stat -c %Y .git/index))) && echo THIRD > note; git status --porcelain"
        assert self.shell(room, source, look) == " M note\n"

    @pytest.mark.parametrize("how", ["--no-local", "--shared", "--depth=3"])
    def test_tags_and_the_base_branch(self, room, source, how):
        git(source, "tag", "--annotate", "--message=One", "v1.0")
        commit(source, {"note": "third\n"})
        git(source, "branch", "--move", "master")
        git(source.parent, "clone", "--quiet", how, source.as_uri() if "depth" in how else source, "clone")
        clone = name_the_user(source.parent / "clone")
        commit(clone, {"unpushed": ""})
        git(clone, "switch", "--quiet", "--create", "work")
        commit(clone, {"new": ""})
        look = """
            git fetch -q origin master; git describe | cut -c-6
            git diff --name-only master; git diff --name-only origin/master...HEAD | xargs
        """
        assert self.shell(room, clone, look) == "v1.0-3\nnew\nnew unpushed\n"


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
    files = {"big.bin": pointer_to(b"big"), ".gitattributes": "*.bin filter=lfs\n"}
    head = commit(new_repository(tmp_path), files)
    git(tmp_path, "config", "grep.patternType", "fixed")
    git(tmp_path, "config", "color.ui", "always")
    assert list(read_tree(Git(tmp_path), head).pointers) == ["big.bin"]


def test_hooks_that_the_config_defines_are_switched_off(tmp_path):
    git(new_repository(tmp_path), "config", "hook.My lint.event", "post-merge")
    assert Git(tmp_path)("config", "hook.My lint.enabled") == "false"


def test_a_setting_chooses_a_tasks_transport(local, project):
    commit(new_repository(project.root / "code"))
    assert (
        "Unknown git transport 'pigeon'" in local.run(project.task("repo = Repo('code')"), git_transport="pigeon").error
    )
