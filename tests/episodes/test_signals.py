"""`EnvironmentFault` and `EndStep`."""

from pathlib import Path

import pytest

from chalk.testing import events

TOOL = """
{imports}
from fastmcp.tools import ToolResult
from chalk import EndStep, EnvironmentFault

{kind}def act(how: str) -> ToolResult:
    "Act."
    raise EndStep("Goodbye.") if how == "end" else EnvironmentFault("the simulator is down")
"""
TASK = """
    tools = ["bash", "act"]

    @property
    def steps(self):
        calls = [
            {"tool": "bash", "arguments": {"command": "echo 42 > answer.txt"}},
            {"tool": "act", "arguments": {"how": HOW}},
            {"tool": "bash", "arguments": {"command": "rm answer.txt"}},
        ]
        return [Step("Go.", self.judge, solution=calls)]
"""


def with_tool(project, how, kind="", imports=""):
    project.write("src/environment/tools/act.py", TOOL.format(kind=kind, imports=imports))
    return project.task(TASK.replace("HOW", repr(how)))


@pytest.mark.parametrize(("kind", "imports"), [("", ""), ("async ", "from fastmcp import Context")])
def test_a_tool_ends_the_step_and_the_work_is_graded(local, project, kind, imports):
    result = local.run(with_tool(project, "end", kind, imports))
    assert (result.score, result.stop_reason) == (1, "end_step")
    assert [(each["text"], each["is_error"]) for each in events(result, "tool_result")][1:] == [("Goodbye.", False)]


def test_a_caller_sees_at_once_that_the_step_has_ended(local, project):
    student = local.seat(with_tool(project, "end"))
    assert student.call("act", how="end").text == "Goodbye."
    assert student.run.stopped
    assert student.end_step().stop_reason == "end_step"


def test_a_tools_fault_is_tried_again_and_then_gets_no_score(classroom, project):
    result = classroom.run(with_tool(project, "fail"), retries=1)
    assert (result.score, result.error) == (None, "The task reported a fault: the simulator is down")
    assert Path(result.dir, "events.1.jsonl").exists()


@pytest.mark.parametrize(
    "member",
    ["def setup(self):", "def judge(self, attempt):", "async def play(self, episode):\n  await episode.ask('')"],
)
def test_any_of_the_tasks_code_can_report_a_fault(local, project, member):
    project.task(f"{member}\n  from chalk import EnvironmentFault\n  raise EnvironmentFault('no licence')")
    result = local.run(project, agent="none", retries=1)
    assert (result.score, result.error) == (None, "The task reported a fault: no licence")
    assert Path(result.dir, "events.1.jsonl").exists()
