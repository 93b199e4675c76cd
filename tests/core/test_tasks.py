"""What the author of a task can ask for."""

import json

import pytest

from chalk.sdk import NextStep
from chalk.testing import events

DATASET = """
    @classmethod
    def instances(cls):
        for line in Path("data/rows.jsonl").read_text().splitlines():
            yield __import__("json").loads(line)

    @property
    def steps(self):
        roots_files = lambda: "".join(file.read_text() for file in Path("/root_data").rglob("key"))
        judge = lambda attempt: attempt.answer == roots_files() == f"secret {self.row['id']}"
        return [Step(f"Question {self.row['id']}", judge, solution="cat $(find . -name '[123].txt')")]
"""


def test_the_score_is_the_mean_of_the_steps_and_files_last_between_them(classroom, project):
    project.task("""
        system_prompt = "Be brief."
        @property
        def steps(self):
            return [Step("First.", self.judge), Step("Second.", exact_answer("yes")), Step("Third.", self.judge)]
    """)
    student = classroom.seat(project)
    student.bash("echo 42 > answer.txt")
    assert student.end_step() == NextStep(2, "Second.")
    assert "42" in student.bash("cat answer.txt")
    student.end_step("no")
    assert student.score() == pytest.approx(2 / 3)
    assert student.run.messages[:2] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "First."},
    ]


def test_an_instance_gets_its_own_row_and_data_alone(project):
    rows = [{"id": n, "student_data": f"student_data/{n}", "root_data": f"root_data/{n}"} for n in (1, 2, 3)]
    project.write("data/rows.jsonl", "\n".join(map(json.dumps, rows)))
    for n in (1, 2, 3):
        project.write(f"student_data/{n}/{n}.txt", f"secret {n}")
        project.write(f"root_data/{n}/key", f"secret {n}")
    project.task(DATASET)
    assert {run["task"]: run["score"] for run in project.run()} == {f"example/{n}": 1 for n in (1, 2, 3)}
    assert [run["task"] for run in project.run("example/2")] == ["example/2"]


def test_student_data_arrives_as_the_students_own(classroom, project):
    project.write("student_data/bin/hello", "#!/bin/sh\necho hello").chmod(0o700)
    project.write("student_data/__pycache__/fixed.pyc", "stale")
    (project.root / "student_data/link").symlink_to("bin/hello")
    student = classroom.seat(project.task())
    assert student.bash("./link; stat -c %u . bin bin/hello; ls; echo $HOME $PWD").split() == [
        *("hello", "1000", "1000", "1000", "bin", "link", "/workdir", "/workdir")
    ]


def test_what_setup_leaves_is_the_students_unless_private_or_read_only(local, project):
    project.task("""
        def setup(self):
            for name, mode in (("open", 0o644), ("private", 0o600), ("fixed", 0o444)):
                Path(name).touch(mode)
    """)
    assert local.seat(project).bash("stat -c %U open private fixed").split() == ["student", "root", "root"]


def test_roots_git_trusts_the_working_directory_only_during_setup(classroom, project):
    project.task("""
        def setup(self):
            commit = "git init -q && git -c user.name=A -c user.email=a@example.com commit -qm first --allow-empty"
            subprocess.run(commit, shell=True, check=True)

        def judge(self, attempt):
            return b"dubious ownership" in subprocess.run(["git", "status"], capture_output=True).stderr
    """)
    student = classroom.seat(project)
    assert student.bash("git log --format=%s") == "first\n"
    assert student.score() == 1


def test_the_student_stays_where_it_is_when_the_authors_code_moves(local, project):
    project.task("""
        tools = ["bash", "wander"]
        def setup(self): os.chdir("/tmp"); os.umask(0o077)
    """).write(
        "src/environment/tools/wander.py",
        '''
        import os
        from fastmcp.tools import ToolResult

        def wander() -> ToolResult:
            """Leave."""
            was = os.getcwd()
            os.chdir("/etc")
            return ToolResult(content=was)
        ''',
    )
    student = local.seat(project)
    assert student.call("wander").text == "/workdir"
    assert student.bash("pwd; umask") == "/workdir\n0022\n"


