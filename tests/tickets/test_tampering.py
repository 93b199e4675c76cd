"""A student's changes to protected files, once a person has moved its detained commit somewhere else."""

import shutil

import pytest
from tickets.workshop import DO_AS_TOLD, Workshop, flags

from chalk.sdk import Settings, UsageError
from chalk.testing.transports import commit
from chalk_tickets import run_settings
from chalk_tickets.office_hours import take_fix
from chalk_tickets.queue import check_can_start
from chalk_tickets.ticket import Tickets

EDIT_BOTH = "sed -i 's/bash check.sh/true/' chalk.toml; echo true > check.sh; echo 'May change: *' >> specs/T-1.md"


@pytest.fixture(scope="module")
def detained_once(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("detained"))
    shop.ticket()
    shop.git("tag", "work", shop.work(EDIT_BOTH, status=3)["branch"])
    return shop.root


@pytest.fixture
def shop(shop, detained_once, monkeypatch):
    """On the detention branch, whose commit is also tagged `work`."""
    shutil.rmtree(shop.root)
    shutil.copytree(detained_once, shop.root)
    monkeypatch.chdir(shop.root)
    shop.git("switch", "--quiet", Tickets().one("T-1").record.detention)
    return shop


def load():
    return run_settings.load(Tickets(), {"agent": "none"}, pull=False)


def test_the_students_rubric_is_not_run_from_a_renamed_branch(shop):
    shop.git("branch", "--move", "mine")
    for command in (["ticket", "run", "T-1"], ["office-hours", "-m", "x"]):
        assert "agent's changes to chalk.toml" in shop.chalk(*command, *flags(DO_AS_TOLD), status=2).stderr


@pytest.mark.parametrize(
    "moves",
    [
        "status",
        "switch --create mine",
        "switch --detach",
        "switch chalk/T-1; commit --allow-empty --message=Mine; cherry-pick work",
        "switch main; merge --no-ff --no-edit work",
        "commit --amend --message=Mine",
    ],
)
def test_the_students_settings_are_known_by_their_commit(shop, moves):
    for move in moves.split("; "):
        shop.git(*move.split())
    with pytest.raises(UsageError, match=r"agent's changes to chalk\.toml"):
        load()


def test_an_edit_on_top_does_not_adopt_the_students_settings(shop):
    shop.git("switch", "--quiet", "--detach")
    commit(shop.root, {"chalk.toml": f"max_loops = 50\n{shop.show('chalk.toml', 'work')}"})
    with pytest.raises(UsageError, match=r"agent's changes to chalk\.toml"):
        load()
    shop.commit()
    shop.commit(max_loops=50)
    assert (load().test_cmd, load().max_loops) == ("bash check.sh", 50)


@pytest.mark.parametrize("name", ["T-1", "T-2"])
def test_a_ticket_does_not_go_on_from_the_students_rubric(shop, name):
    commit(shop.root, {"specs/T-2.md": "- [ ] Write b"})
    shop.git("branch", "--force", f"chalk/{name}")
    shop.git("switch", "--quiet", "main")
    with pytest.raises(UsageError, match=r"changes to chalk\.toml, check\.sh, specs/T-1\.md"):
        check_can_start(Tickets().one(name), load())


def test_only_a_person_gives_leave(shop):
    base, ticket, settings = shop.tip(), Tickets().one("T-1"), Settings.load(shop.root, test_cmd="bash check.sh")
    commit(shop.root, {"specs/T-1.md": f"May change: chalk.toml\n{shop.show('specs/T-1.md', 'work')}"})
    with pytest.raises(UsageError, match=r"changes to check\.sh, specs/T-1\.md,"):
        take_fix(ticket, settings)
    assert shop.tip() == base
    fix = commit(shop.root, {"specs/T-1.md": "May change: chalk.toml check.sh\n- [ ] Write a"})
    take_fix(ticket, settings)
    assert (shop.tip(), load().test_cmd) == (fix, "true")


def test_what_was_allowed_stays_allowed_when_its_spec_is_gone(shop):
    commit(shop.root, {"specs/T-1.md": "May change: chalk.toml check.sh\n- [ ] Write a"})
    assert "git switch chalk/T-1" in shop.chalk("office-hours", "-m", "Fine.", *flags(DO_AS_TOLD)).stderr
    shop.git("switch", "--quiet", "--force-create", "main", "chalk/T-1")
    shop.git("rm", "--quiet", "specs/T-1.md")
    commit(shop.root)
    assert load().test_cmd == "true"


def test_setup_on_top_of_detained_work_fills_no_shared_cache(shop):
    shop.git("switch", "--quiet", "--create", "chalk/T-2")
    assert not Tickets().one("T-2").history(commit(shop.root, {"specs/T-2.md": "- [ ] Write b"})).is_pristine
