import pytest
from support import backends
from support.users import ordinary
from tickets.workshop import DO_AS_TOLD, kept, stages


def test_three_checkpoints(anywhere):
    shop = anywhere
    shop.commit(review=True)
    shop.chalk("ticket", "new", "T-1", "Three files", "-c", "Write a", "-c", "Write b", "-c", "Write c")
    result = shop.work()
    assert (result["outcome"], result["branch"], result["loops"]) == ("done", "chalk/T-1", 3)
    assert result["commit"] == shop.tip()
    assert stages(result) == ["setup", "loop", "loop", "loop", "review", "verify"]
    log = shop.git("log", "-3", "--format=%an: %s", "chalk/T-1").splitlines()
    assert log == [f"Pat O'Teacher: T-1: Write {name}" for name in "cba"]
    assert [shop.show("specs/T-1.md", f"chalk/T-1~{back}").count("[x]") for back in range(4)] == [3, 2, 1, 0]
    assert shop.changed() == ["a", "b", "c", "specs/T-1.md"]
    assert (shop.git("branch", "--show-current"), shop.git("status", "--porcelain")) == ("main", "")
    shop.git("fsck", "--strict")
    assert shop.work()["loops"] == 0


# The tests' Podman service is root's alone.
@pytest.mark.parametrize("backend", [name for name in backends.NAMES if name != "podman"])
def test_as_an_ordinary_user_in_a_linked_worktree(anywhere, backend):
    anywhere.ticket()
    anywhere.git("worktree", "add", "--quiet", linked := anywhere.root.parent / "linked", "chalk/T-1")
    anywhere.root = linked
    ordinary(anywhere).work(DO_AS_TOLD + "id -u > uid")
    assert (linked / "uid").read_text() == f"{(linked / 'uid').stat().st_uid}\n" != "0\n"
    assert anywhere.git("status", "--porcelain") == ""


@pytest.mark.parametrize("engine", backends.ENGINES[:1])
def test_a_backend_with_no_host_mounts(shop, engine):
    shop.commit(backend=engine, host_mounts=False, setup_cmd="echo installed > ignored", test_cmd="cat ignored")
    shop.ticket("Write a", "Write b")
    assert shop.work()["outcome"] == "done"


def test_a_retry_gets_the_failure_the_notes_and_the_rules(shop):
    shop.commit({"AGENTS.md": "Indent with tabs."})
    shop.ticket()
    result = shop.work("if [[ -e broken ]]; then mv broken a; else touch broken; echo tried it >/chalk/notes.md; fi")
    first, second = kept(result, "prompt.md")
    assert "Indent with tabs." in first and "tried it" not in first
    assert "`bash check.sh` ended with status 1.\nbroken" in second and "tried it" in second
    assert shop.changed() == ["a", "specs/T-1.md"]


def test_boxes_and_commits_are_chalks(shop):
    base = shop.ticket(spec=b"\xef\xbb\xbf* [ ] Write a\r\n* [X] Done before\r\n* [ ] Write b\r\n")
    meddle = "sed -i 's/\\[ \\]/[x]/; s/\\[X\\]/[ ]/' specs/*; git add -A; git commit -qm Mine; git switch -qc mine$$"
    assert shop.work(DO_AS_TOLD + meddle)["loops"] == 2
    assert shop.git("log", "--format=%s", f"{base}..chalk/T-1").splitlines() == ["T-1: Write b", "T-1: Write a"]
    shop.git("switch", "--quiet", "--detach", "chalk/T-1~")
    assert (
        shop.root / "specs/T-1.md"
    ).read_bytes() == b"\xef\xbb\xbf* [x] Write a\r\n* [X] Done before\r\n* [ ] Write b\r\n"


def test_files_are_kept_whatever_the_student_does_with_git(shop):
    # A shallow clone lends no objects, so the sandbox's .git has the only copy there of the first loop's commit.
    (shop.root / ".git/shallow").write_text(shop.tip("main") + "\n")
    shop.commit(setup_cmd="mkdir ignored; git init -q ignored/library; touch ignored/library/code")
    scaffold = "git init -q $1; touch $1/file"
    deeds = [
        f'set app; {scaffold}; set \'app/[inner]\'; git init -q "$1"; touch "$1/file"; chmod 0 app/file',
        f"set lib; {scaffold}; (cd lib; git add .; git -c user.name=x -c user.email=x commit -qm x); git add lib",
        "rm -rf .git; git init -q; touch again",
        "git config i18n.commitEncoding latin1; echo '*.log' > .gitignore; test -d ignored/library/.git && touch kept",
    ]
    shop.ticket(*(f"Run {deed}" for deed in deeds))
    assert shop.work('eval "$(sed -n "s/^Run //p" | head -1)"')["loops"] == len(deeds)
    assert shop.changed() == [".gitignore", "again", "app/[inner]/file", "app/file", "kept", "lib/file", "specs/T-1.md"]


