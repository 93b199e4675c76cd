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
class HarborStep:
    """What the host needs to know of one step."""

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
    plans: Sequence[HarborStep]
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
        turns = (hosts for plan in self.plans for hosts in (plan.students_hosts, plan.verifiers_hosts))
        return [self.setup_hosts, *turns]

    def _open_network(self, desk: Desk, hosts: list[str]) -> None:
        """Where every phase has the same hosts, nothing changes, and so connections stay open."""
        if any(other != hosts for other in self._phases):
            desk.services["gateway"].narrow_network(hosts)

    async def before_turn(self, desk: Desk, index: int) -> None:
        sandbox = desk.sandbox
        plan = self.plans[index]
        self._open_network(desk, self.setup_hosts)
        if index == 0:
            await self._set_up_task(sandbox)
        if plan.files:
            await _set_up_step(desk, plan.files, index)
        await _wait_for_health(sandbox, plan.healthcheck)
        if index == 0 and any(each.guard for each in self.plans):
            await note_start(sandbox)
        if _plays_solution(desk, index):
            await self._put_solution(sandbox, plan)
        self._open_network(desk, plan.students_hosts)

    async def _set_up_task(self, sandbox: Sandbox) -> None:
        if self.files:
            await sandbox.upload(self.files, ".", root=True)
        # Only the sandbox knows the image's users, and only the host can make one of them the student.
        account = json.loads(await sandbox.read(ACCOUNT))
        await sandbox.set_env({**account["env"], **self.env}, account["proctor_env"])
        await _wait_for_health(sandbox, self.healthcheck)

    async def _put_solution(self, sandbox: Sandbox, plan: HarborStep) -> None:
        if plan.solution:
            await sandbox.upload(plan.solution, SOLUTION, root=True, replace=True)
            await _put_script(sandbox, plan.solution / "solve.sh", f"{SOLUTION}/solve.sh")
            await sandbox.set_env({"DEBIAN_FRONTEND": "noninteractive", **self.solution_env})

    async def _solve(self, desk: Desk, index: int) -> None:
        plan = self.plans[index]
        if plan.solution:
            await self._put_solution(desk.sandbox, plan)
            await desk.sandbox.run(f"{SOLUTION}/solve.sh", timeout_s=plan.seconds)

    async def grade(self, grading: Grading) -> Grade:
        guard = self.plans[grading.index].guard
        if guard is None or _plays_solution(grading.desk, grading.index):
            return await grading.judge()
        return await guard.grade(grading, self._solve)

    async def after_turn(self, desk: Desk, index: int) -> None:
        plan = self.plans[index]
        # A regrade has no agent. What the commands wrote was kept, and the services that they read were not.
        commands = [hook.model_dump() for hook in plan.collect] if desk.agent else []
        if commands or plan.artifacts:
            self._open_network(desk, self.setup_hosts)
            await self._collect(desk.sandbox, {"commands": commands, "artifacts": plan.artifacts})
        self._open_network(desk, plan.verifiers_hosts)

    async def _collect(self, sandbox: Sandbox, request: Mapping[str, Any]) -> None:
        command = [*runtime.LENT_PYTHON, *runtime.python_arguments("chalk_harbor.inside.artifacts:collect")]
        seconds = sum(hook["timeout_sec"] for hook in request["commands"]) + _COPYING_S
        given = json.dumps({**request, "env": self.env}).encode()
        ran = await sandbox.run(command, input=given, root=True, merge=True, timeout_s=seconds)
        if not ran.ok:
            raise Fault(f"The artifacts could not be collected: {ran.output[-2000:]}")

    def judges_task(self, task: TaskSpec, index: int) -> TaskSpec | None:
        verifier = self.plans[index].verifier
        if verifier is None:
            return None
        # What the user has put in place of the task's own resources holds for its verifier too.
        declared = vars(self.resources)
        given = {name: amount for name, amount in vars(task.resources).items() if amount != declared[name]}
        return dataclasses.replace(verifier, resources=dataclasses.replace(verifier.resources, **given))

    def judges_tasks(self, task: TaskSpec) -> list[TaskSpec]:
        found = (self.judges_task(task, index) for index in range(len(self.plans)))
        return [each for each in found if each]

    def limits_for(self, limits: Limits, index: int) -> Limits:
        return dataclasses.replace(limits, seconds=self.plans[index].seconds)

    def is_over(self, steps: Sequence[Mapping[str, Any]]) -> bool:
        details = steps[-1]["details"]
        rewards = details.get("rewards", {}) if isinstance(details, dict) else {}
        minimum = self.plans[len(steps) - 1].minimum
        return any(name not in rewards or rewards[name] < least for name, least in minimum.items())

    def score(self, steps: Sequence[Mapping[str, Any]]) -> float:
        return super().score(steps[-1:] if self.only_final else steps)


def _plays_solution(desk: Desk, index: int) -> bool:
    return desk.agent is not None and desk.agent.plays_solution(index)


async def _set_up_step(desk: Desk, files: Path, index: int) -> None:
    await desk.sandbox.upload(files, ".", root=True)
    setup = files / "setup.sh"
    if setup.is_symlink() or not setup.is_file():
        return
    await _put_script(desk.sandbox, setup, "setup.sh")
    ran = await desk.sandbox.run(["bash", "setup.sh"], merge=True, timeout_s=desk.limits.setup_seconds)
    if not ran.ok:
        raise Fault(f"The setup.sh of step {index + 1} failed: {ran.output[-2000:]}")


async def _put_script(sandbox: Sandbox, script: Path, target: str) -> None:
    await sandbox.write(target, as_saved_on_unix(script.read_bytes()), mode=0o755, root=True)


async def _wait_for_health(sandbox: Sandbox, check: Healthcheck | None) -> None:
    if check is None:
        return
    started = time.monotonic()
    failures = 0
    while True:
        is_starting = time.monotonic() - started < check.start_period_sec
        ran = await sandbox.run(check.command, merge=True, timeout_s=check.timeout_sec)
        if ran.ok:
            return
        if is_starting:
            await asyncio.sleep(check.start_interval_sec)
            continue
        failures += 1
        if failures >= check.retries:
            raise Fault(f"The healthcheck `{check.command}` failed {failures} times. {ran.output[-2000:]}")
        await asyncio.sleep(check.interval_sec)
