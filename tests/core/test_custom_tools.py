"""Tools of a project's own, as docs/tools.md describes them."""

import json
import re
import textwrap
from datetime import date
from pathlib import Path

import pytest
from pydantic import BaseModel, Field, SecretStr
from support import REPOSITORY

from chalk import ToolBase, ToolConfigWriter
from chalk.testing import events

HEAD = "from fastmcp.tools.tool import ToolResult\nfrom chalk import ToolBase\n"


def tool(project, name, source):
    project.write(f"src/environment/tools/{name}.py", HEAD + textwrap.dedent(source))


def test_the_manuals_examples_work_in_a_new_project(project, backend):
    project.chalk("init")
    page = (REPOSITORY / "docs/tools.md").read_text()
    files = re.findall(r"```python\n# (src/environment/\S+)\n(.*?)```", page, re.DOTALL)
    assert len(files) >= 3
    for name, source in files:
        project.write(name, source)
    project.chalk("check")
    (result,) = project.run("prove-it", "--backend", backend)
    assert result["score"] == 1
    assert "1 passed" in events(result, "tool_result")[1]["text"]


BROKEN = {
    "misnamed": ("def other() -> ToolResult: 'Doc.'", "must define an object called 'misnamed'"),
    "constant": ("constant = 3", "must be a function or a class"),
    "uncallable": ("class uncallable: pass", "needs a __call__ method"),
    "demanding": (
        "class demanding:\n def __init__(self, x): pass\n def __call__(self) -> ToolResult: 'Doc.'",
        "no arguments",
    ),
    "silent": ("def silent() -> ToolResult: pass", "needs a docstring"),
    "silent_class": ("class silent_class:\n 'Doc.'\n def __call__(self) -> ToolResult: pass", "needs a docstring"),
    "untyped": ("def untyped(a: int, b) -> ToolResult: 'Doc.'", "'b' of untyped needs a type annotation"),
    "starred": ("def starred(*a: int) -> ToolResult: 'Doc.'", "passed by name"),
    "stringly": ("def stringly() -> str: 'Doc.'", "return annotation of ToolResult"),
    "unreturned": ("def unreturned(): 'Doc.'", "return annotation of ToolResult"),
    "schemaless": ("class schemaless(ToolBase):\n def __call__(self) -> ToolResult: 'Doc.'", "config_schema"),
    "needy": ("import no_such_package", "pyproject.toml"),
    "garbled": ("def (", "SyntaxError"),
    "opaque": ("class Thing: pass\ndef opaque(a: Thing) -> ToolResult: 'Doc.'", "no JSON schema"),
}


def test_check_names_the_file_and_the_rule(project):
    for name, (source, _) in BROKEN.items():
        tool(project, name, source)
    tool(project, "_helper", "")
    errors = project.task().chalk("check", status=1).stderr
    for name, (_, rule) in BROKEN.items():
        assert re.search(rf"src/environment/tools/{name}\.py: .*{rule}", errors), name
    assert "_helper" not in errors


def test_kinds_of_tool(local, project):
    tool(
        project, "plain", "def plain(n: int = 2) -> ToolResult:\n 'Double it.'\n return ToolResult(content=str(2 * n))"
    )
    tool(
        project,
        "count",
        """
        class count:
            calls = 0
            def __call__(self) -> "ToolResult":
                '''Count.'''
                self.calls += 1
                return ToolResult(content=str(self.calls))
        """,
    )
    tool(project, "bash", "async def bash(command: str) -> ToolResult:\n 'No.'\n raise ValueError('no shell today')")
    project.task("tools = ['plain', 'count', 'bash']")
    first, second = local.seat(project), local.seat(project)
    assert {each["name"]: each["description"] for each in first.run.tools} == {
        "plain": "Double it.",
        "count": "Count.",
        "bash": "No.",
    }
    assert [first.call("plain").text, first.call("plain", n=5).text] == ["4", "10"]
    assert [first.call("count").text, first.call("count").text, second.call("count").text] == ["1", "2", "1"]
    failed = first.call("bash", command="ls")
    assert (failed.is_error, failed.text) == (True, "no shell today")
    assert first.call("no_such_tool").is_error


def test_the_model_sees_the_first_block_and_the_transcript_keeps_all(local, project):
    tool(
        project,
        "two",
        """
        from mcp.types import TextContent
        def two() -> ToolResult:
            '''Two blocks.'''
            return ToolResult(content=[TextContent(type="text", text=text) for text in "ab"])
        """,
    )
    student = local.seat(project.task("tools = ['two']"))
    assert student.call("two").text == "a"
    (event,) = events(student.end_step(), "tool_result")
    assert (event["text"], [block["text"] for block in event["content"]]) == ("a", ["a", "b"])


def test_arguments_and_results_that_json_resists_do_not_end_the_run(local, project):
    tool(project, "odd", "def odd() -> ToolResult:\n 'Odd.'\n return ToolResult(content='\\udc80')")
    student = local.seat(project.task("tools = ['bash', 'odd']"))
    assert student.call("odd").is_error
    assert student.call("bash", command=json.loads("[" * 500 + "]" * 500)).is_error
    assert student.bash("echo '\ud800'") == "?\n"
    assert student.score() == 0


