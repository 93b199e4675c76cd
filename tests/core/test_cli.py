"""The commands, and what they say about bad input."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import chalk
from chalk.testing import events


def test_the_demo(project):
    results = [json.loads(line) for line in project.chalk("demo", "--json").stdout.splitlines()]
    assert [result["score"] for result in results] == [1, 0, 0]
    assert "Permission denied" in events(results[2], "tool_result")[0]["text"]


def test_init_writes_a_working_environment_and_overwrites_nothing(project):
    project.write("chalk.toml", "# mine")
    assert "kept" in project.chalk("init").stdout
    assert (project.root / "chalk.toml").read_text() == "# mine"
    assert "add-up" in project.chalk("check").stdout
    assert [result["score"] for result in project.run("-n", 3, "-j", 2)] == [1, 1, 1]
    assert "already exists" in project.chalk("init", status=2).stderr
    assert "cd 'my tasks' && chalk check" in project.chalk("init", "my tasks").stdout


def test_json_output_and_the_stored_run(project):
    project.task("print('noise at import')")
    script = project.write("s.json", '[{"tool": "bash", "arguments": {"command": "echo hi"}}, {"say": "Bye."}]')
    (result,) = project.run("--agent", "script", "-A", f"file={script}", "--out", "elsewhere")
    assert result.items() >= {"task": "example", "status": "scored", "score": 0, "error": None}.items()
    assert {"stop_reason", "tokens", "cost_usd", "seconds"} <= result.keys()
    assert Path(result["dir"]).is_relative_to(project.root / "elsewhere")
    assert json.loads(Path(result["dir"], "result.json").read_text()) == result
    assert events(result)[0]["format"] == 1
    (event,) = events(result, "tool_result")
    assert (event["tool"], event["text"], event["is_error"], event["seconds"] > 0) == ("bash", "hi\n", False, True)


def test_a_project_can_be_named_by_its_path(project):
    project.chalk("init", "sub folder")
    assert [result["task"] for result in project.run("sub folder")] == ["add-up"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["rnu"], "Unknown command 'rnu'. Did you mean 'run'?"),
        (["run", "exampel"], "Unknown task 'exampel'. Did you mean 'example'?"),
        (["run", "--agent", "soluton"], "Did you mean 'solution'?"),
        (["run", "--backend", "locl"], "Did you mean 'local'?"),
        (["run", "--agent", "command", "-A", "rum=x"], "Did you mean 'run'?"),
        (["run", "--agent", "command"], "-A run="),
        (["run", "--agent", "script", "-A", "file=missing.json"], "missing.json"),
        (["run", "--agent", "script", "-A", "file=bad.json"], "entry 2"),
        (["run", "-A", "novalue"], "KEY=VALUE"),
        (["run", "--model", "anthropic/any"], "named with --agent"),
        (["run", "-n", "0"], "-n"),
    ],
)
def test_bad_usage(project, words, message):
    project.task().write("bad.json", '[{"say": "x"}, {"tol": "bash"}]')
    assert message in project.chalk(*words, status=2).stderr
    assert not (project.root / "runs").exists()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("tools = ['bsh']", "Unknown tool 'bsh'. Did you mean 'bash'?"),
        ("import no_such_package", "src/environment/tasks/example.py: failed to import"),
        ("import chalk.extras", "install chalk-extras"),
        ("limits = {'secs': 1}", "Did you mean 'seconds'?"),
        ("limits = Limits(judge_seconds=None)", "limits.judge_seconds must be a number"),
        ("image = {'bytes': 'AAAA'}", "`image` must be text"),
        ("def tools(self): return []", "@property"),
        ("student_data = 'nowhere'", "no such folder"),
        ("student_data = '.'", "must not see"),
        ("instances = classmethod(lambda cls: [{'name': 1}])", "row 1"),
        ("instances = classmethod(lambda cls: [{'id': 1}, {'id': '1'}])", "Duplicate task id 'example/1'"),
    ],
)
def test_bad_tasks(project, body, message):
    project.task(body)
    assert message in project.chalk("run", status=2).stderr


def test_duplicate_ids_name_both_files(project):
    project.task("id = 'same'", id="one").task("id = 'same'", id="two")
    said = project.chalk("check", status=1).stderr
    assert "tasks/one.py" in said
    assert "tasks/two.py" in said


def test_a_broken_task_does_not_stop_another_that_is_named(project):
    project.task().task("import no_such_package", id="broken")
    assert project.run("example")[0]["score"] == 1
    assert "no_such_package" in project.chalk("run", "broken", status=2).stderr


def test_outside_a_project(project):
    assert "chalk init" in project.chalk("run", status=2).stderr


def test_a_backend_that_cannot_meet_the_task_refuses_before_any_run(project):
    project.task("resources = Resources(gpus=1)")
    assert "GPU" in project.chalk("run", "--backend", "local", status=1).stderr
    assert not list(project.root.glob("runs/*/*/events.jsonl"))


def test_control_characters_never_reach_the_terminal(project):
    project.task(r"def judge(self, attempt): raise ValueError('\x1b]0;title\x07\x1b[2J\x9bboo')")
    done = project.chalk("run", status=1)
    assert "boo" in done.stderr
    assert not set(done.stdout + done.stderr) & set("\x1b\x07\x9b")


def test_help_imports_nothing_heavy():
    code = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import chalk.__main__"
    said = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True, check=True).stdout
    assert "doctor" in said
    assert not {"asyncio", "docker", "fastmcp", "pydantic", "rich"} & set(said.split())


def test_the_public_names():
    assert all(getattr(chalk, name) for name in chalk.__all__)
    assert set(chalk.__all__) == {
        *("Attempt", "ChalkError", "Completed", "Limits", "ProtectedStore", "Repo", "Resources", "Score", "Step"),
        *("SubmissionError", "Task", "ToolBase", "ToolConfigWriter", "Snapshot", "open_run", "rollout", "tasks"),
        *("EndStep", "EnvironmentFault", "Episode", "ReplyRefused", "Service", "model"),
    }


def test_a_base_needs_no_id_and_a_task_does(project):
    project.task().write("src/environment/tasks/base.py", "import chalk\nclass Shared(chalk.Task): tools = ['bash']")
    project.chalk("check")
    project.write("src/environment/tasks/nameless.py", "import chalk\nclass Nameless(chalk.Task): steps = []")
    assert "(Nameless): a task needs an id" in project.chalk("check", status=1).stderr


def test_check_finds_a_misspelt_judge(project):
    project.task("@property\ndef steps(self): return [Step('', self.jduge)]")
    assert "jduge" in project.chalk("check", status=1).stderr


def test_a_dependency_with_a_source_of_its_own_is_never_asked_of_an_index(project):
    toml = '[project]\ndependencies = ["our-graders"]\n[tool.uv.sources]\nour_graders = { path = "../graders" }'
    project.task().write("pyproject.toml", toml)
    assert "Install it beside Chalk" in project.chalk("run", status=2).stderr


def test_a_list_of_ids_in_another_encoding_is_refused(project):
    project.task().write("ids.txt", "example\n".encode("utf-16"))
    assert "not UTF-8" in project.chalk("run", "ids.txt", status=2).stderr
