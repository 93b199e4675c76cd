"""What Chalk 0.1.0 stored still opens whole, and resumes.

That release wrote all of the archive, in other folders than the tests use. Never write it again with a later one.

- `course` is a project with two instances. Its batch of two runs each was killed during the third run. Its audit has
  one finding.
- `shop` is a repository's bundle, its `.git/chalk` and its runs. Of T-1's two checkpoints one is done. On the other
  the agent was detained, got a note in office hours, and was detained again. It goes on once it is told "teal".
"""

import html
import json
import re
import subprocess
from pathlib import Path

import pytest
from tickets.workshop import kept

from chalk.sdk import Result, read_events
from chalk.testing import Project
from chalk.testing.transports import git, name_the_user
from chalk_gateway.testing import Call, ScriptedModel

BATCH = "runs/20270102-165137-75a561"
AUDIT = "runs/20270102-165149-df569f"
LESSON = "Always put primer on a wall first."


@pytest.fixture
def unpacked(tmp_path):
    subprocess.run(["tar", "-xzf", Path(__file__).with_name("written-by-0.1.0.tar.gz"), "-C", tmp_path], check=True)
    return tmp_path


@pytest.fixture
def course(unpacked):
    return Project(unpacked / "course")


@pytest.fixture
def shop(unpacked):
    root = unpacked / "shop"
    bundle = (root / "repository.bundle").rename(unpacked / "repository.bundle")
    git(root, "init", "--quiet", "--initial-branch=main")
    git(root, "fetch", "--quiet", "--update-head-ok", bundle, "refs/heads/*:refs/heads/*")
    git(root, "reset", "--quiet", "--hard")
    (root / "chalk").rename(root / ".git/chalk")
    return Project(name_the_user(root))


def viewed(project):
    """The documents in the viewer's static page, by their kind."""
    page = project.root.parent / "page.html"
    project.chalk("view", "--output", page)
    documents = {}
    for key, text in re.findall(r'<script type="application/json" data-key="(.*?)">(.*?)</script>', page.read_text()):
        documents.setdefault(json.loads(html.unescape(key))[0], []).append(text)
    return documents


def test_every_result_and_event_is_read_as_it_was_written(unpacked):
    files = list(unpacked.glob("*/runs/*/*/result.json"))
    assert len(files) == 18
    for file in files:
        written = json.loads(file.read_text())
        read = Result.read(file.parent).as_json()
        for name in written.keys() - {"dir", "format", "steps"}:
            assert read[name] == written[name], (file, name)
        for old, new in zip(written["steps"], read["steps"], strict=True):
            assert old.items() <= new.items()
        lines = file.with_name("events.jsonl").read_text().splitlines()
        assert list(read_events(file.parent)) == [json.loads(line) for line in lines]


def test_the_viewer_shows_the_batch_the_audit_and_the_ticket(course, shop):
    documents = viewed(course)
    assert len(documents["run"]) == 13
    assert any("sleep 600" in run for run in documents["run"]), "the run that was cut short"
    assert any("gave a list of guesses" in text for text in documents["summary"] + documents["batch"])

    documents = viewed(shop)
    assert len(documents["run"]) == 6
    assert any("detention/T-1-20270102-165213" in text for text in documents["summary"] + documents["batch"])


def test_its_runs_say_that_they_have_no_kept_work(course, tmp_path):
    run = next(course.root.glob(f"{BATCH}/*/result.json")).parent
    for command, *flags in ["diff"], ["files", "--out", tmp_path / "out"], ["shell"], ["regrade"]:
        assert "has no kept work" in course.chalk(command, run, *flags, status=2).stderr
    assert all("has no kept work" in text for text in viewed(course)["changes"])


def test_the_batch_is_exported_without_the_audits_cheats(course):
    chats = [json.loads(line) for line in course.chalk("export", "runs", "--format", "chat").stdout.splitlines()]
    assert sorted((chat["task"], chat["reward"]) for chat in chats) == [("double/a", 1), ("double/b", 0)]
    assert [message["role"] for message in chats[0]["messages"]] == ["user", "assistant", "tool", "assistant"]
    trajectories = [json.loads(line) for line in course.chalk("export", AUDIT).stdout.splitlines()]
    assert len(trajectories) == 10


def test_the_batch_resumes_with_only_the_runs_that_it_lacks(course):
    scored = {file: file.read_bytes() for file in course.root.glob(f"{BATCH}/*/result.json")}
    with ScriptedModel() as model:
        solve = Call("bash", {"command": "echo 42 8 > answer.txt"})
        model.script = lambda seen: solve if len(seen.body["messages"]) == 1 else "Done."
        student = ["--agent", "builtin", "--model", "anthropic/claude-sonnet-4-5", "--backend", "local"]
        results = course.run("--resume", *student, env=model.env("anthropic"))
    assert sorted((each["task"], each["number"], each["score"]) for each in results) == [
        ("double/a", 2, 1),
        ("double/b", 2, 1),
    ]
    assert {Path(each["dir"]).parent for each in results} == {course.root / BATCH}
    assert all(file.read_bytes() == before for file, before in scored.items())
    (earlier_try,) = course.root.glob(f"{BATCH}/*/events.1.jsonl")
    assert "sleep 600" in earlier_try.read_text()


def test_the_ticket_has_its_state_and_lesson_and_goes_on_with_its_agent_and_work(shop):
    status = shop.chalk("ticket", "status").stdout
    assert re.search(r"T-1 +detained +1/2 +3 ", status)
    assert "Which colour is the wall?" in status
    assert LESSON in shop.chalk("lessons", "list").stdout

    result = json.loads(shop.chalk("office-hours", "-m", "The wall is teal.", "--json").stdout)
    assert (result["outcome"], result["loops"]) == ("done", 1)
    assert LESSON in kept(result, "prompt.md")[0]
    changed = git(shop.root, "diff", "--name-only", "main", "chalk/T-1")
    assert changed.split() == ["door", "draft", "specs/T-1.md", "wall"]
