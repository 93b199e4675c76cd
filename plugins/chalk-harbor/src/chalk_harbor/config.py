"""`task.toml`: the keys that change how a task runs. Like Harbor, Chalk passes over any other."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    ValidationError,
    model_validator,
)

from chalk.sdk import UsageError, read_toml

_LOWER = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_User = Annotated[str | None, BeforeValidator(str)]


class Network(BaseModel):
    network_mode: Annotated[Literal["public", "allowlist", "no-network"] | None, _LOWER] = None
    allowed_hosts: list[str] = []


class Healthcheck(BaseModel):
    command: str
    interval_sec: NonNegativeFloat = 5
    timeout_sec: PositiveFloat = 30
    start_period_sec: NonNegativeFloat = 0
    start_interval_sec: NonNegativeFloat = 5
    retries: int = 3


class McpServer(BaseModel):
    name: str
    transport: Literal["stdio", "sse", "streamable-http", "http"] = "sse"
    url: str | None = None
    command: str | None = None
    args: list[str] = []
    headers: dict[str, str] = {}

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        needed = "command" if self.transport == "stdio" else "url"
        if not getattr(self, needed):
            raise ValueError(f"the transport {self.transport} needs a {needed}")
        return self


class Environment(Network):
    docker_image: str | None = None
    os: Annotated[str, _LOWER] = "linux"
    cpus: PositiveFloat | None = None
    memory_mb: NonNegativeInt | None = None
    storage_mb: NonNegativeInt | None = None
    memory: str | None = None  # the older spelling, such as "2G"
    storage: str | None = None
    gpus: NonNegativeInt = 0
    tpu: Any = None
    mcp_servers: list[McpServer] = []
    skills_dir: str | None = None
    env: dict[str, str] = {}
    healthcheck: Healthcheck | None = None
    workdir: Annotated[str, Field(pattern="^/")] | None = None
    allow_internet: bool | None = None  # the older spelling of `network_mode`

    @model_validator(mode="after")
    def _read_allow_internet(self) -> Self:
        if self.network_mode is None and self.allow_internet is not None:
            self.network_mode = "public" if self.allow_internet else "no-network"
        return self


class Agent(Network):
    timeout_sec: PositiveFloat | None = None
    user: _User = None


class Verifier(Network):
    timeout_sec: PositiveFloat = 600
    user: _User = None
    env: dict[str, str] = {}
    environment_mode: str | None = None
    environment: Any = None
    collect: list[Any] = []


class Solution(BaseModel):
    env: dict[str, str] = {}


class StepConfig(BaseModel):
    name: str
    agent: Agent = Agent()
    verifier: Verifier = Verifier()
    min_reward: float | dict[str, float] | None = None
    healthcheck: Healthcheck | None = None


class Config(BaseModel):
    environment: Environment = Environment()
    agent: Agent = Agent()
    verifier: Verifier = Verifier()
    solution: Solution = Solution()
    steps: list[StepConfig] = []
    multi_step_reward_strategy: Annotated[Literal["mean", "final"], _LOWER] = "mean"

    @property
    def verifiers(self) -> list[Verifier]:
        return [self.verifier, *(step.verifier for step in self.steps)]

    def unsupported(self) -> Iterator[str]:
        if self.environment.tpu:
            yield "environment.tpu"
        if self.environment.os != "linux":
            yield f"environment.os = {self.environment.os!r}"
        if any(each.environment is not None or each.environment_mode == "separate" for each in self.verifiers):
            yield "a separate verifier environment"
        if any(each.collect for each in self.verifiers):
            yield "verifier.collect"
        if len({step.agent.user or self.agent.user for step in self.steps}) > 1:
            yield "an agent.user that differs between steps"


def read_config(path: Path) -> Config:
    try:
        return Config.model_validate(read_toml(path))
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"In {path.name}, {'.'.join(map(str, first['loc']))} is wrong: {first['msg']}.") from None
