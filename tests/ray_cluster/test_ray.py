import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from harbor_tasks import samples

from chalk.testing import Project, events, wait_until

RAY = ("--executor", "ray")
DATASET = """
instances = classmethod(lambda cls: [{"id": n} for n in range(12)])

def judge(self, attempt):
    assert Path("/root_data/key.txt").read_text() == attempt.read_text("given.txt") + attempt.read_text("answer.txt")
    return Score(self.row["id"] / 11, attempt.answer)
"""
WHERE = "run=echo 42 > answer.txt; sleep 0.5; echo $NODE_NAME"


def scores(results):
    return sorted((result["task"], result["number"], result["score"]) for result in results)


def stored(project, out="runs"):
    return [json.loads(path.read_bytes()) for path in project.root.glob(f"{out}/*/*/result.json")]


def test_two_nodes_score_as_one_machine_though_one_is_killed(cluster, project):
    project.task(DATASET)
    project.write("student_data/given.txt", "the answer: ")
    project.write("root_data/key.txt", "the answer: 42\n")
    for name in (".env", "src/environment/.env", "runs/old/secret.txt", "student_data/.venv/lib/.env"):
        project.write(name, "KEY=made-up")
    for name in ("src/environment/out/.work/secret.txt", "src/environment/out/example.1/events.jsonl"):
        project.write(name, "")  # as `open_run` leaves them, with no batch file
    words, env = ("-n", 3, "--agent", "command", "-A", WHERE), {"CHALK_PASS_ENV": "NODE_NAME"}
    alone = project.run(*words, "-j", 8, "--out", "alone")

    def nodes():
        return [result["steps"][0]["details"] for result in stored(project)]

    second = cluster.add_node(NODE_NAME="second")
    with project.start("run", "--json", *RAY, *words, env=env) as process:
        wait_until(lambda: process.poll() is not None or nodes().count("second") >= 3, 200)
        cluster.kill(second)
        assert len(nodes()) < 30
        stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    results = [json.loads(line) for line in stdout.splitlines()]
    assert scores(results) == scores(stored(project)) == scores(alone) and len(alone) == 36
    assert set(nodes()) == {"head", "second"}
    assert all(len(events(result, "run_end")) == 1 for result in results)
    shipped = {path.name for path in cluster.folder.glob("cache*/chalk/ray-*/**/*")}
    assert "key.txt" in shipped and not {".env", "secret.txt"} & shipped


def test_a_script_and_a_repository_travel(project):
    project.task("repo = {'source': 'origin'}")
    project.write("origin/part.txt", "42")
    script = "git init -q && git add . && git -c user.name=a -c user.email=a@a commit -qm one"
    subprocess.run(script, shell=True, cwd=project.root / "origin", check=True)
    project.write("script.json", '[{"tool": "bash", "arguments": {"command": "cp part.txt answer.txt"}}]')
    (result,) = project.run(*RAY, "--agent", "script", "-A", "file=script.json")
    assert result["score"] == 1
    assert json.loads(project.chalk("regrade", result["dir"], "--json").stdout)["score"] == 1


@pytest.mark.parametrize("name", ["two-steps", "separate"])
def test_an_imported_task_travels(project, name):
    (result,) = samples.write(project, samples.TASKS[name]).run(*RAY)
    assert result["score"] == samples.REWARDS[name][0]


def test_a_node_that_cannot_run_the_backend_is_left_out(cluster, project):
    broken = cluster.add_node(XDG_CACHE_HOME="/dev/null")
    try:
        done = project.task().chalk("run", *RAY, "-n", 8)
    finally:
        cluster.kill(broken)
    assert "Leaving out the node" in done.stderr
    assert [result["score"] for result in stored(project)] == [1] * 8


