"""`Score(metrics=...)` and `Step(weight=...)`, from the judge to the table and the exports."""

import json

import pytest

WEIGHED = """
    steps = [
        Step("One.", lambda _: Score(1, metrics={"brief": True, "speed": 4, "none": float("nan")}), "true", weight=3),
        Step("Two.", lambda _: Score(0, metrics={"speed": 8}), "true"),
    ]
"""


def test_weights_and_metrics_reach_the_result_the_table_and_the_exports(project):
    project.task(WEIGHED).task(id="plain")
    table = project.chalk("run", "--backend", "local").stdout.strip().splitlines()
    assert [line.split()[-2:] for line in table[:4]] == [
        ["brief", "speed"],
        ["1.000", "5.000"],
        ["-", "-"],
        ["1.000", "5.000"],
    ]
    chat = json.loads(project.chalk("export", "--format", "chat").stdout.splitlines()[0])
    assert (chat["reward"], chat["step_weights"], chat["metrics"]) == (0.75, [3, 1], {"brief": 1, "speed": 5})
    extra = json.loads(project.chalk("export").stdout.splitlines()[0])["extra"]
    assert (extra["metrics"], extra["steps"][1]["metrics"]) == (chat["metrics"], {"speed": 8})


def test_full_marks_are_exactly_one_with_any_weights(local, project):
    project.task("steps = [Step('Go.', bool, weight=weight) for weight in (0.1, 0.2, 0.7, 1e308, 1e308, 0)]")
    assert local.run(project, agent="none").score == 1


def test_the_steps_lost_with_a_sandbox_keep_their_weights(local, project):
    project.task("""
        def wrecked(self, attempt):
            Path("more").write_bytes(bytes(1 << 20))

        resources = Resources(disk_mb=8)
        steps = property(lambda self: [
            Step("One.", bool, "true", weight=6),
            Step("Two.", self.wrecked, "cat /dev/zero > full", weight=1),
            Step("Three.", bool, "true", weight=3),
        ])
    """)
    student = local.seat(project)
    student.end_step()
    student.bash("cat /dev/zero > full")
    result = student.end_step()
    assert (result.score, [step["weight"] for step in result.steps]) == (0.6, [6, 1, 3])


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("bool, weight=-1", "The weight of step 1 must be a number"),
        ("bool, weight=float('nan')", "The weight of step 1 must be a number"),
        ("bool, weight='2'", "The weight of step 1 must be a number"),
        ("bool, weight=0", "a weight above 0"),
        ("lambda _: Score(1, metrics={'tone': 'warm'})", "a name with a number, not 'tone': 'warm'"),
    ],
)
def test_a_bad_weight_or_metric_is_an_error(local, project, step, words):
    assert words in local.run(project.task(f"steps = [Step('Go.', {step})]"), agent="none").error
