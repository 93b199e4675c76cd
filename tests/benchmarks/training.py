"""Train a small open model on a Chalk task with TRL's GRPO, on one CPU core, and score it on rows that it never sees.

tox -e trainers --notest && .tox/trainers/bin/python tests/benchmarks/training.py [--steps N] [--seed N]
"""

import argparse
import os
import tempfile
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"

import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen2_5_chat_template

from chalk.testing import Project
from chalk_train.trl import Tasks

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
UNSEEN_ROWS = 40
TRAINED_LAYERS = 8
TASK = """
    import random
    from chalk import Step, Task

    class FirstDigit(Task):
        id = "first-digit"
        system_prompt = "Reply with one digit."
        tools = []

        @classmethod
        def instances(cls):
            return [{"id": number} for number in random.Random(0).sample(range(100, 1000), 200)]

        @property
        def steps(self):
            digits = str(self.row["id"])
            return [Step(f"The first digit of {digits}?", lambda attempt: attempt.answer.strip() == digits[0])]
"""


def train(folder, steps, seed):
    project = Project(folder / "project")
    project.write("src/environment/tasks/first_digit.py", TASK)
    tasks = Tasks(project.root, backend="local")

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.chat_template = qwen2_5_chat_template  # TRL wants one that can show tools. Both are ChatML.
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    model.requires_grad_(False)
    model.model.layers[-TRAINED_LAYERS:].requires_grad_(True)
    config = GRPOConfig(
        output_dir=str(folder / "out"),
        max_steps=steps,
        seed=seed,
        learning_rate=1e-4,
        lr_scheduler_type="constant",
        num_generations=8,
        per_device_train_batch_size=16,
        max_completion_length=1,
        num_generations_eval=2,
        per_device_eval_batch_size=16,
        eval_strategy="steps",
        eval_steps=5,
        eval_on_start=True,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        gradient_checkpointing=False,
        bf16=False,
        use_cpu=True,
    )
    trainer = GRPOTrainer(
        model=model,
        processing_class=tokenizer,
        args=config,
        train_dataset=Dataset.from_list(tasks.rows[UNSEEN_ROWS:]),
        eval_dataset=Dataset.from_list(tasks.rows[:UNSEEN_ROWS]),
        environment_factory=tasks.environments,
        reward_funcs=tasks.reward,
    )
    trainer.train()
    return trainer.state.log_history


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        history = train(Path(folder), **vars(parser.parse_args()))
    for entry in history:
        if "eval_reward" in entry:
            print(f"step {entry['step']:3}: mean reward on unseen rows {entry['eval_reward']:.2f}")


if __name__ == "__main__":
    main()
