"""What the host does between a task's turns, so that nothing enters the sandbox before its time."""

import asyncio
import dataclasses
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chalk import Limits, Resources
from chalk.sdk import Course, Desk, Fault, Grade, Grading, Sandbox, Settings, TaskSpec, runtime
from chalk_harbor.config import Collect, Healthcheck
from chalk_harbor.inside import ACCOUNT, SOLUTION, as_saved_on_unix
from chalk_harbor.tampering import Guard, note_start

_COPYING_S = 600


@dataclass(frozen=True)
class Stage:
    """One step."""

    seconds: float
    solution: Path | None
    files: Path | None
    """Copied into the working directory first. A `setup.sh` among them is then run."""
    healthcheck: Healthcheck | None
    minimum: Mapping[str, float]
    """The rewards below which the later steps are left out."""
    students_hosts: list[str]
    verifiers_hosts: list[str]
    collect: Sequence[Collect]
    artifacts: Sequence[Mapping[str, Any]]
    verifier: TaskSpec | None
    """The task that grades the artifacts, if the step has a separate verifier."""
    guard: Guard | None
    """Otherwise this grades the step."""


@dataclass(frozen=True)
class VerifierCourse(Course):
    hosts: list[str]

    def narrow(self, settings: Settings) -> Settings:
        return settings.replace(allow=self.hosts, tool_allow=[], pass_env=[])


