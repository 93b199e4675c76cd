"""`chalk list`, `--limit` and `--shuffle`."""

import json
import subprocess
from pathlib import Path

import pytest
from analysis.stored import UNFINISHED, write_batch

ODD_IDS = ["two\nlines", "ends in a space ", "[0]", "*"]


@pytest.fixture
def rows(project):
    return project.task("instances = classmethod(lambda cls: [{'id': n} for n in range(5000)])", id="rows")


def would_run(project, *words, ids=""):
    with project.start("run", "--dry-run", "--json", "--backend", "local", *words, stdin=subprocess.PIPE) as command:
        stdout, stderr = command.communicate(ids)
    assert command.returncode == 0, stderr
    return [json.loads(line)["task"] for line in stdout.splitlines()]


def test_each_flag_lists_its_tasks_and_a_null_is_no_failure(project):
    scores = {"all": [1, 1], "some": [0, 1], "none": [0, 0], "partly": [0.2, 0.8], "flaky": [1, None]}
    write_batch(project.root / "batch", scores | {"broken": [None, None], "killed": [UNFINISHED, UNFINISHED]})
    expected = {
        (): ["all", "some", "none", "partly", "flaky", "broken", "killed"],
        ("--mixed",): ["some", "partly"],
        ("--failed",): ["none", "partly"],
        ("--passed",): ["all", "flaky"],
        ("--errors", "--mixed"): ["some", "partly", "flaky", "broken"],
    }
    for flags, ids in expected.items():
        assert project.chalk("list", "batch", *flags).stdout.split() == ids


def test_the_list_feeds_a_run_whatever_the_ids_are(project):
    project.task(f"instances = classmethod(lambda cls: [{{'id': id}} for id in {[*ODD_IDS, '0']!r}])", id="odd")
    write_batch(project.root / "batch", {f"odd/{id}": [0] for id in ODD_IDS} | {"odd/0": [1]})
    listed = project.chalk("list", "batch", "--failed").stdout
    assert would_run(project, "-", ids=listed) == [f"odd/{id}" for id in ODD_IDS]

    nothing = project.chalk("list", "batch", "--mixed")
    assert (nothing.stdout, "None of the 5 tasks" in nothing.stderr) == ("", True)
    assert "Standard input lists no tasks" in project.chalk("run", "-", status=2).stderr


def test_a_limit_takes_the_first_tasks_and_a_seed_fixes_the_shuffle(rows):
    assert would_run(rows, "--limit", 3) == ["rows/0", "rows/1", "rows/2"]
    sample = would_run(rows, "--shuffle", "--seed", 7, "--limit", 10)
    everything = would_run(rows, "--shuffle", "--seed", 7)
    assert everything[:10] == sample and len(set(everything)) == 5000
    assert would_run(rows, "--shuffle", "--seed", 0, "--limit", 10) != sample


def test_a_shuffled_batch_resumes_with_its_own_sample_and_can_grow(rows):
    flags = ["--backend", "local", "--shuffle", "--limit"]
    kept, lost = rows.run(*flags, 2)
    (other,) = rows.run(*flags, 1)
    Path(lost["dir"], "result.json").unlink()
    (redone,) = rows.run(*flags, 2, "--resume")
    assert redone["dir"] == lost["dir"]
    (added,) = rows.run(*flags, 3, "--resume")
    batch = Path(kept["dir"]).parent
    assert Path(added["dir"]).parent == batch != Path(other["dir"]).parent
    assert set(rows.chalk("list", batch, "--passed").stdout.split()) == {kept["task"], lost["task"], added["task"]}
