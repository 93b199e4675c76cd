import dataclasses
import json

import pytest
from analysis import simulation
from analysis.stored import UNFINISHED, write_batch

from chalk.sdk import UsageError
from chalk_analysis.intervals import interval
from chalk_analysis.sdk import compare


@pytest.mark.parametrize(
    ("world", "tasks", "runs"),
    [
        ("pass or fail, equal", 40, "1"),
        ("pass or fail, better", 5, "2 to 8"),
        ("pass or fail, better", 1, "8"),
        ("pass or fail, near 0", 10, "8"),
        ("pass or fail, near 1", 30, "2 to 8"),
        ("graded, better", 3, "1"),
    ],
)
def test_the_interval_covers_the_true_difference_about_95_times_in_100(world, tasks, runs):
    assert 0.93 <= simulation.coverage(interval, simulation.WORLDS[world], tasks, runs, trials=1000) <= 0.98


def test_graded_scores_get_the_textbook_paired_interval():
    # Student's sleep data, for which R's `t.test(paired = TRUE)` gives 0.7001142 to 2.4598858.
    a = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]
    b = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]
    assert interval([([x], [y]) for x, y in zip(a, b, strict=True)]) == pytest.approx((0.7001, 2.4599), abs=1e-4)


def test_tasks_that_all_agree_still_leave_doubt():
    assert interval([([1], [1])] * 30) == pytest.approx((-0.1, 0.1))
    assert interval([([0], [1])] * 30) == pytest.approx((0.9, 1))
    assert interval([([0], [1])]) is None


def test_each_task_weighs_the_same_and_a_null_is_no_zero(project):
    a = write_batch(project.root / "a", {"up": [0, 0, 0, 0], "same": [1, None], "lost": [1], "only-a": [1]})
    b = write_batch(project.root / "b", {"up": [1], "same": [1, UNFINISHED, None], "lost": [None]})
    done = project.chalk("compare", "a", "b", "--json")
    printed = json.loads(done.stdout)
    assert printed == dataclasses.asdict(compare(a, b))
    assert (printed["difference"], printed["low"] < 0.5 < printed["high"]) == (0.5, True)
    assert [(task["task"], task["difference"]) for task in printed["tasks"]] == [("up", 1), ("same", 0)]
    assert (printed["a"]["unpaired"], printed["b"]["errors"], printed["b"]["unfinished"]) == (["lost", "only-a"], 2, 1)
    assert "warning: Left out of B, as they ended in an error: 2 of its runs." in done.stderr
    assert compare(b, a).difference == -0.5


def test_the_table_shows_what_changed_and_steers_no_terminal(project):
    write_batch(project.root / "a", {f"t{n}\x1b[2J": [0] for n in range(30)} | {"steady": [0.1, 0.2]})
    write_batch(project.root / "b", {f"t{n}\x1b[2J": [1] for n in range(30)} | {"steady": [0.15]})
    shown = project.chalk("compare", "a", "b").stdout
    assert "B is better than A." in shown and "30 better, 0 worse, 1 the same" in shown
    assert "20 largest of 30" in shown and "steady" not in shown and "\x1b" not in shown
    assert "absent is not a folder" in project.chalk("compare", "a", "absent", status=2).stderr


def test_conditions_that_differ_are_named_and_the_student_is_not_one(tmp_path):
    def batch(name, model, code="1", seconds=60, **fields):
        conditions = {"code": code, "limits": {"seconds": seconds}, "settings": {"model": model, "allow": []}}
        return write_batch(tmp_path / name, {"t": [1], "u": [0]}, model=model, conditions=conditions, **fields)

    first = batch("first", "m1", backend="local")
    assert compare(first, batch("student", "m2", backend="local")).warnings == []
    assert compare(first, batch("all", "m1", code="2", seconds=90, backend="docker")).warnings == [
        "A and B differ in the tasks' code (which holds the judges), for 2 tasks.",
        "A and B differ in limits.seconds, for 2 tasks: 60 against 90.",
        "A and B differ in backend, for 2 tasks: 'local' against 'docker'.",
    ]
    (batch("later", "m1", code="2", backend="local") / "t.1").rename(first / "t.2")
    assert (
        "The runs of A differ among themselves in the tasks' code" in compare(first, tmp_path / "student").warnings[0]
    )


def test_a_damaged_run_is_an_error_and_runs_not_yet_started_are_counted(tmp_path):
    batch = write_batch(tmp_path / "a", {"t": [1, 1, 1, 1]})
    (batch / "t.2/result.json").write_text("{")
    (batch / "t.3/result.json").write_text('{"task": "t", "score": "1"}')
    (batch / "batch.json").write_text('{"tasks": ["t", "u"], "runs": 4}')
    side = compare(batch, batch).a
    assert (side.mean, side.scored, side.errors, side.unfinished, side.unpaired) == (1, 2, 2, 4, ["u"])


def test_what_cannot_be_compared_says_why(tmp_path):
    a = write_batch(tmp_path / "runs/a", {"t": [1]})
    assert compare(tmp_path / "runs", a / "t.1").difference == 0
    (tmp_path / "empty").mkdir()
    reasons = {
        write_batch(tmp_path / "runs/b", {"u": [1]}): "No task has a score in both",
        write_batch(tmp_path / "runs/c", {"t": [None]}): "has no scored run",
        tmp_path / "runs": "holds 3 batches",
        tmp_path / "empty": "holds no run",
        tmp_path / "absent": "is not a folder",
    }
    for other, reason in reasons.items():
        with pytest.raises(UsageError, match=reason):
            compare(a, other)
