"""A plain tool is served with no fastmcp in the sandbox, and must behave as if it were there."""

import asyncio
import enum
import json
from typing import Annotated, Any, Literal

import pydantic
import pytest
from fastmcp.tools import ToolResult

from chalk.author.by_fastmcp import FastMcpTool
from chalk.author.outline import Outline
from chalk.proctor import Field, ToolOutput
from chalk.proctor.calls import Calls
from chalk.proctor.toolbox import Toolbox
from chalk.protocol.requests import MAX_OUTLINE, DescribeTools
from chalk.runtime import schemas
from chalk.sdk import Fault, builtin_tools
from chalk.testing import events

LOADED = "[name for name in ('fastmcp', 'mcp', 'pydantic.main') if name in __import__('sys').modules]"
PLAIN = Outline("nothing", "Do nothing.", []).json
PIXEL = "R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="


async def every_kind(
    text: Annotated[str, "A text."],
    count: Annotated[int | None, Field(description="A count.", ge=1)] = None,
    share: float = 0.5,
    *,
    loud: bool = False,
    mode: Literal["a", 2] = "a",
    either: int | str = 0,
    names: list[str] = ["x"],  # noqa: B006
    table: dict[str, list[float]] | None = None,
    bare: dict = {},  # noqa: B006
    anything: Any = None,
) -> ToolResult:
    """Say what arrived.

    Args:
        share: A share.
    """
    names.append("changed")
    return ToolOutput.of_text(repr([text, count, share, loud, mode, either, names, table, bare, anything]))


async def scalars(
    text: str,
    count: Annotated[int | None, Field(description="A count.", ge=1)] = None,
    whole: Annotated[int, pydantic.Field(description="A number.")] = 0,
    share: float | None = 0.5,
    loud: bool = False,
) -> ToolResult:
    """Say what arrived."""
    return ToolOutput.of_text(repr([text, count, whole, share, loud]))


VALUES = [None, True, 0, 2, -1, 2.0, 2.5, 10**30, float("nan"), "", "a", "2", " 2 ", "2.5", "yes", "[1]", "\ud800"]
VALUES += [[], ["a"], [1], {}, {"k": [1, "2"]}, {"k": 1}]


@pytest.mark.parametrize("tool", [every_kind, scalars])
def test_arguments_get_the_results_and_messages_of_fastmcp(monkeypatch, tool):
    monkeypatch.setattr(tool, "__module__", "chalk.tools.example")  # These never go through fastmcp.
    outline = Outline.of("tool", tool)
    names = [parameter.name for parameter in outline.parameters]
    cases = [{}, *({"text": "t", name: value} for name in [*names, "unknown"] for value in VALUES)]

    async def main():
        real = FastMcpTool(outline, lambda arguments: tool(**arguments))
        plain = await Toolbox.open({"tool": f"{__name__}:{tool.__name__}"}, Calls(), schemas.describe)
        assert await plain.list_tools() == [await real.listing()]
        count = (await real.listing())["inputSchema"]["properties"]["count"]
        assert (count["description"], count["anyOf"][0]["minimum"]) == ("A count.", 1)
        for arguments in cases:
            try:
                expected, _ = await real.call(arguments)
            except Exception as error:
                expected = ToolOutput.of_text(str(error), is_error=True)
            assert await plain.call("tool", arguments) == (expected, None), arguments

    assert outline.json
    asyncio.run(main())


class Colour(enum.StrEnum):
    RED = "red"


@pytest.mark.parametrize(
    ("hint", "default"),
    [
        (Colour, None),
        (str, Colour.RED),
        (list[int], (1,)),
        (set[int], None),
        (Literal[Colour.RED], None),
        (Annotated[int, pydantic.Field(le=3)], None),
        (Annotated[int, pydantic.Field(description="A number.", alias="n")], None),
        (Annotated[int, pydantic.Field(strict=True)], None),
        (Annotated[int, pydantic.Field(default=None)], 1),
        (int, pydantic.Field(default=1)),
    ],
)
def test_what_json_would_change_is_left_to_fastmcp(hint, default):
    def tool(value: hint = default) -> ToolResult:
        """Doc."""

    assert Outline.of("tool", tool).json is None


def play(project, calls, *flags):
    """This takes a command of its own, as a shared warm process imports what any earlier test has needed."""
    script = project.write("script.json", json.dumps([{"tool": tool, "arguments": given} for tool, given in calls]))
    return project.run("example", "--agent", "script", "-A", f"file={script}", *flags)


