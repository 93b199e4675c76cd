"""A result says what made it, and `--resume` pools no results that were made under other conditions."""

import asyncio

import pytest

import chalk

DRAW = """
    def setup(self): self.drawn = __import__("random").random()
    def judge(self, attempt): return Score(1, [self.drawn, self.seed])
"""
QUIZ = """
    @classmethod
    def instances(cls):
        return [{"id": n, "answer": line} for n, line in enumerate(Path("answers.txt").read_text().split(), 1)]
    steps = property(lambda self: [Step("", exact_answer(self.row["answer"]), "echo yes")])
"""


def details(results):
    return [tuple(result["steps"][0]["details"]) for result in results]


def test_each_run_draws_a_seed_of_its_own_and_the_seed_repeats_the_setup(project):
    drawn = project.task(DRAW).run("-n", 3)
    assert len(set(details(drawn))) == 3
    assert all(result["seed"] == seed > 1 << 32 for result, (_, seed) in zip(drawn, details(drawn), strict=True))
    assert details(project.run("-n", 2, "--seed", drawn[0]["seed"])) == details(drawn[:1]) * 2

    async def again():
        async with chalk.open_run("example", project=project.root, seed=drawn[0]["seed"]) as run:
            return await run.end_step()

    assert details([asyncio.run(again()).as_json()]) == details(drawn[:1])


def test_a_seed_of_zero_is_a_seed_and_a_tasks_own_attribute_is_left_alone(project):
    (result,) = project.task(f"{DRAW}    seed = 'mine'").run("--seed", 0)
    assert (result["seed"], details([result])) == (0, [(0.8444218515250481, "mine")])


def test_the_student_finds_the_seed_nowhere(classroom, project):
    student = classroom.seat(project.task(), seed=918273645546)
    places = "/workdir /tmp /var/tmp /.chalk/tmp /.chalk/root /etc /run /dev/shm /proc/[0-9]*/{cmdline,environ}"
    assert "918273645546" not in student.bash(f"env; ls -aR /.chalk/tmp /tmp; grep -rsah '9182736[4]5546' {places}")


def test_a_result_records_its_conditions(classroom, project):
    project.task("limits = Limits(turns=7)").write("root_data/key", "1")
    first = classroom.run(project, sampling={"temperature": 0.5}).conditions
    assert (first["chalk"], first["limits"]["turns"]) == ("0.1.0+src", 7)
    assert first["settings"]["sampling"] == {"temperature": 0.5}
    assert bool(first["image_id"]) == (classroom.runner.settings.backend != "local")
    assert classroom.run(project.task("limits = Limits(turns=8)")).conditions["code"] != first["code"]


def test_a_changed_row_is_run_again(project):
    project.task(QUIZ).write("answers.txt", "yes yes")
    project.run()
    project.write("answers.txt", "no yes yes")
    done = project.chalk("run", "--resume")
    assert "The rows of 1 scored runs have changed" in done.stderr
    assert "[2/3] " in done.stderr and "example/2" not in done.stderr
    assert next(line for line in done.stdout.splitlines() if line.startswith("all")).split()[1:4] == ["3", "0", "0.667"]


@pytest.mark.parametrize(
    ("env", "task", "named"),
    [
        ({"CHALK_SAMPLING": '{"temperature": 1.5}'}, "", "sampling was {}, and is now {'temperature': 1.5}"),
        ({"CHALK_BUDGET_USD": "inf", "CHALK_SEED": "3"}, "", "budget_usd was 10.0, and is now 'Infinity'; seed was"),
        ({}, "limits = Limits(seconds=5)", "limits.seconds was 3600, and is now 5"),
    ],
)
def test_changed_conditions_are_refused_by_name(project, env, task, named):
    project.task().run()
    before = {path: path.read_bytes() for path in project.root.glob("runs/**/*.json*")}
    assert named in project.task(task).chalk("run", "-n", 2, "--resume", env=env, status=2).stderr
    assert {path: path.read_bytes() for path in project.root.glob("runs/**/*.json*")} == before


def test_a_changed_judge_is_said_and_a_file_that_was_only_saved_again_is_not(project):
    project.task().run()
    assert "warning" not in project.task().chalk("run", "-n", 2, "--resume").stderr
    project.task("limits = Limits(judge_seconds=900)\ndef judge(self, attempt): return 0.5")
    assert "may hold another judge" in project.chalk("run", "-n", 3, "--resume").stderr
