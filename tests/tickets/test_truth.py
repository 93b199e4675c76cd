"""A ticked box means a finished turn, and a green rubric on a commit with all of that turn's work."""

import pytest
from tickets.workshop import DO_AS_TOLD, flags, kept, stages

from chalk.testing import Project
from chalk.testing.transports import commit
from chalk_tickets.checks import Check
from chalk_tickets.leftovers import _shortened

REVIEWER = "prompt=$(cat); [[ $CHALK_READ_ONLY ]] && {{ {}; exit; }}\n"
APPROVING = REVIEWER.format("echo APPROVED")
OBJECTING = REVIEWER.format("echo 'FINDING: a is hard-coded'")


def ticks(shop):
    return shop.show("specs/T-1.md").count("[x]")


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ("sleep 600", "cut short (time_limit)"),
        ("exit 137", "cut short (agent_exit)"),
        ("echo 'UNFINISHED: the tests'", "has not finished"),
    ],
)
def test_an_unfinished_turn_is_not_ticked_and_its_work_goes_on(shop, ending, reason):
    shop.commit(loop_timeout_s=3)
    shop.ticket()
    result = shop.work(f"if [[ -e half ]]; then echo rest > a; else echo line > half; {ending}; fi")
    assert result["loops"] == 2 and reason in kept(result, "prompt.md")[1]
    assert shop.changed("chalk/T-1", "chalk/T-1~") == ["a", "half", "specs/T-1.md"]
    shop.wait_for(reason)


def test_turns_that_are_all_cut_short_end_in_a_detention_that_the_next_run_takes_up(shop):
    shop.ticket()
    result = shop.work("echo line >> half; echo I was about to test it.; exit 1", status=3)
    assert (ticks(shop), shop.show("half", result["branch"])) == (0, "line\nline\nline")
    assert "The agent said:\n  > I was about to test it." in result["reason"]
    shop.work()
    assert shop.changed() == ["a", "half", "specs/T-1.md"]


@pytest.mark.parametrize("second_turn", ["no-such-agent", "exit 0"])
def test_a_persons_fix_gives_no_free_tick(shop, second_turn):
    shop.commit(max_failures=1)
    shop.ticket(switch=True)
    shop.work(f"[[ -e sample ]] || {{ echo 'BLOCKED: I need a sample'; exit; }}; {second_turn}", status=3)
    commit(shop.root, {"sample": ""})
    shop.chalk("office-hours", "-m", "Here it is.", status=3)
    assert ticks(shop) == 0


@pytest.mark.parametrize(
    ("set_aside", "name", "bring_back"),
    [
        ("git stash -qu", "stash", "git stash pop -q"),
        ("git switch -qc side; git add b; git commit -qm b; git switch -q -", "side", "git checkout -q side b"),
    ],
)
def test_work_in_a_stash_or_on_another_branch_is_not_left_behind_in_silence(shop, set_aside, name, bring_back):
    shop.ticket()
    result = shop.work(f"if [[ -e a ]]; then {bring_back}; else touch b; {set_aside}; touch a; fi")
    assert result["loops"] == 2 and f"left work in {name}," in kept(result, "prompt.md")[1]
    assert shop.changed() == ["a", "b", "specs/T-1.md"]


@pytest.mark.parametrize("writer", ["test_cmd", "setup_cmd"])
def test_a_folder_that_the_rubric_or_setup_made_does_not_hide_the_students_file(shop, writer):
    shop.commit(**{writer: "mkdir -p docs/ignored; date > docs/report.txt; touch docs/ignored/page"})
    shop.ticket()
    result = shop.work("mkdir -p docs; echo guide > docs/guide.md; touch a")
    assert shop.changed() == ["a", "docs/guide.md", "specs/T-1.md"]
    assert "/docs/report.txt" in kept(result, "prompt.md")[0]


def test_only_a_tools_folder_or_a_vast_one_is_ignored_whole():
    vast = [f"docs/api/{number}.html" for number in range(1001)]
    paths = ["web/node_modules/a/b.js", "vendor/made.o", "docs/index.html", *vast]
    assert _shortened(paths, ["vendor/ours.c"]) == [
        "web/node_modules/",
        "vendor/made.o",
        "docs/index.html",
        "docs/api/",
    ]


BUGGY_PLUGIN = """
from chalk.plugin import Entry, hookimpl
from chalk.sdk import Agent

class Buggy(Agent):
    uses_tools = False

    async def act(self, desk, prompt):
        await desk.sandbox.run("echo line > half")
        return {}["choices"]

@hookimpl
def chalk_agent_adapters():
    return [Entry("buggy", "buggy:Buggy", "Fails.")]
"""


