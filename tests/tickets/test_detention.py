import json
import os
import random
import signal
import time

import pytest
from tickets.workshop import DO_AS_TOLD, flags, kept, stages

from chalk.testing import wait_until
from chalk.testing.transports import commit

# What the host lends is the one thing that a test can change in a running sandbox.
WAIT_FOR_THE_TEST = "until [[ -e /gate/open ]]; do sleep 0.02; done\n"


@pytest.fixture
def gate(tmp_path, monkeypatch):
    (folder := tmp_path / "gate").mkdir()
    monkeypatch.setenv("CHALK_MOUNTS", f"{folder}:/gate")
    return folder / "open"


def finish(process, status):
    stdout, stderr = process.communicate()
    assert process.returncode == status and "Traceback" not in stderr, stderr
    return [json.loads(line) for line in stdout.splitlines()]


def test_stuck_then_office_hours_then_a_later_ticket_learns(anywhere):
    shop = anywhere
    base = shop.ticket("Write widget", "Write b")
    stuck = shop.work(DO_AS_TOLD + "touch broken", status=3)
    assert (stuck["outcome"], stuck["cause"], shop.tip()) == ("detained", "repeated_failure", base)
    assert stuck["branch"].startswith("detention/T-1-") and shop.changed(stuck["branch"], base) == ["broken", "widget"]
    assert f"git switch {stuck['branch']}" in shop.chalk("ticket", "status").stdout

    shop.git("switch", "--quiet", stuck["branch"])
    shop.git("rm", "--quiet", "broken")
    assert "Commit your fix" in shop.chalk("office-hours", "-m", "x", *flags(":"), status=2).stderr
    fix = commit(shop.root)
    agent = "[[ $CHALK_READ_ONLY ]] && { touch scribble; echo 'LESSON: Widgets must not break.'; exit; }" + DO_AS_TOLD
    (done,) = shop.results("office-hours", "-m", "Remove the marker.", *flags(agent))
    assert stages(done) == ["lesson", "setup", "loop", "loop", "verify"]
    assert "deleted file" in kept(done, "prompt.md", "lesson")[0]
    assert (done["outcome"], shop.tip("chalk/T-1~2")) == ("done", fix)
    assert shop.changed() == ["b", "specs/T-1.md", "widget"]

    shop.git("switch", "--quiet", "main")
    shop.ticket(name="T-2", spec="- [ ] Write widgets\n")
    shop.ticket(name="T-3", spec="- [ ] Write poem\n")
    related, unrelated = shop.results("ticket", "run", "T-2", "T-3", *flags(DO_AS_TOLD))
    assert "Widgets must not break." in kept(related, "prompt.md")[0]
    assert "Widgets must not break." not in kept(unrelated, "prompt.md")[0]


def test_a_blocker_is_answered_by_a_note_alone_and_its_work_goes_on(shop):
    shop.commit({"specs/T-1.md": "- [ ] Write a"})  # a committed spec needs no `new`
    result = shop.work("echo half > draft; printf 'Hm.\\nBLOCKED: which \\e[31mcolour?'", status=3)
    assert (result["cause"], result["loops"], shop.show("draft", result["branch"])) == ("blocker", 1, "half")
    shop.chalk("office-hours", "-m", "Use teal.", *flags("grep -o teal > a"))
    assert (shop.show("a"), shop.show("draft")) == ("teal", "half")


def test_protected_files_are_caught_and_the_queue_goes_on(shop):
    edits = {
        "check.sh": "echo true > check.sh",
        "chalk.toml": "echo >> chalk.toml",
        ".github/workflows/ci.yml": "mkdir -p .github/workflows; touch .github/workflows/ci.yml",
        "specs/T-3.md": "echo Never mind. >> specs/T-3.md",
        "specs/T-4.md": "rm specs/T-4.md",
        "specs/T-5.md": "git update-index --skip-worktree specs/T-5.md",
        "allowed": "echo true >> check.sh",
    }
    names = [f"T-{number}" for number in range(len(edits))]
    bases = [
        shop.ticket(name=name, spec=f"{'May change: check.sh' * (path == 'allowed')}\n- [ ] Run {edit}\n")
        for name, (path, edit) in zip(names, edits.items(), strict=True)
    ]
    agent = 'touch a; eval "$(sed -n "s/^Run //p" | head -1)"'
    *caught, allowed = shop.results("ticket", "run", *names, *flags(agent), status=3)
    assert [each["reason"] for each in caught] == [f"The agent changed protected files: {x}." for x in edits][:-1]
    assert [shop.tip(f"chalk/{name}") for name in names[:-1]] == bases[:-1]
    assert "Never mind." in shop.show("specs/T-3.md", caught[3]["branch"])
    assert allowed["outcome"] == "done"


