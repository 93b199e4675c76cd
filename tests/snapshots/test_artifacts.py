"""`Step(artifacts=...)`."""

import pytest

LOOKING = """
    def setup(self):
        self.token = os.urandom(8).hex()
        for name in ("src/a", "src/b", "runner"):
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text("original")
        Path("token").write_text(self.token)

    def look(self, attempt):
        assert attempt.read_text("token") == self.token
        files = attempt.run("grep -R . src runner /tmp out | sort").stdout.split()
        return Score(1, files)

    @property
    def steps(self):
        return [Step("Go.", self.look, artifacts=["src/", "out/deep/result"])] * 2
"""


def seen_by_judge(local, project, command):
    student = local.seat(project.task(LOOKING))
    student.bash(command)
    student.end_step()
    assert student.bash("echo still here").startswith("still here")
    result = student.end_step()
    assert result.score == 1, result.error
    assert result.steps[0]["details"] == result.steps[1]["details"]
    return result.steps[0]["details"]


def test_the_judge_gets_changes_within_the_artifacts_alone(local, project):
    command = "echo new > src/a; rm src/b token; echo forged | tee runner /tmp/planted; mkdir -p out/deep; "
    command += "echo 1 > out/deep/result; echo 2 > out/deep/other; echo linked > x; ln x src/x"
    assert seen_by_judge(local, project, command) == [
        "out/deep/result:1",
        "runner:original",
        "src/a:new",
        "src/x:linked",
    ]


def test_a_link_in_place_of_a_folder_brings_nothing_with_it(local, project):
    command = "mkdir -p /tmp/o/deep; echo 1 > /tmp/o/deep/result; ln -s /tmp/o out; rm -r src; ln -s /root_data src"
    assert seen_by_judge(local, project, command) == ["runner:original"]


def test_artifacts_past_the_limit_score_0(local, project):
    student = local.seat(project.task(LOOKING))
    student.bash("truncate -s 1T src/huge")
    student.end_step()
    result = student.end_step()
    assert (result.score, result.steps[0]["details"]) == (0, "The artifacts are too large: /workdir/src/huge.")


def test_the_judge_reads_what_the_tasks_tools_stored(local, project):
    project.write(
        "src/environment/tools/submit.py",
        """
        from fastmcp.tools import ToolResult
        from chalk import ProtectedStore

        def submit(answer: str) -> ToolResult:
            "Hand in the answer."
            ProtectedStore().write("answer", answer)
            return ToolResult(content="Thanks.")
        """,
    )
    project.task("""
        tools = ["submit"]
        steps = [Step("Go.", lambda attempt: ProtectedStore().read("answer") == "42", artifacts=[])]
    """)
    student = local.seat(project)
    student.call("submit", answer="42")
    assert student.score() == 1


@pytest.mark.parametrize("given", ['artifacts="src"', 'artifacts=["*.py"]', 'artifacts=["a"], keep_alive=True'])
def test_bad_artifacts_fail_before_the_student_starts(local, project, given):
    result = local.run(project.task(f'steps = [Step("Go.", bool, {given})]'))
    assert result.score is None
    assert "artifact" in result.error


def test_an_artifact_may_be_named_through_a_link_of_the_tasks_own(local, project):
    project.task("""
        def setup(self):
            Path("releases/1").mkdir(parents=True)
            Path("current").symlink_to("releases/1")

        @property
        def steps(self):
            return [Step("Go.", exact_answer(42, path="current/answer"), artifacts=["current/answer"])]
    """)
    student = local.seat(project)
    student.bash("echo 42 > current/answer")
    assert student.end_step().score == 1


def test_artifacts_that_fitted_the_students_disk_fit_the_judges(local, project):
    project.task("""
        from chalk import Resources
        resources = Resources(disk_mb=20)

        def setup(self):
            Path("source").write_bytes(b"x" * (12 << 20))

        @property
        def steps(self):
            return [Step("Go.", exact_answer(42, path="source"), artifacts=["."])]
    """)
    student = local.seat(project)
    student.bash("mv source result; echo 42 > source")
    assert student.end_step().score == 1