@dataclass(frozen=True)
class HarborCourse(Course):
    stages: Sequence[Stage]
    setup_hosts: list[str]
    """What can be reached outside the turns and the tests."""
    withheld: frozenset[str]
    """Variables of the host that the task wants for its tests or its solution, and that the student must not get."""
    files: Path | None
    """`environment/`, where no image is built from it."""
    env: Mapping[str, str]
    solution_env: Mapping[str, str]
    healthcheck: Healthcheck | None
    only_final: bool
    resources: Resources
    """As the task declares them."""

    def narrow(self, settings: Settings) -> Settings:
        passed = [name for name in settings.pass_env if name not in self.withheld]
        allow = list(dict.fromkeys(host for hosts in self._phases for host in hosts))
        return settings.replace(allow=allow, tool_allow=[], pass_env=passed)

    @property
    def _phases(self) -> list[list[str]]:
        turns = (hosts for stage in self.stages for hosts in (stage.students_hosts, stage.verifiers_hosts))
        return [self.setup_hosts, *turns]

    def _open_network(self, desk: Desk, hosts: list[str]) -> None:
        """Where every phase has the same hosts, nothing changes, and so connections stay open."""
        if any(other != hosts for other in self._phases):
            desk.services["gateway"].narrow_network(hosts)

    async def before_turn(self, desk: Desk, index: int) -> None:
        sandbox, stage = desk.sandbox, self.stages[index]
        self._open_network(desk, self.setup_hosts)
        if index == 0:
            if self.files:
                await sandbox.upload(self.files, ".", root=True)
            # Only the sandbox knows the image's users, and only the host can give the student's seat to one.
            account = json.loads(await sandbox.read(ACCOUNT))
            await sandbox.set_env({**account["env"], **self.env}, account["seat"])
            await _wait_for_health(sandbox, self.healthcheck)
        if stage.files:
            await sandbox.upload(stage.files, ".", root=True)
            if (setup := stage.files / "setup.sh").is_file() and not setup.is_symlink():
                await _put_script(sandbox, setup, "setup.sh")
                ran = await sandbox.run(["bash", "setup.sh"], merge=True, timeout_s=desk.limits.setup_seconds)
                if not ran.ok:
                    raise Fault(f"The setup.sh of step {index + 1} failed: {ran.output[-2000:]}")
        await _wait_for_health(sandbox, stage.healthcheck)
        if index == 0 and any(each.guard for each in self.stages):
            await note_start(sandbox)
        if _plays_solution(desk, index):
            await self._put_solution(sandbox, stage)
        self._open_network(desk, stage.students_hosts)

    async def _put_solution(self, sandbox: Sandbox, stage: Stage) -> None:
        if stage.solution:
            await sandbox.upload(stage.solution, SOLUTION, root=True, replace=True)
            await _put_script(sandbox, stage.solution / "solve.sh", f"{SOLUTION}/solve.sh")
            await sandbox.set_env({"DEBIAN_FRONTEND": "noninteractive", **self.solution_env})

    async def _solve(self, desk: Desk, index: int) -> None:
        stage = self.stages[index]
        if stage.solution:
            await self._put_solution(desk.sandbox, stage)
            await desk.sandbox.run(f"{SOLUTION}/solve.sh", timeout_s=stage.seconds)

    async def grade(self, grading: Grading) -> Grade:
        guard = self.stages[grading.index].guard
        if guard is None or _plays_solution(grading.desk, grading.index):
            return await grading.judge()
        return await guard.grade(grading, self._solve)

    async def after_turn(self, desk: Desk, index: int) -> None:
        stage = self.stages[index]
        # A regrade has no agent. What the commands wrote was kept, and the services that they read were not.
        commands = [hook.model_dump() for hook in stage.collect] if desk.agent else []
        if commands or stage.artifacts:
            self._open_network(desk, self.setup_hosts)
            await self._collect(desk.sandbox, {"commands": commands, "artifacts": stage.artifacts})
        self._open_network(desk, stage.verifiers_hosts)

    async def _collect(self, sandbox: Sandbox, order: Mapping[str, Any]) -> None:
        command = [*runtime.LENT_PYTHON, *runtime.python_arguments("chalk_harbor.inside.artifacts:collect")]
        seconds = sum(hook["timeout_sec"] for hook in order["commands"]) + _COPYING_S
        given = json.dumps({**order, "env": self.env}).encode()
        ran = await sandbox.run(command, input=given, root=True, merge=True, timeout_s=seconds)
        if not ran.ok:
            raise Fault(f"The artifacts could not be collected: {ran.output[-2000:]}")

    def judges_task(self, task: TaskSpec, index: int) -> TaskSpec | None:
        verifier = self.stages[index].verifier
        if verifier is None:
            return None
        # What the user has put in place of the task's own resources holds for its verifier too.
        declared = vars(self.resources)
        given = {name: amount for name, amount in vars(task.resources).items() if amount != declared[name]}
        return dataclasses.replace(verifier, resources=dataclasses.replace(verifier.resources, **given))

    def judges_tasks(self, task: TaskSpec) -> list[TaskSpec]:
        found = (self.judges_task(task, index) for index in range(len(self.stages)))
        return [each for each in found if each]

    def limits_for(self, limits: Limits, index: int) -> Limits:
        return dataclasses.replace(limits, seconds=self.stages[index].seconds)

    def is_over(self, steps: Sequence[Mapping[str, Any]]) -> bool:
        details = steps[-1]["details"]
        rewards = details.get("rewards", {}) if isinstance(details, dict) else {}
        minimum = self.stages[len(steps) - 1].minimum
        return any(name not in rewards or rewards[name] < least for name, least in minimum.items())

    def score(self, steps: Sequence[Mapping[str, Any]]) -> float:
        return super().score(steps[-1:] if self.only_final else steps)


def _plays_solution(desk: Desk, index: int) -> bool:
    return desk.agent is not None and desk.agent.plays_solution(index)


async def _put_script(sandbox: Sandbox, script: Path, target: str) -> None:
    await sandbox.write(target, as_saved_on_unix(script.read_bytes()), mode=0o755, root=True)


async def _wait_for_health(sandbox: Sandbox, check: Healthcheck | None) -> None:
    started, failures = time.monotonic(), 0
    while check:
        is_starting = time.monotonic() - started < check.start_period_sec
        ran = await sandbox.run(check.command, merge=True, timeout_s=check.timeout_sec)
        if ran.ok:
            return
        if not is_starting and (failures := failures + 1) >= check.retries:
            raise Fault(f"The healthcheck `{check.command}` failed {failures} times. {ran.output[-2000:]}")
        await asyncio.sleep(check.start_interval_sec if is_starting else check.interval_sec)