def test_no_hook_runs_on_the_host(shop, tmp_path):
    shop.ticket(spec="May change: hooks\n\n- [ ] Write a\n- [ ] Write b\n", switch=True)
    shop.git("config", "core.hooksPath", "hooks")
    shop.git("config", "core.fsmonitor", "hooks/watch")
    shop.git("config", "hook.mine.event", "post-merge")  # from git 2.54
    shop.git("config", "hook.mine.command", "hooks/watch")
    names = "post-merge post-checkout reference-transaction post-index-change pre-auto-gc watch"
    plant = f"mkdir -p hooks; for n in {names}; do printf '#!/bin/sh\\ntouch {tmp_path}/ran' > hooks/$n; done"
    shop.work(f"{DO_AS_TOLD}{plant}; chmod +x hooks/*")
    assert (shop.root / "b").exists() and not (tmp_path / "ran").exists()
    shop.git("switch", "--quiet", "--detach")
    assert (tmp_path / "ran").exists(), "the hooks were live"


def test_a_branch_that_moved(shop, gate):
    shop.ticket(switch=True)
    process = shop.begin(WAIT_FOR_THE_TEST + DO_AS_TOLD)
    shop.wait_for("Loop 1")
    assert "already running" in shop.chalk("ticket", "run", *flags(":"), status=2).stderr
    mine = commit(shop.root, {"mine": ""})
    gate.touch()
    (result,) = finish(process, 3)
    assert (result["cause"], shop.tip(), shop.show("a", result["branch"])) == ("branch_moved", mine, "the a")
    assert not (shop.root / "a").exists()


def test_the_user_cleans_the_checkout_during_a_turn(shop, gate):
    shop.ticket()
    process = shop.begin(WAIT_FOR_THE_TEST + DO_AS_TOLD + "[[ -e again ]] || { touch again; exit 1; }")
    wait_until(lambda: any(shop.root.glob("runs/*/*/io/prompt.md")))
    shop.git("clean", "-fdx")
    gate.touch()
    finish(process, 0)
    assert (shop.show("a"), shop.git("status", "--porcelain")) == ("the a", "")


@pytest.mark.parametrize("path", ["README", "untracked", "ignored"])
def test_a_checkout_with_the_users_changes(shop, path):
    base = shop.ticket(switch=True)
    mine = shop.write(path, "mine")
    result = shop.work("touch a; echo theirs | tee untracked ignored; git add --force ignored", status=3)
    assert (result["cause"], shop.tip(), mine.read_text()) == ("dirty_checkout", base, "mine")
    assert not (shop.root / "a").exists()
    assert shop.show(path, result["branch"]) == ("Read me." if path == "README" else "theirs")


def test_green_through_an_ignored_file_or_a_patched_dependency_is_not_done(shop):
    shop.commit(setup_cmd="mkdir ~/library", test_cmd="[[ -e ignored-fix || -e ~/library/fix || -e fix ]]")
    shop.ticket()
    assert shop.work(DO_AS_TOLD + "touch ignored-fix ~/library/fix", status=3)["cause"] == "final_check"
    assert "has not passed" in shop.chalk("ticket", "submit", "T-1", status=2).stderr
    assert shop.work("grep -q 'ignored file' && touch fix")["outcome"] == "done"


def test_a_patch_to_a_dependency_cannot_be_committed(shop):
    shop.commit(setup_cmd="mkdir ignored; echo false > ignored/library", test_cmd="source <(cat ignored/library)")
    shop.ticket()
    result = shop.work("echo true > ignored/library; git add --force ignored", status=3)
    assert result["reason"] == "The agent changed protected files: ignored/library."
    shop.git("switch", "--quiet", result["branch"])
    commit(shop.root, {"a": "mine"})
    assert "changes to ignored/library" in shop.chalk("office-hours", "-m", "x", status=2).stderr