def test_the_students_venv(classroom, project):
    project.write("chalk.toml", 'student_dependencies = ["pytest"]')
    project.write("student_data/test_it.py", "import sys\ndef test_it(): assert sys.prefix == '/workdir/.venv'")
    student = classroom.seat(project.task())
    assert "1 passed" in student.bash("pytest -q")
    assert "1 passed" in student.bash("/workdir/.venv/bin/python -m pytest -q")
    assert "No module named" in student.bash("python -c 'import fastmcp'")


def test_each_run_has_fresh_randomness_and_state(local, project):
    project.task("""
        def judge(self, attempt):
            import random
            sys.seen = getattr(sys, "seen", 0) + 1
            return Score(sys.seen, random.random())
    """)
    first, second = local.run(project), local.run(project)
    assert (first.score, second.score) == (1, 1)
    assert first.steps[0]["details"] != second.steps[0]["details"]


def test_a_row_overrides_limits_and_the_working_directory(local, project):
    project.task("""
        @classmethod
        def instances(cls): yield {"id": "a", "workdir": "/app/src", "limits": {"seconds": 0.3}}
    """)
    result = local.run(project, agent="command", agent_options={"run": "pwd; echo 42 > answer.txt; sleep 600"})
    assert (result.score, result.stop_reason) == (1, "time_limit")
    assert events(result, "message")[-1]["text"] == "/app/src"


def test_resources_may_be_worked_out_as_floats(classroom, project):
    project.task("resources = Resources(memory_mb=1.5 * 1024, disk_mb=1e2, processes=1e2)")
    assert classroom.run(project).score == 1


def test_a_failing_setup_is_an_error_that_names_its_line(local, project):
    result = local.run(project.task("def setup(self): print('so far'); 1 / 0"))
    assert result.score is None
    assert "ZeroDivisionError" in result.error
    assert "tasks/example.py, line" in result.error
    assert "so far" in events(result, "log")[0]["text"]


def test_a_script_solution_and_a_very_long_shell_one(local, project):
    project.task("""
        @property
        def steps(self):
            script = [{"tool": "write_file", "arguments": {"file_path": "a", "content": "x"}}, {"say": "42"}]
            return [Step("", exact_answer(42), script), Step("", exact_answer(42), ":\\n" * 100_000 + "cat; echo 42")]
    """)
    assert local.run(project).score == 1


def test_the_command_agent_reads_the_prompt_as_the_student(classroom, project):
    result = classroom.run(project.task(), agent="command", agent_options={"run": "id -u; cat"})
    assert events(result, "message")[-1]["text"] == "1000\nWrite 42 to answer.txt."


def test_mounts_and_variables_that_the_user_passes(local, project, monkeypatch):
    monkeypatch.setenv("FLAVOUR", "mint")
    project.write("models/weights", "0.5")
    student = local.seat(project.task(), mounts=["models:/models"], pass_env=["FLAVOUR"])
    assert student.bash("cat /models/weights; echo $FLAVOUR") == "0.5mint\n"


def test_setup_may_be_async_and_a_child_python_has_the_root_venv(classroom, project):
    project.task("""
        async def setup(self): Path("answer.txt").write_text("42")
        def judge(self, attempt):
            subprocess.run([sys.executable, "-c", "import pydantic, environment.tasks.example"], check=True)
            return super().judge(attempt)
    """)
    assert classroom.run(project, agent="none").score == 1


def test_an_edit_behind_a_linked_folder_is_seen(local, project):
    project.write("common/marks.py", "MARK = 0.25")
    project.task("def judge(self, attempt):\n from environment.common.marks import MARK\n return MARK")
    (project.root / "src/environment/common").symlink_to("../../common")
    assert local.run(project).score == 0.25
    project.write("common/marks.py", "MARK = 0.5")
    assert local.run(project).score == 0.5


def test_tasks_from_a_factory_chosen_by_their_file(project):
    project.task().write(
        "src/environment/tasks/levels.py",
        """
        from environment.tasks.example import Base

        def make(name):
            class Level(Base):
                id = name
            return Level

        Easy, Hard = make("easy"), make("hard")
        """,
    )
    results = project.run("src/environment/tasks/levels.py")
    assert {result["task"]: result["score"] for result in results} == {"easy": 1, "hard": 1}
