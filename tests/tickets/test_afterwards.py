"""A ticket's life after its first run: feedback, a base that moves, and an older Chalk's ledger."""

import json
import shutil
import sqlite3

from tickets.workshop import DO_AS_TOLD, flags, kept, stages

from chalk.testing.transports import commit, git


def test_feedback_on_a_done_ticket_becomes_a_checkpoint(shop):
    shop.commit(setup_cmd='echo "proxy: ${HTTPS_PROXY:+yes}"')
    shop.ticket(spec=b"- [ ] Write a\r\n")
    shop.work()
    (result,) = shop.results("office-hours", "-m", "Write\nb")
    assert (result["outcome"], shop.changed()) == ("done", ["a", "b", "specs/T-1.md"])
    assert shop.show("specs/T-1.md") == "- [x] Write a\n- [x] Write b"
    assert kept(result, "setup.log", "setup") == [], "feedback does not make the agent's work a person's"


def test_update_rebases_repairs_and_can_be_submitted_again(shop, tmp_path):
    git(tmp_path, "init", "--quiet", "--bare", "origin")
    shop.git("remote", "add", "origin", tmp_path / "origin")
    shop.commit({"name": "price"}, test_cmd="[[ ! -e a ]] || cmp a name")
    shop.chalk("ticket", "new", "T-1", "-c", "Use the name")
    shop.work("cp name a")
    shop.chalk("ticket", "submit", env={"PATH": only_git(tmp_path)})
    base = shop.commit({"name": "cost"})
    shop.git("switch", "--quiet", "chalk/T-1")
    assert shop.results("ticket", "status")[0]["next"] == "`chalk ticket update T-1`."
    (result,) = shop.results("ticket", "update")
    assert (result["outcome"], result["loops"], shop.tip("HEAD~3")) == ("done", 1, base)
    assert ((shop.root / "a").read_text(), shop.git("status", "--porcelain")) == ("cost", "")
    shop.chalk("ticket", "submit", env={"PATH": only_git(tmp_path)})
    assert git(tmp_path / "origin", "rev-parse", "chalk/T-1") == shop.tip()


def only_git(tmp_path):
    """A PATH on which no real forge's program can be found."""
    folder = tmp_path / "bin"
    if not folder.exists():
        folder.mkdir()
        (folder / "git").symlink_to(shutil.which("git"))
    return str(folder)


def test_a_clean_update_costs_no_turn_and_a_conflict_changes_nothing(shop, tmp_path):
    shop.commit(review=True)
    shop.git("config", "merge.mine.driver", f"touch {tmp_path}/ran")
    shop.ticket()
    shop.work(DO_AS_TOLD + "echo '* merge=mine' > .gitattributes")
    shop.commit({"unrelated": ""})
    assert stages(shop.results("ticket", "update")[0]) == ["setup", "verify"]
    tip = shop.tip()
    shop.commit({"a": "theirs", ".gitattributes": "* merge=mine\n"})
    assert "Both changed a." in shop.chalk("ticket", "update", status=2).stderr
    assert shop.tip() == tip and not (tmp_path / "ran").exists()


def test_unfinished_work_outlasts_an_update(shop):
    shop.ticket()
    shop.work("echo half > draft; echo 'BLOCKED: main is broken'", status=3)
    commit(shop.root, {"repair": ""})
    shop.chalk("ticket", "update", *flags(DO_AS_TOLD))
    assert shop.changed() == ["a", "draft", "specs/T-1.md"]


def test_a_ledger_of_the_first_format_resumes(shop):
    base = shop.ticket()
    detention = "detention/T-1-20260101-000000"
    shop.git("switch", "--quiet", "--create", detention, base)
    work = commit(shop.root, {"draft": ""}, "T-1: Work in detention, which has not passed\n\nChalk-Ticket: T-1")
    shop.git("switch", "--quiet", "main")
    empty = dict.fromkeys(("settings_id", "notes", "failure", "fixed_at", "verified", "rubric", "review"), "")
    record = empty | {"name": "T-1", "base_branch": "main", "outcome": "detained", "reason": "Which?"}
    record |= {"flags": {"agent": "command", "agent_options": [f"run={DO_AS_TOLD}"]}, "reserved": [], "findings": []}
    record |= {"detention": detention, "cause": "blocker", "detained_from": base, "detained_work": work}
    (shop.root / ".git/chalk").mkdir()
    with sqlite3.connect(shop.root / ".git/chalk/ledger.sqlite3") as ledger:
        ledger.executescript("""
            CREATE TABLE tickets (name TEXT PRIMARY KEY, record TEXT NOT NULL);
            CREATE TABLE stages (ticket TEXT, kind TEXT, dir TEXT, passed INTEGER, cost_usd REAL, time REAL);
            CREATE VIRTUAL TABLE lessons USING fts5 (text, note, topic, ticket UNINDEXED, tokenize = porter);
            INSERT INTO stages VALUES ('T-1', 'loop', '', 0, 0.5, 0);
            INSERT INTO lessons VALUES ('Use teal.', 'Use teal.', '', 'T-1');
            PRAGMA user_version = 1;
        """)
        ledger.execute("INSERT INTO tickets VALUES ('T-1', ?)", [json.dumps(record)])
    (result,) = shop.results("ticket", "run")
    assert shop.changed() == ["a", "draft", "specs/T-1.md"] and "Use teal." in kept(result, "prompt.md")[0]
    assert [(row["loops"], row["cost_usd"]) for row in shop.results("ticket", "status")] == [(2, 0.5)]
