"""What a run takes over from the one before it."""

from tickets.workshop import DO_AS_TOLD, flags

from chalk.testing.transports import commit

BLOCKED = "echo half > draft; echo 'BLOCKED: which?'"


def test_a_fix_on_a_renamed_branch_is_taken_with_the_last_runs_flags(shop):
    shop.ticket()
    result = shop.work(f"[[ -e fix ]] || {{ {BLOCKED}; exit; }}\n{DO_AS_TOLD}", status=3)
    shop.git("switch", "--quiet", result["branch"])
    shop.git("branch", "--move", "mine")
    commit(shop.root, {"fix": ""})
    assert "mine has a fix of yours" in shop.chalk("ticket", "run", status=2).stderr
    assert "--agent command" in shop.chalk("office-hours", "-m", "Here.").stderr
    assert shop.changed() == ["a", "draft", "fix", "specs/T-1.md"]


def test_a_detention_branch_does_not_bring_back_an_old_rubric(shop):
    shop.ticket()
    shop.commit(test_cmd="test -e stricter")
    shop.git("switch", "--quiet", shop.work(BLOCKED, status=3)["branch"])
    commit(shop.root, {"stricter": ""})
    shop.git("switch", "--quiet", "--detach")
    assert "last ran with" in shop.chalk("office-hours", "-m", "x", *flags(DO_AS_TOLD), status=2).stderr
    shop.git("switch", "--quiet", "main")
    shop.chalk("office-hours", "T-1", "-m", "x", *flags(DO_AS_TOLD))
    assert "stricter" in shop.changed()


def test_unfinished_work_outlasts_a_run_that_is_stopped_during_setup(shop):
    shop.ticket()
    shop.work(BLOCKED, status=3)
    with shop.start("ticket", "run", "T-1", env={"CHALK_SETUP_CMD": "sleep 600"}) as process:
        shop.wait_for("Running setup")
        process.terminate()
        process.communicate()
    shop.work()
    assert shop.show("draft") == "half"


def test_a_branch_that_is_being_rebased_stays_where_it_is(shop):
    base = shop.ticket(switch=True)
    shop.git("-c", "sequence.editor=echo break >>", "rebase", "--quiet", "--interactive", "main")
    result = shop.work(status=3)
    assert (result["cause"], shop.tip()) == ("dirty_checkout", base)
    shop.git("rebase", "--abort")
    assert (shop.work()["loops"], shop.tip()) == (0, shop.tip(result["branch"]))


def test_unfinished_work_goes_on_after_an_answer_on_the_tickets_branch(shop):
    shop.ticket(switch=True)
    shop.work(BLOCKED, status=3)
    commit(shop.root, {"specs/T-1.md": "Use teal.\n\n- [ ] Write a\n"})
    shop.chalk("office-hours", "-m", "See the spec.", *flags(DO_AS_TOLD))
    assert shop.changed() == ["a", "draft", "specs/T-1.md"]