def test_a_bug_in_an_agent_plugin_is_a_detention_with_the_work(shop, tmp_path):
    site = Project(tmp_path / "site")
    site.write("buggy.py", BUGGY_PLUGIN)
    site.write("buggy-1.dist-info/METADATA", "Name: buggy\nVersion: 1\n")
    site.write("buggy-1.dist-info/entry_points.txt", "[chalk]\nbuggy = buggy\n")
    shop.ticket()
    (result,) = shop.results("ticket", "run", "T-1", "--agent=buggy", env={"PYTHONPATH": str(site.root)}, status=3)
    assert "KeyError" in result["reason"] and (shop.show("half", result["branch"]), ticks(shop)) == ("line", 0)


@pytest.mark.parametrize(("reviewer", "status", "ticked"), [(APPROVING, 0, 2), (OBJECTING, 3, 1)])
def test_a_checkpoint_that_is_already_met_needs_the_reviews_word(shop, reviewer, status, ticked):
    shop.commit(max_failures=1)
    shop.ticket("Write a", "Write b")
    result = shop.work(reviewer + "touch a b; echo Both are there.", status=status)
    assert (result["loops"], ticks(shop)) == (2, ticked)
    (question,) = kept(result, "review-prompt.md")
    assert "Both are there." in question and "- [ ] Write b" in question


def test_a_review_withdraws_a_wrong_finding_when_the_student_answers(shop):
    shop.commit(review=True)
    shop.ticket()
    reviewer = REVIEWER.format("[[ $prompt == *'asks for that'* ]] && echo APPROVED || echo FINDING: a is empty")
    result = shop.work(reviewer + "touch a; echo The spec asks for that.")
    assert stages(result) == ["setup", "loop", "review", "loop", "verify"]
    assert shop.git("log", "-1", "--format=%s", "chalk/T-1") == "T-1: Write a"
    shop.wait_for("findings were withdrawn")


def test_a_persons_note_dismisses_a_finding(shop):
    shop.commit(review=True, max_failures=1)
    shop.ticket()
    shop.work(OBJECTING + "touch a; echo That is as it should be.", status=3)
    assert "your note overrules it" in shop.chalk("ticket", "status").stdout
    (result,) = shop.results("office-hours", "-m", "The finding is wrong.")
    assert stages(result) == ["lesson", "setup", "loop", "verify"]
    shop.wait_for("findings were dismissed")


def test_old_failures_are_told_from_new(shop):
    rubric = "echo FAILED old.py::test_old - since spring; [[ -e a ]] && echo FAILED new.py::test_new; false"
    shop.commit({"check.sh": rubric}, max_failures=1)
    shop.ticket()
    said = shop.chalk("ticket", "run", "T-1", *flags(DO_AS_TOLD), status=3).stderr
    before_any_spend = said.partition("Loop 1")[0]
    assert "since spring" in before_any_spend and "already red before the ticket" in before_any_spend
    assert "Already failing before the ticket: old.py::test_old.\n  New failures: new.py::test_new." in said


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("FAIL: test_old (test_a.T.test_old)\nFAILED (failures=1)", "test_old (test_a.T.test_old)"),
        ("    --- FAIL: TestAdd/small (0.00s)", "TestAdd/small"),
        ("test parse::empty ... FAILED", "parse::empty"),
        (" FAIL  test/a.test.ts > spy > resets", "test/a.test.ts > spy > resets"),
        ("  ● sum adds", "sum adds"),
        ("not ok 3 - adds", "adds"),
    ],
)
def test_the_names_of_failed_tests(line, name):
    assert Check(1, False, f"ok\n{line}\n", "").failures == [name]


def test_a_flaky_rubric_costs_no_loop_and_is_reported(shop):
    shop.commit(test_cmd="echo >> ~/runs; [[ $(wc -l < ~/runs) != 2 ]] || { echo FAILED t.py::test_race; false; }")
    shop.ticket()
    result = shop.work()
    assert (result["loops"], result["flaky"]) == (1, ["t.py::test_race"])
    assert "flaky: t.py::test_race" in shop.chalk("ticket", "status").stdout


def test_a_rubric_that_passes_only_on_its_own_leftovers_is_not_done(shop):
    shop.commit(test_cmd="[[ ! -e a || -e ignored ]] || { touch ignored; false; }")
    shop.ticket()
    assert shop.work(status=3)["cause"] == "final_check"


def test_the_student_is_told_what_is_protected_and_gets_one_try_to_undo(shop):
    files = {"AGENTS.md": "List modules here.", "pyproject.toml": "[tool.pytest.ini_options]\nmarkers = []\n"}
    shop.commit(files, test_cmd="true pytest", protected=["migrations"], max_failures=1)
    shop.ticket()
    agent = """
        if grep -q 'your one try'; then git checkout HEAD -- AGENTS.md pyproject.toml
        else touch a; echo a >> AGENTS.md; sed -i 's/\\[\\]/["slow"]/' pyproject.toml; fi
    """
    first, second = kept(shop.work(agent), "prompt.md")
    assert all(rule in first for rule in ("migrations", "AGENTS.md", "markers"))
    assert "protected files: AGENTS.md, pyproject.toml." in second and shop.changed() == ["a", "specs/T-1.md"]