def test_a_student_that_wrecks_its_clone(shop):
    base = shop.ticket()
    result = shop.work("rm -rf .git /chalk/*; mkdir /chalk/{notes.md,out.bundle}", status=3)
    assert "could not be committed" in result["reason"] and shop.tip() == base


def test_ctrl_c_keeps_the_work(anywhere, gate):
    anywhere.commit(test_cmd="[[ ! -e a || -e /gate/open ]] || sleep 600")
    base = anywhere.ticket()
    process = anywhere.begin(DO_AS_TOLD)
    wait_until(lambda: any(path.stat().st_size for path in anywhere.root.glob("runs/*/*/io/out.bundle")))
    os.killpg(process.pid, signal.SIGINT)
    (result,) = finish(process, 130)
    assert (result["cause"], anywhere.tip(), anywhere.changed(result["branch"], base)) == ("stopped", base, ["a"])
    gate.touch()
    assert anywhere.work(":")["outcome"] == "done"


def test_detach_status_logs_and_stop(shop):
    shop.ticket("Write a", "Write slow")
    for name in ("T-2", "T-3"):
        shop.ticket(name=name)
    agent = DO_AS_TOLD + "[[ $name != slow ]] || sleep 600"
    assert "no branch chalk/T-9" in shop.chalk("ticket", "run", "T-9", "--detach", *flags(agent), status=2).stderr
    shop.chalk("ticket", "run", "T-1", "T-2", "T-3", "--detach", *flags(agent))
    try:
        follower = shop.start("ticket", "logs", "-f", "T-3")
        shop.wait_for("Loop 2")
        rows = [(row["state"], row["checkpoints"]) for row in shop.results("ticket", "status")]
        assert rows == [("running", "1/2"), ("queued", "0/1"), ("queued", "0/1")]
        assert "The work is on detention/T-1-" in shop.chalk("ticket", "stop", "T-1", "T-2").stdout
        assert "Done." in follower.communicate()[0]
        rows = shop.results("ticket", "status")
        assert [(row["state"], row["loops"]) for row in rows] == [("detained", 2), ("detained", 0), ("done", 1)]
        assert shop.show("slow", rows[0]["detention"]) == "the slow"
    finally:
        shop.chalk("ticket", "stop")


def test_tickets_side_by_side(shop, gate):
    for name in ("T-1", "T-2", "T-3"):
        shop.ticket(name=name)
    assert "not in detention" in shop.chalk("office-hours", "T-1", "-m", "Again", status=2).stderr
    process = shop.begin(WAIT_FOR_THE_TEST + DO_AS_TOLD, "T-1", "T-2", "T-3", "-j2")
    wait_until(lambda: len(list(shop.root.glob("runs/*/*/io/prompt.md"))) == 2)
    assert [row["state"] for row in shop.results("ticket", "status")] == ["running", "running", "queued"]
    shop.chalk("ticket", "stop", "T-2")
    gate.touch()
    outcomes = {result["ticket"]: result["outcome"] for result in finish(process, 3)}
    assert outcomes == {"T-1": "done", "T-2": "detained", "T-3": "done"}


def test_kill_9_at_any_moment_loses_no_passed_loop(shop):
    names, chance = [f"f{number}" for number in range(16)], random.Random(5)
    base = shop.ticket(*(f"Write {name}" for name in names), switch=True)
    passed = []
    for _ in range(3):
        with shop.begin(DO_AS_TOLD) as process:
            lines = iter(process.stderr)
            next((line for line in lines if "Passed" in line and not passed.append(line)), None)
            time.sleep(chance.uniform(0, 0.12))
            os.killpg(process.pid, signal.SIGKILL)
            passed += [line for line in lines if "Passed" in line]
    assert shop.work()["outcome"] == "done"
    log = shop.git("log", "--reverse", "--format=%H %s", f"{base}..chalk/T-1")
    assert [line.split()[-1] for line in log.splitlines()] == names
    assert len(passed) >= 3 and all(line.split()[-1].strip(".") in log for line in passed)
    assert shop.git("status", "--porcelain") == ""
    shop.git("fsck", "--strict")
