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

from chalk import Resources
from chalk.sdk import UsageError, parse_size, read_toml

MAIN = "main"
"""The Compose service that the student works in."""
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
    memory: str | None = None  # This is the older spelling, such as "2G".
    storage: str | None = None
    gpus: NonNegativeInt = 0
    tpu: Any = None
    mcp_servers: list[McpServer] = []
    skills_dir: str | None = None
    env: dict[str, str] = {}
    healthcheck: Healthcheck | None = None
    workdir: Annotated[str, Field(pattern="^/")] | None = None
    allow_internet: bool | None = None  # This is the older spelling of `network_mode`.

    @property
    def resources(self) -> Resources:
        return Resources(
            cpus=self.cpus,
            memory_mb=self.memory_mb or _megabytes(self.memory),
            disk_mb=self.storage_mb or _megabytes(self.storage),
            gpus=self.gpus,
        )

    @model_validator(mode="after")
    def _read_allow_internet(self) -> Self:
        if self.network_mode is None and self.allow_internet is not None:
            self.network_mode = "public" if self.allow_internet else "no-network"
        return self


class Agent(Network):
    timeout_sec: PositiveFloat | None = None
    user: _User = None


class Artifact(BaseModel):
    source: str
    exclude: list[str] = []
    service: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_bare_path(cls, given: object) -> object:
        return {"source": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _make_absolute(self) -> Self:
        """As for `docker cp`, a relative path starts at the root."""
        parts = [part for part in self.source.split("/") if part not in ("", ".")]
        if not parts or ".." in parts:
            raise ValueError("it must name something below the root, with no `..`")
        self.source = "/" + "/".join(parts)
        return self


class Collect(BaseModel):
    command: str
    service: str = MAIN
    timeout_sec: PositiveFloat = 60
    user: _User = None


class Verifier(Network):
    timeout_sec: PositiveFloat = 600
    user: _User = None
    env: dict[str, str] = {}
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None
    collect: list[Collect] = []

    @model_validator(mode="after")
    def _infer_mode(self) -> Self:
        if self.environment is not None:
            if self.environment_mode == "shared":
                raise ValueError("a shared verifier cannot have an environment of its own")
            self.environment_mode = "separate"
        return self


class Solution(BaseModel):
    env: dict[str, str] = {}


class StepConfig(BaseModel):
    name: str
    agent: Agent = Agent()
    verifier: Verifier = Verifier()
    min_reward: float | dict[str, float] | None = None
    healthcheck: Healthcheck | None = None
    artifacts: list[Artifact] = []

    @property
    def min_rewards(self) -> dict[str, float]:
        if isinstance(self.min_reward, float):
            return {"reward": self.min_reward}
        return self.min_reward or {}

    @property
    def place(self) -> str:
        """Its folder in the task's. The one step of a task that declares none has no name."""
        return f"steps/{self.name}/" if self.name else ""


class Config(BaseModel):
    environment: Environment = Environment()
    agent: Agent = Agent()
    verifier: Verifier = Verifier()
    solution: Solution = Solution()
    steps: list[StepConfig] = []
    artifacts: list[Artifact] = []
    multi_step_reward_strategy: Annotated[Literal["mean", "final"], _LOWER] = "mean"

    @property
    def verifiers(self) -> list[Verifier]:
        return [self.verifier, *(step.verifier for step in self.steps)]

    def is_separate(self, step: StepConfig) -> bool:
        return (step.verifier.environment_mode or self.verifier.environment_mode) == "separate"

    def unsupported(self) -> Iterator[str]:
        environments = [self.environment, *(each.environment for each in self.verifiers if each.environment)]
        if any(each.tpu for each in environments):
            yield "environment.tpu"
        for system in {each.os for each in environments} - {"linux"}:
            yield f"environment.os = {system!r}"
        artifacts = [*self.artifacts, *(artifact for step in self.steps for artifact in step.artifacts)]
        services = {artifact.service for artifact in artifacts}
        services |= {hook.service for verifier in self.verifiers for hook in verifier.collect}
        if services - {None, MAIN}:
            yield "collecting from a Compose service"
        if len({step.agent.user or self.agent.user for step in self.steps}) > 1:
            yield "an agent.user that differs between steps"


def _megabytes(size: str | None) -> int | None:
    return parse_size(size) >> 20 if size else None


def read_config(path: Path) -> Config:
    try:
        return Config.model_validate(read_toml(path))
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"In {path.name}, {'.'.join(map(str, first['loc']))} is wrong: {first['msg']}.") from None
