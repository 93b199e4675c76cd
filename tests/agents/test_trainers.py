"""What a trainer needs beside `open_run`: the list of tasks, rows of its own, its tokens, and a blocking form."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.processes import has_ended

import chalk
from chalk import blocking
from chalk.builtin.row_fields import RowFields
from chalk.sdk import UsageError
from chalk.testing import events, wait_until

SUMS = """
    tools = ["bash"]

    @classmethod
    def instances(cls):
        yield {"id": 1, "a": 1, "b": 2, "hint": "easy", "source": "a book"}
        yield {"id": 2, "a": 3, "b": 4, "source": "a book"}

    @property
    def steps(self):
        hint = self.row["hint"] if len(self.row) == 5 else ""
        return [Step(f"{self.row['a']} plus the secret? {hint}", self.judge)]

    def judge(self, attempt):
        row = self.row
        return attempt.answer == str(row["a"] + row["b"])
"""

TOOL = """
    from fastmcp.tools import ToolResult
    from pydantic import BaseModel

    class Point(BaseModel):
        x: int

    def move(to: Point) -> ToolResult:
        "Move there."
        return ToolResult(content="moved")
"""


@pytest.fixture(autouse=True)
def no_backend_is_left():
    yield
    blocking.close()


def test_tasks_gives_ids_rows_and_the_tools_that_a_run_offers(project):
    project.task(SUMS, id="sums").task('tools = ["move", "bash"]\nsystem_prompt = "Be brief."', id="walk")
    project.write("src/environment/tools/move.py", TOOL)
    listed = chalk.tasks(project.root)
    assert [(task.id, task.row.get("a"), task.system_prompt) for task in listed] == [
        ("sums/1", 1, None),
        ("sums/2", 3, None),
        ("walk", None, "Be brief."),
    ]
    assert not (project.root / "runs").exists()
    for task in listed[1:]:
        with blocking.open_run(task.id, project=project.root) as run:
            assert run.tools == task.tools
    assert [task.id for task in chalk.tasks(project.root, "sums")] == ["sums/1", "sums/2"]
    with pytest.raises(UsageError, match="sums"):
        chalk.tasks(project.root, "smus")


def test_a_given_row_is_run_forked_and_regraded_even_if_its_id_is_taken(project):
    project.task(SUMS, id="sums")
    with blocking.open_run("sums", row={"id": 1, "a": 20, "b": 22}, project=project.root, keep="all") as run:
        assert run.messages[0]["content"].startswith("20 plus")
        snapshot = run.snapshot()
        result = run.end_step("42")
    assert (result.task, result.score) == ("sums/1", 1)
    with blocking.open_run(snapshot.path) as branch:
        assert branch.end_step("42").score == 1
    assert json.loads(project.chalk("regrade", result.dir, "--json").stdout)["score"] == 1


def test_a_row_needs_no_id_and_no_dataset_and_can_set_what_any_row_can(project):
    project.task("def judge(self, attempt): return self.row['score']")
    results = [
        *blocking.rollout("example", row={"score": 0.25}, agent="none", n=2, seed=7, project=project.root),
        *blocking.rollout("example", row={"score": 1, "limits": {"seconds": 99}}, agent="none", project=project.root),
    ]
    assert [result.score for result in results] == [0.25, 0.25, 1]
    assert results[0].task == results[1].task != results[2].task
    assert results[2].conditions["limits"]["seconds"] == 99


@pytest.mark.parametrize(
    ("name", "row", "problem"),
    [
        ("sums", {"a": 1, "B": 2}, "sums: a row lacks `b`, which the task reads: {'B': 2, 'a': 1"),
        ("sums", {"a": 1, "b": object()}, "column `b`"),
        ("sums", {"a": 1, "b": 2, "limits": {"secs": 1}}, "seconds"),
        ("sums", [1, 2], "must be a dict"),
        ("sums/1", {"a": 1, "b": 2}, "has a row already"),
        ("smus", {"a": 1, "b": 2}, "sums"),
    ],
)
def test_a_bad_row_is_an_error_before_any_run(project, name, row, problem):
    project.task(SUMS, id="sums")
    with pytest.raises(UsageError, match=problem):
        blocking.rollout(name, row=row, agent="none", project=project.root)
    assert not (project.root / "runs").exists()


def test_tasks_refuses_one_of_the_datasets_own_rows_that_no_run_could_use(project):
    project.task(
        """
        @classmethod
        def instances(cls):
            return [{"id": 1, "a": 1}, {"id": 2}]

        def setup(self):
            self.a = self.row["a"]
        """
    )
    with pytest.raises(UsageError, match="example/2: a row lacks `a`"):
        chalk.tasks(project.root)
    assert len(chalk.tasks(project.root, "example/1")) == 1


def test_only_plain_reads_of_the_row_itself_make_a_field_needed():
    class Careful(chalk.Task):
        def setup(self):
            row = self.row
            self.row.setdefault("filled", row["always"])
            print(row["filled"])
            if "maybe" in row:
                print(row["maybe"], row["sometimes"])

        def judge(self, attempt):
            return [row["column"] for row in attempt.table] == self.row["key"]

    class WithDefaults(Careful):
        def __init__(self):
            self.row = {"always": 1, **self.row}

    assert RowFields(Careful).read == {"always", "sometimes", "key"}
    assert RowFields(Careful).always_read == {"always"}
    assert RowFields(WithDefaults).read == set()


def test_a_callers_messages_calls_and_tokens_enter_the_transcript(two_steps):
    with blocking.open_run("example", project=two_steps().root) as run:
        run.say("", reasoning="Hm.", prompt_token_ids=(1, 2), completion_token_ids=range(3, 5), logprobs=[-1, -0.5])
        run.call("bash", {"command": "echo 42 > answer.txt"}, id="mine")
        run.record_call("search", {"for": "x"}, "Nothing.")
        run.say("Go on.", role="user")
        run.say("Done.")
        assert run.end_step("Done.").score == 1
        for wrong in ({"prompt_token_ids": [1]}, {"prompt_token_ids": ["1"], "completion_token_ids": [2]}):
            with pytest.raises(UsageError, match="whole numbers"):
                run.say("word", **wrong)
        with pytest.raises(UsageError, match="2 `logprobs` for 1"):
            run.say("word", prompt_token_ids=[1], completion_token_ids=[2], logprobs=[0, 0])
        run.say("word")
        result = run.end_step()
    assert (result.score, result.input_tokens, result.output_tokens) == (1, 2, 2)
    (call,) = events(result, "model_call")
    assert (call["prompt_token_ids"], call["completion_token_ids"], call["logprobs"]) == ([1, 2], [3, 4], [-1, -0.5])
    said = [event["text"] for event in events(result, "message")]
    assert said[2:] == ["", "Go on.", "Done.", "Say the word.", "word"]
    assert [event["id"] for event in events(result, "tool_result")] == ["mine", "call-1"]
    assert events(result, "tool_result")[1]["text"] == "Nothing."


def test_a_trainer_can_have_only_the_time_of_tool_calls_count(project):
    project.task("limits = Limits(seconds=0.5)\ndef judge(self, attempt): return attempt.answer == 'late'")
    how = {"project": project.root, "agent_options": {"clock": "calls"}}
    with blocking.open_run("example", **how) as idle, blocking.open_run("example", **how) as busy:
        busy.call("bash", {"command": "sleep 600"})
        assert busy.end_step("late").stop_reason == "time_limit"
        assert idle.end_step("late").score == 1
    with pytest.raises(UsageError, match="all or calls"):
        blocking.open_run("example", project=project.root, agent_options={"clock": "none"}).__enter__()


def test_threads_share_the_blocking_form(project):
    project.task()

    def score(number):
        with blocking.open_run("example", project=project.root) as run:
            run.call("bash", {"command": f"echo {number} > answer.txt"})
            return run.end_step().score

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(score, [42, 41, 42, 41])) == [1, 0, 1, 0]


def test_a_program_that_exits_with_a_run_open_ends_quietly_and_leaves_no_process(project):
    code = """
import sys, psutil
from chalk import blocking
opening = blocking.open_run("example", row={"a": 1}, project=sys.argv[1], backend="local")
opening.__enter__()
print(*(child.pid for child in psutil.Process().children(recursive=True)))
"""
    ended = subprocess.run([sys.executable, "-c", code, project.task().root], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    children = [int(pid) for pid in ended.stdout.split()]
    assert children
    wait_until(lambda: all(map(has_ended, children)))