def test_ignoring_what_was_refused_keeps_it_out(shop):
    shop.ticket()
    agent = """
        touch a
        if [[ -e git~1 ]]; then echo git~1 >> .gitignore; exit; fi
        touch git~1; git config core.protectNTFS false
    """
    assert shop.work(agent)["loops"] == 2


def test_the_users_git_settings_and_name(shop):
    settings = {
        "user.name": "Zoë Teacher, Jr.",
        "core.autocrlf": "true",
        "core.safecrlf": "true",
        "branch.chalk/T-1.mergeOptions": "--no-commit --strategy=ours",
        "pull.twohead": "ours",
    }
    shop.git("tag", "main")
    base = shop.commit({"later": ""})
    for key, value in settings.items():
        shop.git("config", key, value)
    shop.write("specs/T-1.md", b"- [ ] Write a\r\n")
    shop.chalk("ticket", "new", "T-1")
    shop.work()
    assert (shop.git("rev-parse", "HEAD~2"), (shop.root / "a").read_bytes()) == (base, b"the a\r\n")


def test_a_green_rubric_with_no_change_is_no_progress(shop):
    # These came before the attributes, so git would change their line ends at the next `add`.
    shop.commit({"AGENTS.md": "Old.\r\n", "an [é] file": "Old.\r\n"})
    shop.git("add", shop.write(".gitattributes", "* text\n"))
    shop.git("commit", "--quiet", "--message=Convert line ends")
    shop.git("update-index", "--assume-unchanged", "AGENTS.md", "an [é] file")
    base = shop.ticket()
    result = shop.work("sed -i 's/\\[ \\]/[x]/' specs/*; touch ignored", status=3)
    assert (result["cause"], result["loops"], shop.tip(), shop.tip(result["branch"])) == (
        "repeated_failure",
        3,
        base,
        base,
    )
    assert "changed nothing" in result["reason"]


def test_the_students_processes_are_dead_before_the_rubric_and_its_leftovers_stay_out(shop):
    shop.commit(test_cmd="rm -f ignored; sleep 0.2; touch report-$RANDOM$RANDOM; [[ ! -e ignored ]]")
    shop.ticket("Write a", "Write b")
    shop.work(DO_AS_TOLD + "setsid bash -c 'while :; do touch ignored; sleep 0.01; done' &>/dev/null &")
    assert shop.changed() == ["a", "b", "specs/T-1.md"]


def test_a_checkpoint_has_its_own_test_and_the_whole_rubric_still_counts(shop):
    # Line ends that git converts are no edit of the spec.
    shop.commit({".gitattributes": "*.md text eol=crlf\n"}, test_cmd="test -e a -a -e b -a -e c")
    shop.ticket("Write a (test: `test -e a`)", "Write b\n  test: `test -e b`")
    agent = "for name in a b c; do [[ -e $name ]] || exec touch $name; done"
    assert stages(shop.work(agent)) == ["setup", "loop", "loop", "rubric", "loop", "verify"]
    assert shop.git("log", "-3", "--format=%s", "chalk/T-1").splitlines() == [
        "T-1: Make the whole rubric pass",
        "T-1: Write b",
        "T-1: Write a",
    ]


def test_a_review_changes_nothing_and_gets_one_round_of_fixes(shop):
    shop.commit({"tests/test_old.sh": "strict"}, review=True)
    shop.ticket()
    agent = """
        if [[ $CHALK_READ_ONLY ]]; then touch scribble; git add -A; git commit -qm x; touch more
          echo FINDING: a is a stub
        elif grep -q 'a is a stub'; then echo real > a
        else echo stub > a; echo lax > tests/test_old.sh; touch tests/test_new.sh; fi
    """
    result = shop.work(agent)
    assert stages(result) == ["setup", "loop", "review", "loop", "verify"]
    assert "+stub" in kept(result, "prompt.md", "review")[0]
    assert (shop.show("a"), result["changed_tests"]) == ("real", ["tests/test_old.sh"])
    assert shop.changed() == ["a", "specs/T-1.md", "tests/test_new.sh", "tests/test_old.sh"]


def test_the_rubrics_time_limit(shop):
    shop.commit(test_timeout_s=3, max_failures=1, test_cmd="[[ ! -e a ]] || sleep 600")
    shop.ticket()
    assert "did not finish in 3 s" in shop.work(status=3)["reason"]


def test_an_agent_that_uses_chalks_tools(shop, tmp_path):
    shop.ticket()
    script = tmp_path / "script.json"
    script.write_text('[{"tool": "write_file", "arguments": {"file_path": "a", "content": "by tool"}}, {"say": "ok"}]')
    shop.chalk("ticket", "run", "T-1", "--agent", "script", "-A", f"file={script}")
    assert shop.show("a") == "by tool"