DEMOTING = """
    import asyncio, os
    from chalk.subprocess import make_demote_fn, make_preexec, student_env

    async def demoted(command: str, how: str) -> ToolResult:
        '''Run a command as the student.'''
        os.environ["GRADER_API_KEY"], os.environ["COLOUR"] = "secret", "blue"
        preexec = {"bare": make_demote_fn(), "pipes": make_demote_fn(1), "session": make_preexec(1)}[how]
        child = await asyncio.create_subprocess_exec(
            "bash", "-c", command, stdout=asyncio.subprocess.PIPE, env=student_env(), preexec_fn=preexec
        )
        return ToolResult(content=(await child.communicate())[0].decode())
"""


def test_running_commands_as_the_student(classroom, project):
    tool(project, "demoted", DEMOTING)
    student = classroom.seat(project.task("tools = ['demoted']"))

    def run(command, how="bare"):
        return student.call("demoted", command=command, how=how).text.strip()

    assert run("echo $(id -u) $(id -G) $CHALK_DEMOTE_ID") == "1000 1000 1000"
    assert run("echo $HOME $USER $LOGNAME $COLOUR $GRADER_API_KEY") == "/workdir student student blue"
    assert run("echo reopened > /dev/stdout || echo denied") == "denied"
    assert run("echo reopened > /dev/stdout", "pipes") == "reopened"
    leads = "read -ra stat < /proc/$$/stat; echo $((stat[5] == $$))"
    assert (run(leads), run(leads, "session")) == ("0", "1")
    # It inherits descriptors 0 and 2, neither of which is the channel.
    assert run("cat; head -c 100000 /dev/urandom >&2; cat /proc/self/oom_score_adj") == "1000"


def test_configs_are_json_in_roots_home_and_writes_chain(classroom, project):
    project.task("""
        def configure_tools(self):
            from chalk.tools.bash import BashConfig
            ToolConfigWriter().write("bash", BashConfig()).write("bash", BashConfig(default_timeout_s=1))
        def judge(self, attempt):
            return '"default_timeout_s":1' in Path("/root/.config/chalk/tool_configs/bash.json").read_text()
    """)
    student = classroom.seat(project)
    assert "late" not in student.bash("sleep 20; echo late")
    assert student.score() == 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "def configure_tools(self):\n from chalk.tools.bash import BashConfig\n"
            " ToolConfigWriter().write('bsh', BashConfig())",
            "Unknown tool 'bsh'. Did you mean 'bash'?",
        ),
        ("tools = ['needy']", "src/environment/tools/needy.py: failed to import"),
    ],
)
def test_mistakes_are_reported_before_the_student_starts(project, body, message):
    tool(project, "needy", "import no_such_package")
    project.task(body)
    script = project.write("script.json", "[]")
    (result,) = project.run("--agent", "script", "-A", f"file={script}", status=1)
    assert message in result["error"]
    assert not events(result, "message")
    assert message in project.chalk("check", status=1).stderr


def test_a_tools_dependencies_come_from_pyproject_and_stay_roots(classroom, project):
    project.write("pyproject.toml", '[project]\nname = "x"\ndependencies = ["chalk", "roman==4.2", "pydantic"]')
    tool(
        project,
        "numeral",
        "import roman\ndef numeral(n: int) -> ToolResult:\n 'N.'\n return ToolResult(roman.toRoman(n))",
    )
    student = classroom.seat(project.task("tools = ['numeral', 'bash']"))
    assert student.call("numeral", n=14).text == "XIV"
    assert "No module named" in student.bash("/.chalk/python/bin/python -c 'import roman'")


def test_the_port_for_cli_agents_takes_large_calls_and_no_web_pages(local, project):
    project.task("tools = ['size']").write(
        "src/environment/tools/size.py",
        '''
        from fastmcp.tools import ToolResult

        def size(text: str) -> ToolResult:
            """Count."""
            return ToolResult(content=str(len(text)))
        ''',
    )
    project.write(
        "student_data/call.py",
        """
        import json, os, urllib.error, urllib.request
        params = {"name": "size", "arguments": {"text": "x" * 5_000_000}}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
        headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        for data, more in ((body, {}), (b"{}", {"origin": "http://page.example"})):
            request = urllib.request.Request(os.environ["CHALK_MCP_URL"], data, headers | more)
            try:
                print(json.load(urllib.request.urlopen(request))["result"]["content"][0]["text"])
            except urllib.error.HTTPError as error:
                print(error.code)
        """,
    )
    result = local.run(project, agent="command", agent_options={"run": "python call.py"})
    assert events(result, "message")[-1]["text"].split() == ["5000000", "403"]


def test_a_config_arrives_as_it_was_written(tmp_path, monkeypatch):
    class Config(BaseModel):
        key: SecretStr
        most: float
        places: dict[Path, set[date]] = Field(alias="where")

    class lookup(ToolBase[Config]):
        config_schema = Config

    monkeypatch.setenv("HOME", str(tmp_path))
    written = Config(key="made-up", most=float("inf"), where={Path("/a"): {date(2020, 1, 2)}})
    ToolConfigWriter().write("lookup", written)
    assert lookup().config == written


def test_a_tool_that_raises_what_no_future_holds_gives_an_error(local, project):
    tool(project, "odd", "import sys\ndef odd(code: str) -> ToolResult:\n    'Fail.'\n    eval(code)")
    student = local.seat(project.task("tools = ['odd']\nlimits = Limits(seconds=30)"))
    assert "StopIteration" in student.call("odd", code="next(iter([]))").text
    assert "SystemExit: 3" in student.call("odd", code="sys.exit(3)").text
    assert "KeyboardInterrupt" in student.call("odd", code="exec('raise KeyboardInterrupt')").text
    assert student.call("odd", code="exec('import asyncio; raise asyncio.CancelledError')").is_error
    assert student.score() == 0