def test_a_new_project_and_the_built_in_tools_import_no_slow_library(project, backend):
    project.chalk("init")
    project.task(f"tools = {[*builtin_tools(), 'multiply']}\ndef judge(self, attempt): return not {LOADED}")
    calls = [
        ("multiply", {"a": "6", "b": 7}),
        ("multiply", {"a": "six", "b": 7}),
        ("write_file", {"file_path": "a.txt", "content": PIXEL}),
        ("bash", {"command": "base64 -d a.txt > a.gif"}),
        ("view_image_file", {"file_path": "a.gif"}),
    ]
    (result,) = play(project, calls, "--backend", backend)
    outputs = events(result, "tool_result")
    assert [output["is_error"] for output in outputs] == [False, True, False, False, False]
    assert outputs[0]["text"] == "42"
    assert result["score"] == 1


USES = {
    "str(type(EARLY[0]) is ToolResult and 'fastmcp' not in sys.modules)": "True",
    "EARLY.pop().content[0].text": "a",
    "EARLY.pop()": "a",
    "str(isinstance(EARLY.pop(), ToolResult))": "True",
    "str(EARLY.pop() == ToolResult('a'))": "True",
    "changed(EARLY.pop())": "b",
    "copy.deepcopy(EARLY.pop())": "a",
    "copy.deepcopy(changed(EARLY.pop()))": "b",
    "str(pickle.dumps(EARLY[-1]) == pickle.dumps(looked_into(EARLY.pop())))": "True",
    "ToolResult(structured_content={'a': 1})": '{"a":1}',
    "ToolResult(['a', 1])": '["a",1]',
    "str(isinstance(ToolResult(1), ToolResult))": "True",
    "type(ToolResult)('Mine', (ToolResult,), {'__module__': 'x'})('c')": "c",
    "str('content' in ToolResult.model_fields)": "True",
}


def test_the_stand_in_for_a_result_does_all_that_the_real_one_does(project):
    project.task("tools = ['use']").write(
        "src/environment/tools/use.py",
        """
        import copy, pickle, sys
        from fastmcp.tools import ToolResult

        EARLY = [ToolResult("a") for _ in range(10)]

        def changed(result):
            result.content[0].text = "b"
            return result

        def looked_into(result):
            return result.content and result

        def use(code: str) -> ToolResult:
            'Evaluate.'
            return eval(code)
        """,
    )
    (result,) = play(project, [("use", {"code": code}) for code in USES], "--backend", "local")
    assert dict(zip(USES, (output["text"] for output in events(result, "tool_result")), strict=True)) == USES


def test_a_schema_follows_what_the_tool_is_in_its_sandbox(local, project):
    project.task("tools = ['pick']").write(
        "src/environment/tools/pick.py",
        """
        from pathlib import Path
        from typing import Literal
        from fastmcp.tools import ToolResult

        def pick(choice: Literal[*Path("/root_data/choices").read_text().split()]) -> ToolResult:
            'Pick.'
        """,
    )
    for choices in (["a", "b"], ["c", "d"]):
        project.write("root_data/choices", " ".join(choices))
        (tool,) = local.seat(project).run.tools
        assert tool["inputSchema"]["properties"]["choice"]["enum"] == choices


def test_the_collector_runs_in_a_sandbox(classroom, project):
    assert classroom.seat(project.task("def judge(self, attempt): return __import__('gc').isenabled()")).score() == 1


def test_local_imports_for_all_runs_what_one_has_needed(project):
    project.task(f"""
        def judge(self, attempt):
            was_there = "fastmcp" in {LOADED}
            import fastmcp
            return was_there
    """)
    results = play(project, [], "--backend", "local", "-n", 2, "-j", 1)
    assert [result["score"] for result in results] == [0, 1]


@pytest.mark.parametrize("asks", [[["a", "b"]], [["a" * (MAX_OUTLINE + 1)]], [[PLAIN], [PLAIN]]])
def test_the_host_describes_no_more_than_a_sandboxs_tools(asks):
    async def main():
        answer = schemas.describer(1)
        for outlines in asks[:-1]:
            await answer(DescribeTools(outlines))
        with pytest.raises(Fault, match="more schemas"):
            await answer(DescribeTools(asks[-1]))

    asyncio.run(main())
