"""Whole commands on `local`, each at a usual size and at ten times that: python tests/benchmarks/wide.py [CASE...]

Each figure is the median of three. The Harbor task needs Docker with the image chalk-test:base.
"""

import json
import os
import re
import sys
import tempfile
from pathlib import Path

from workload import make_project, median_seconds, run_workload

from chalk.testing import Project
from chalk_gateway.testing import Call, ScriptedModel

LOCAL = ("--backend", "local")
TOOL = '''
from fastmcp.tools import ToolResult

def look_up(key: str, limit: int = 5) -> ToolResult:
    """Look a key up."""
    return ToolResult(content=key * limit)
'''
HIDDEN_TESTS = """
    student_dependencies = ["pytest"]

    @property
    def steps(self):
        return [Step("Add.", hidden_tests("tests"), solution="echo 'def add(a, b): return a + b' > solution.py")]
"""


def passing(project, *flags, **how):
    def run():
        assert {result["score"] for result in project.run(*flags, **how)} == {1}

    return run


def custom_tool(project, calls):
    project.write("src/environment/tools/look_up.py", TOOL)
    solution = f"[{{'tool': 'look_up', 'arguments': {{'key': 'k'}}}}] * {calls}"
    project.task(f"tools = ['look_up']\nsteps = [Step('Go.', lambda attempt: 1, solution={solution})]")
    yield passing(project, *LOCAL)


def hidden_tests(project, tests):
    cases = (f"def test_{n}():\n    assert add({n}, 1) == {n + 1}\n" for n in range(tests))
    project.task(HIDDEN_TESTS).write("root_data/tests/test_add.py", "from solution import add\n" + "".join(cases))
    yield passing(project, *LOCAL)


def conversation(project, turns, agent, tool):
    def script(seen):
        taken = sum(message["role"] == "assistant" for message in seen.body["messages"])
        if taken >= turns or "tools" not in seen.body:
            return "Done."
        return Call(tool, {"command": f"seq {taken} {taken + 50}; echo 42 > answer.txt"})

    with ScriptedModel(script) as model:
        flags = ("--agent", agent, "--model", "anthropic/claude-sonnet-4-5")
        run = passing(project.task(), *LOCAL, *flags, env=model.env() | {"CHALK_BUDGET_USD": "inf"})

        def run_and_forget():
            run()
            model.requests.clear()

        yield run_and_forget


def builtin(project, turns):
    yield from conversation(project, turns, "builtin", "bash")


def claude(project, turns):
    yield from conversation(project, turns, "claude", "Bash")


def harbor(project, files):
    project.write("task/task.toml", '[environment]\ndocker_image = "chalk-test:base"\nallow_internet = false\n')
    project.write("task/instruction.md", "Write the files.")
    project.write("task/solution/solve.sh", f"mkdir -p /app; for n in {{1..{files}}}; do echo $n > /app/$n; done")
    project.write("task/tests/test.sh", f"#!/bin/bash\ngrep -cx {files} /app/{files} > /logs/verifier/reward.txt")
    yield passing(project, "task", "--backend", "docker")


def stored_batch(project, runs):
    _, results = run_workload(make_project(project.root), *LOCAL, "-n", runs)
    return Path(results[0]["dir"]).parent


def regrade(project, runs):
    batch = stored_batch(project, runs)
    yield lambda: project.chalk("regrade", batch)


def export(project, runs):
    batch = stored_batch(project, runs)
    yield lambda: project.chalk("export", batch)


def audit(project, tasks):
    for number in range(tasks):
        project.task(id=f"task{number}")
    yield lambda: [json.loads(line) for line in project.chalk("audit", "--json", *LOCAL).stdout.splitlines()]


CASES = {
    custom_tool: (100, "calls"),
    hidden_tests: (30, "tests"),
    builtin: (200, "turns"),
    claude: (10, "turns"),
    harbor: (500, "files"),
    regrade: (30, "runs"),
    export: (30, "runs"),
    audit: (1, "tasks"),
}


def seconds_for(case, size):
    with tempfile.TemporaryDirectory() as folder:
        (seconds,) = (median_seconds(work, 3) for work in case(Project(Path(folder)), size))
    return seconds


def main():
    for name in [name for name in os.environ if re.match(r"CHALK_|ANTHROPIC_|CLAUDE_|OPENAI_|OTEL_", name)]:
        del os.environ[name]
    for case, (size, unit) in CASES.items():
        if case.__name__ in (sys.argv[1:] or [case.__name__]):
            usual = seconds_for(case, size)
            large = seconds_for(case, 10 * size)
            print(f"{case.__name__:<14}{size} {unit}: {usual:.2f} s; {10 * size}: {large:.2f} s", flush=True)


if __name__ == "__main__":
    main()
