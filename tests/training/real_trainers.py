"""The manual's scripts against the real trainers. `tox -e trainers` runs this file, which `tox` does not collect."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from datasets import Dataset
from support import REPOSITORY
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig
from transformers.utils import get_json_schema
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen2_5_chat_template

import chalk
from chalk.sdk import Fault, Result
from chalk_gateway.testing import Call, ScriptedModel
from chalk_train.trl import Tasks

pytestmark = pytest.mark.timeout(900)
SOLVE = {"command": "echo 42 > answer.txt"}
ONE_STEP = {"max_steps": 1, "num_generations": 4, "per_device_train_batch_size": 4, "use_cpu": True, "bf16": False}
ONE_STEP |= {"report_to": "none", "save_strategy": "no", "logging_steps": 1}


def script(holding):
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/training.md").read_text(), re.DOTALL)
    (found,) = (block for block in blocks if holding in block)
    return found


def run(project, *command, **env):
    env = os.environ | {"CHALK_BACKEND": "local"} | env
    done = subprocess.run([*map(str, command)], cwd=project.root.parent, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def results(project):
    return [Result.read(file.parent) for file in project.root.glob("runs/*/*/result.json")]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A real tokenizer, and two narrow layers of random weights."""
    folder = tmp_path_factory.mktemp("model")
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.chat_template = qwen2_5_chat_template
    tokenizer.save_pretrained(folder)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=8192, **shape)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


def test_the_script_for_trl(project, model):
    project.task("tools = ['bash']\ndef judge(self, attempt): return 0.25")
    flags = [f"--{name}={value}" for name, value in (ONE_STEP | {"max_completion_length": 4}).items()]
    said = run(project, sys.executable, "-c", script("GRPOTrainer("), project.root, model, *flags)
    assert "'reward': '0.25'" in said
    assert len(results(project)) == 4
    assert len({result.seed for result in results(project)}) == 1


def test_trl_calls_tools_and_leaves_a_fault_out_of_its_group(two_steps, model, tmp_path):
    """Only the model's sampling is scripted."""

    def calling(name, **arguments):
        return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"

    solving = calling("bash", **SOLVE) + "\n" + calling("finish_step")
    turns = [[solving] * 4, ["word", "wrong", "break", "word"]]

    class Scripted(GRPOTrainer):
        def _generate_single_turn(self, prompt_ids, *_, **__):
            tokenizer = self.processing_class
            return [tokenizer.encode(text + tokenizer.eos_token) for text in turns.pop(0)], None, None

    tasks = Tasks(two_steps.root, multi_step=True, backend="local")
    trainer = Scripted(
        model=model,
        args=GRPOConfig(str(tmp_path / "out"), **ONE_STEP),
        train_dataset=Dataset.from_list(tasks.rows),
        environment_factory=tasks.environments,
        reward_funcs=tasks.reward,
    )
    trainer.train()
    assert trainer.state.log_history[0]["reward"] == pytest.approx(2.5 / 3)
    assert torch.tensor(trainer._logs["advantages"]).sign().tolist() == [1, -1, 0, 1]


def test_transformers_reads_each_tools_own_schema(project):
    project.task("tools = [*Base.tools, 'reset']").write(
        "src/environment/tools/reset.py",
        """
        from typing import Literal
        from fastmcp.tools import ToolResult
        from pydantic import BaseModel

        class Point(BaseModel):
            x: int

        def reset(to: Point, how: Literal["soft", "hard"], tags: list[str] | None = None) -> ToolResult:
            "Start again. Returns: nothing much."
        """,
    )
    (environment,) = Tasks(project.root).environments.values()
    for tool in chalk.tasks(project.root)[0].tools:
        read = get_json_schema(getattr(environment(), f"tool_{tool['name']}"))["function"]
        assert read["name"] == tool["name"]
        assert read["description"].split()[-1] == tool["description"].split()[-1]
        assert read["parameters"].get("required") == tool["inputSchema"].get("required")
        assert read["parameters"]["properties"].keys() == tool["inputSchema"]["properties"].keys()
    to, how, tags = read["parameters"]["properties"].values()
    assert '"x"' in to["description"]
    assert (how["enum"], tags["items"]) == (["soft", "hard"], {"type": "string"})


def student(last_answers):
    """It solves the first step, and gives the next of `last_answers` in the second."""

    def reply(request):
        last = request.body["messages"][-1]
        if last["role"] == "tool":
            return "Done."
        return last_answers.pop() if last["content"] == "Say the word." else Call("bash", SOLVE)

    return ScriptedModel(reply)


def test_the_script_for_verifiers(two_steps):
    with student(["word", "word", "wrong", "break"]) as server:
        env = server.env("openai")
        command = [sys.executable, "-c", script("import verifiers"), two_steps.root, "policy", env["OPENAI_BASE_URL"]]
        name, rewards = run(two_steps, *command, **env).split(" ", 1)
    assert (name, sorted(json.loads(rewards))) == ("example", [0.5, 1, 1])
    assert len(results(two_steps)) == 4
    assert len({result.seed for result in results(two_steps)}) == 1


def test_vf_eval_grades_the_work_at_its_own_turn_limit(two_steps):
    with student([]) as server:
        env = server.env("openai")
        flags = f"--client.base-url {env['OPENAI_BASE_URL']} --client.api-key-var OPENAI_API_KEY --model policy"
        flags += " --env.agent.max-turns 1 --no-push --no-rich"
        command = [
            Path(sys.executable).with_name("vf-eval"),
            "chalk-verifiers",
            "--env.taskset.project",
            two_steps.root,
        ]
        run(two_steps, *command, *flags.split(), **env)
    (line,) = next(two_steps.root.parent.rglob("traces.jsonl")).read_text().splitlines()
    (trace,) = json.loads(line)["traces"]
    assert (trace["ok"], trace["rewards"]["chalk"]["score"]) == (True, 0.5)


def test_the_script_for_skyrl(two_steps, monkeypatch):
    monkeypatch.setenv("CHALK_BACKEND", "local")
    exec(script("skyrl_gym").replace('"my-project"', repr(str(two_steps.root))), names := {})
    (row,) = Dataset.from_list(names["dataset"])

    def play(*actions, max_turns=9):
        env = names["skyrl_gym"].make(row["env_class"], env_config={}, extras=row | {"max_turns": max_turns})
        assert env.init(row["prompt"])[0][-1]["content"] == "Write 42 to answer.txt."
        try:
            return [(step["reward"], step["done"]) for step in map(env.step, actions)]
        finally:
            env.close()

    solving = f"<tool_call>{json.dumps({'name': 'bash', 'arguments': SOLVE})}</tool_call>"
    assert play(solving, "Done.", "word") == [(0, False), (0, False), (1, True)]
    assert play(solving, max_turns=1) == [(0.5, True)]
    with pytest.raises(Fault, match="has no score"):
        play("Done.", "break")