def test_refusals_come_before_any_run(project):
    project.task("resources = {'cpus': 2}", id="large").task("student_data = 'data'", id="secret").task()
    project.write("data/.env", "KEY=made-up")
    project.task("root_data = 'answers'", id="built").write("answers/key.txt", "42")
    project.write("Dockerfile", "FROM chalk-test:base\nCOPY . /app\n")
    with project.start("run", *RAY) as process:
        said = process.communicate()[1]
    assert "what large asks for: CPU=2" in said and "data/.env" in said
    assert "could copy answers into the student's image" in said
    assert process.returncode and not (project.root / "runs").exists()


def test_a_key_is_sent_only_when_named(project):
    words = (*RAY, "--agent", "builtin", "--model", "openai/gpt-5")
    env = {
        "OPENAI_API_KEY": "made-up",
        "OPENAI_BASE_URL": "http://127.0.0.1:9/v1",
    }  # closed, in the cluster's namespace
    said = project.task().chalk("run", *words, env=env, status=1).stderr
    assert "No node" in said and "OPENAI_API_KEY" in said
    env |= {"CHALK_RAY_ENV": ",".join(env), "CHALK_MODEL_RETRIES": "0", "CHALK_RETRIES": "0"}
    (result,) = project.run(*words, env=env, status=1)
    assert events(result, "model_error")


def test_an_interrupt_leaves_no_sandbox(project):
    def sleepers():
        return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", "777"]]

    with project.task().start("run", *RAY, "--agent", "command", "-A", "run=sleep 777") as process:
        wait_until(sleepers, 200)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    assert process.returncode == 130 and "Traceback" not in said
    wait_until(lambda: not sleepers())


def test_open_run_in_an_actor(cluster, project):
    shared = Project(cluster.folder / "on every node").task()
    program = project.write(
        "train.py",
        f"""
        import asyncio, ray, chalk

        @ray.remote
        class Trainer:
            async def rollout(self, answer):
                async with chalk.open_run("example", project={str(shared.root)!r}, backend="local") as run:
                    await run.call("bash", {{"command": f"echo {{answer}} > answer.txt"}})
                    return (await run.end_step()).score

        trainer = Trainer.remote()
        print(ray.get([trainer.rollout.remote(answer) for answer in (41, 42, 43)]))
        """,
    )
    done = subprocess.run([*project.inside, sys.executable, program], capture_output=True, text=True)
    assert "[0.0, 1.0, 0.0]" in done.stdout, done.stderr


MODEL = """
import sys
from chalk_gateway.testing import ScriptedModel
with ScriptedModel() as model:
    print(model.url, flush=True)
    sys.stdin.read()
    print(len(model.requests))
"""
ASK = """
import os, urllib.request as web
body = b'{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}'
web.urlopen(web.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)).read()
"""


def test_what_a_lost_node_spent_is_still_reported(cluster, project):
    """The head's runs take a while, so that some start on the other node, where they never end."""
    mark = f"doomed-{os.getpid()}"
    project.task().write("student_data/ask.py", ASK)
    run = f"run=python ask.py; sleep 1; [ $NODE_NAME = head ] || exec -a {mark} sleep 600; sleep 2"
    doomed = cluster.add_node(NODE_NAME="doomed")
    how = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*cluster.inside, sys.executable, "-c", MODEL], **how) as model:
        env = {"OPENAI_BASE_URL": model.stdout.readline().strip() + "/v1", "CHALK_RAY_ENV": "OPENAI_BASE_URL"}
        words = ("--json", *RAY, "-n", 4, "--agent", "command", "--model", "openai/m", "-A", run)
        with project.start("run", *words, env=env | {"CHALK_PASS_ENV": "NODE_NAME"}) as process:
            wait_until(
                lambda: sum(mark in (each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])) == 2, 200
            )
            cluster.kill(doomed)
            results = [json.loads(line) for line in process.stdout]
        calls = int(model.communicate()[0])
    assert (calls, sum(result["tokens"] for result in results)) == (6, 6 * 110)
