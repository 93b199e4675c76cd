"""The manual's examples, run as they are written."""

import asyncio
import json
import re
import shlex
import subprocess

import typer.main
from support import REPOSITORY
from tickets.workshop import Workshop, flags

from chalk.cli.app import build_app
from chalk.sdk import Settings, run_job, trust
from chalk_gateway.testing import ScriptedModel

PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(REPOSITORY.glob("docs/*.md")))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)


def block(page, holding, language="python"):
    (found,) = (text for text in blocks(page, language) if holding in text)
    return found


def defined_by(source):
    exec(source, names := {})
    return names


def commands(text):
    """The arguments of each call of `chalk` in some lines of shell."""
    found = re.findall(r"(?:^|&& |^\w+=\S+ )chalk ([^&<>|\n]*)", text.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in found]


def test_every_command_shown_is_understood(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = [words for page in PAGES for text in blocks(page, "sh") for words in commands(text)]
    assert len(shown) > 20
    for words in shown:
        command = typer.main.get_command(build_app(words[0]))
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        for folder in (word for word in words if word.startswith("runs")):
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        command.make_context("chalk", words)


def test_every_setting_shown_is_accepted(project):
    shown = [text for page in PAGES for text in blocks(page, "toml") if "[project" not in text]
    assert shown
    for text in shown:
        trust.config_dir().mkdir(parents=True, exist_ok=True)
        (file := trust.config_dir() / "chalk.toml").write_text(text)
        try:
            Settings.load(project.root)
        finally:
            file.unlink()


def write_data_for_the_tasks_shown(project):
    """Made-up rows in the shape of GSM8K's, and a small repository with one bug."""
    problem = {"question": "What are 2 crates of 600?", "answer": "2 * 600 = <<2*600=1200>>1200\n#### 1,200"}
    project.write("test.jsonl", json.dumps(problem))

    project.write("repos/humanize/sizes.py", "KILO = 100\n")
    for command in ("init -q", "add .", "-c user.name=A -c user.email=a@example.org commit -qm Start"):
        subprocess.run(["git", *command.split()], cwd=project.root / "repos/humanize", check=True)
    test = "+import sizes\n+def test_kilo(): assert sizes.KILO == 1000\n"
    fix = {
        "id": 1,
        "base_commit": "HEAD",
        "problem": "A kilo is 1000.",
        "patch": "--- a/sizes.py\n+++ b/sizes.py\n@@ -1 +1 @@\n-KILO = 100\n+KILO = 1000\n",
        "test_patch": f"--- /dev/null\n+++ b/test_sizes.py\n@@ -0,0 +1,2 @@\n{test}",
        "test_file": "test_sizes.py",
        "tests": ["test_sizes.py::test_kilo"],
        # These two take the place of the task's own install, which needs a package index.
        "build_cmd": "true",
        "student_dependencies": ["pytest"],
    }
    project.write("fixes.json", json.dumps([fix]))


def test_the_tasks_shown_are_solvable(project):
    pages = ["README.md", "docs/tasks.md", "docs/services.md"]
    shown = [source for page in pages for source in blocks(page, "python")]
    files = [source for source in shown if source.startswith("# src/")]
    for source in files:
        project.write(source.split()[1], source)
    write_data_for_the_tasks_shown(project)
    project.chalk("check")
    assert [result["score"] for result in project.run()] == [1] * len(files)
    assert [result["score"] for result in project.run("--agent", "none")] == [0] * len(files)


def test_the_readmes_ticket(tmp_path):
    shop = Workshop(tmp_path / "code")
    _, new, run, _ = commands(block("README.md", "ticket new", "sh"))
    shop.chalk(*new)
    (result,) = shop.results(*run, *flags("echo $RANDOM >> work"))
    assert (result["outcome"], result["loops"]) == ("done", 2)


def judged(classroom, project, judge, solution):
    """The scores of a solution and of doing nothing."""
    project.task(f"@property\ndef steps(self): return [Step('Go.', {judge}, {solution!r})]")
    return [classroom.run(project, agent=agent).score for agent in ("solution", "none")]


def test_the_judges(local, project):
    own = block("docs/judges.md", "def judge")
    project.write("src/environment/own.py", f"from chalk import Attempt, Score\n{own}")
    judge = "lambda attempt: __import__('environment.own').own.judge(self, attempt)"
    assert judged(local, project, judge, "seq 2 7 | grep '[2357]' > primes.txt") == [1, 0]

    steps = block("docs/judges.md", "exact_answer").splitlines()
    for step, solution in zip(steps, ["echo 42", "echo LIMA > city.txt"], strict=True):
        assert judged(local, project, f"{step}.judge", solution) == [1, 0]

    code = "Slot = lambda *ends: ends\ndef merge(slots): return [(slots[0][0], max(end for _, end in slots))]"
    cases = " ".join(block("docs/judges.md", "hidden_cases(").split())
    assert judged(local, project, cases, f"echo '{code}' > bookings.py") == [1, 0]


def test_the_model_judges_task_and_the_bash_config_pass_check(project):
    project.write("src/environment/tasks/apology.py", block("docs/models.md", "class Apology"))
    steps = "\n    id = 'slow'\n    steps = [Step('Go.', bool)]\n"
    config = block("docs/built-in-tools.md", "class SlowBuild")
    project.write("src/environment/tasks/slow.py", f"from chalk import Step\n{config}{steps}")
    assert re.findall(r"^(\w+) +src/environment/tasks.* ok$", project.chalk("check").stdout, re.MULTILINE) == [
        "apology",
        "slow",
    ]


def test_the_tests_shown_pass(tmp_path):
    defined_by(block("docs/models.md", "def test_"))["test_it_solves_the_task"](tmp_path / "model")
    defined_by(block("docs/writing-plugins.md", "def test_"))["test_the_note_is_the_answer"](tmp_path)


def test_a_group_of_rollouts_and_reading_them_back(project, monkeypatch, capsys):
    async def policy(run):
        return (await run.call("bash", {"command": "echo 42 | tee answer.txt"})).text

    monkeypatch.chdir(project.task().root)
    assert asyncio.run(defined_by(block("docs/agents.md", "open_run"))["group"]("example", policy)) == [1] * 16
    reading = block("docs/results.md", "Tally")
    next(project.root.glob("runs/*")).rename(re.search(r'"(runs/.*?)"', reading)[1])
    assert [call["tool"] for call in defined_by(reading)["calls"]] == ["bash"]
    assert capsys.readouterr().out == "1.0 0.0 1.0 0\n"


def test_the_script_and_the_smallest_agent(local, project):
    script = project.task().write("calls.json", block("docs/agents.md", '"say"', "json"))
    assert local.run(project, agent="script", agent_options={"file": str(script)}).score == 1

    project.task("def judge(self, attempt): return attempt.answer == 'note\\n'").write("student_data/note", "")
    job = local.job(project)
    lister = defined_by(block("docs/writing-an-agent.md", "class Lister"))["Lister"](job.settings)
    assert local.wait(run_job(local.runner, job, lister)).score == 1


def test_the_adapter_for_a_cli(local, project, monkeypatch):
    said = [
        {"type": "ready", "mcp_failed": False},
        {"type": "call", "id": "1", "tool": "shell", "arguments": {}},
        {"type": "output", "id": "1", "text": "42", "failed": False},
        {"type": "message", "text": "Done."},
        {"type": "done"},
    ]
    lines = "\n".join(map(json.dumps, said))
    acme = f"#!/bin/sh\ngrep -q base_url $ACME_HOME/config.json && echo 42 > answer.txt\ncat <<'END'\n{lines}\nEND\n"
    project.task().write("site/acme_cli/bin/acme", acme).chmod(0o755)
    project.write("site/acme_cli_bin-1.4.dist-info/METADATA", "Name: acme-cli-bin\nVersion: 1.4\n")
    monkeypatch.syspath_prepend(project.root / "site")
    with ScriptedModel() as model:
        for name, value in model.env("openai").items():
            monkeypatch.setenv(name, value)
        job = local.job(project, model="gpt-5")
        agent = defined_by(block("docs/writing-an-agent.md", "class Acme"))["Acme"](job.settings)
        result = local.wait(run_job(local.runner, job, agent))
    assert (result.score, result.stop_reason, result.error) == (1, "finished", None)
