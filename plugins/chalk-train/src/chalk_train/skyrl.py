"""Tasks for SkyRL. Register `chalk_train.skyrl:ChalkEnv` with the id `chalk`."""

import math
from typing import Any

from skyrl_gym.envs.base_text_env import BaseTextEnv

from chalk import blocking
from chalk_train import plain_text
from chalk_train.examples import Folder, examples
from chalk_train.rollout import Json, Rollout, first_messages, score_of


def rows(project: Folder = None, *names: str, **options: Any) -> list[Json]:
    """The rows of SkyRL's dataset. The arguments are those of `chalk_train.examples.examples`."""
    return [
        {"prompt": first_messages(example.task.system_prompt, ""), "env_class": "chalk", "chalk": example.run}
        for example in examples(project, *names, **options)
    ]


class ChalkEnv(BaseTextEnv):
    """SkyRL has no reward that means "leave this out", so a run with no score raises."""

    def __init__(self, env_config: object, extras: Json) -> None:
        super().__init__()
        self._arguments = extras["chalk"]
        self._turns_left = extras.get("max_turns", math.inf)

    def init(self, prompt: list[Json]) -> tuple[list[Json], Json]:
        self._rollout = blocking.wait(Rollout.start(self._arguments))
        system_prompt = next((message["content"] for message in prompt if message["role"] == "system"), None)
        return plain_text.opening(self._rollout, system_prompt), {}

    def step(self, action: str) -> Json:
        observations = blocking.wait(plain_text.respond_to(self._rollout, action))
        self._turns_left -= 1
        if self._turns_left > 0 and self._rollout.result is None:
            return {"observations": observations, "reward": 0.0, "done": False, "metadata": {}}
        result = blocking.wait(self._rollout.finish())
        return {"observations": [], "reward": score_of(result), "done": True, "metadata": {"dir": result.dir}}

    def close(self) -> None:
        blocking.wait(self._rollout.close())
