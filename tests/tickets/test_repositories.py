"""Tickets in repositories with submodules, Git LFS, tags and several projects."""

import tomllib

from support.repositories import add_submodule, add_to_lfs, lfs_object, pointer_to
from tickets.workshop import DO_AS_TOLD, flags, kept

from chalk.testing.transports import commit, git, new_repository


def with_library(shop):
    library = new_repository(shop.root.parent / "library")
    commit(library, {"code": "the library\n"})
    add_submodule(shop.root, library, "lib")


def test_a_submodule_with_what_setup_and_the_rubric_write_in_it(shop):
    with_library(shop)
    shop.commit(setup_cmd="cp lib/code lib/built", test_cmd="cat lib/built && touch lib/report")
    shop.ticket("Write a", "Write b")
    result = shop.work(DO_AS_TOLD + "touch lib/report; git init -q new; touch new/file")
    assert kept(result, "rubric.log", "verify") == ["the library\n"]
    assert shop.changed() == ["a", "b", "new/file", "specs/T-1.md"]


def test_an_edit_inside_a_submodule_is_never_ticked_or_lost(shop):
    with_library(shop)
    shop.ticket()
    result = shop.work("touch a; echo patched > lib/code", status=3)
    assert "lib (a submodule)" in result["reason"] and "+patched" in kept(result, "submodules.diff")[-1]
    assert shop.changed(result["branch"], "chalk/T-1") == ["a"]


def test_what_the_host_lacks_is_said_or_refused_at_new(shop):
    with_library(shop)
    shop.git("update-index", "--add", "--cacheinfo", f"160000,{shop.tip('main')},theme")
    shop.git("commit", "--quiet", "--message=A submodule that is not checked out")
    assert "theme is not checked out" in shop.chalk("ticket", "new", "T-1", "-c", "Write a").stderr
    shop.work()
    shop.git("update-index", "--cacheinfo", f"160000,{shop.tip('main')},lib")
    shop.git("commit", "--quiet", "--message=A commit that the checked out submodule lacks")
    assert "git submodule update" in shop.chalk("ticket", "new", "T-2", "-c", "Write a", status=2).stderr


def test_git_crypt_is_refused_at_init_and_at_new(shop):
    shop.commit({"key": b"\0GITCRYPT\0", ".gitattributes": "key filter=git-crypt"})
    for words in (["init"], ["new", "T-1"]):
        assert "keeps key in git-crypt" in shop.chalk("ticket", *words, status=2).stderr


def test_lfs_content_goes_in_and_comes_out(shop):
    shop.commit({"absent.bin": pointer_to(b"never fetched")}, test_cmd="cat old.bin new.bin 2>/dev/null; true")
    add_to_lfs(shop.root, "old.bin", b"old\n")
    shop.ticket()
    result = shop.work("echo new > new.bin")
    assert shop.changed() == ["new.bin", "specs/T-1.md"] and shop.show("new.bin") == pointer_to(b"new\n").strip()
    assert lfs_object(shop.root, b"new\n").read_bytes() == b"new\n"
    assert kept(result, "rubric.log", "verify") == ["old\nnew\n"]
    shop.wait_for("has not fetched absent.bin")


def test_a_rubric_may_use_tags_and_the_base_branch(shop):
    shop.git("switch", "--quiet", "--create", "develop")
    shop.commit(test_cmd="git describe --abbrev=0 && git diff --name-only origin/develop")
    shop.git("tag", "--annotate", "--message=One", "v1.2.0")
    shop.chalk("ticket", "new", "T-1", "-c", "Write a")
    assert kept(shop.work(), "rubric.log", "verify") == ["v1.2.0\na\nspecs/T-1.md\n"]


def test_a_folder_of_a_monorepo_has_its_own_settings(shop):
    top = shop.root
    files = {"app/package.json": "{}", "app/run.sh": "pwd", "app/AGENTS.md": "Rules of the app.", "app/src/x": ""}
    shop.commit(files | {"app/chalk.toml": 'test_cmd = "sh run.sh"\nallow = []\nsetup_cmd = "touch made"\n'})
    shop.root = top / "app/src"
    shop.chalk("ticket", "init", "--no-check")
    assert tomllib.loads((top / "app/chalk.toml").read_text())["ticket_tools"] == ["node"]
    git(top, "checkout", "--quiet", ".")
    for name in ("T-1", "T-2"):
        shop.chalk("ticket", "new", name, "-c", "Write a")
    shop.root = top
    agent = DO_AS_TOLD + "[[ $prompt != *T-2* ]] || echo true > app/run.sh"
    done, caught = shop.results("ticket", "run", "T-1", "T-2", "--backend=local", *flags(agent), status=3)
    assert kept(done, "rubric.log", "verify") == ["/work/repo/app\n"] and shop.changed() == ["a", "specs/T-1.md"]
    assert "Rules of the app." in kept(done, "prompt.md")[0]
    assert caught["reason"] == "The agent changed protected files: app/run.sh."
