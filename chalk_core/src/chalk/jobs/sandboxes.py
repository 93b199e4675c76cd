"""The sandboxes that one try opens, and the evidence that they leave."""

import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

from chalk.engine.blame import Evidence, Obstructed
from chalk.engine.contracts.agent import Agent
from chalk.engine.contracts.task import Job, TaskSpec
from chalk.engine.desk import Desk
from chalk.engine.failures import JudgeFailed, Unresponsive
from chalk.engine.run import Run
from chalk.engine.sandbox import Sandbox
from chalk.jobs.planning import plan
from chalk.jobs.roles import Roles
from chalk.jobs.setting_up import EarlierSetup, set_up
from chalk.protocol.errors import Fault, SandboxLost, traceback_of
from chalk.protocol.requests import AskRole, StepPlan

if TYPE_CHECKING:
    from chalk.jobs.services.running import RunningServices


class Sandboxes:
    def __init__(self, run: Run, job: Job) -> None:
        self.at_work: Sandbox | None = None
        """The one whose state is evidence if something fails."""
        self.hold_students_work = False
        """Whether anything of the student's is in that one yet."""
        self.roles = Roles()
        self.services: list[RunningServices] = []
        """Those of the student's sandbox come first, and then those of each judge's own."""
        self._run = run
        self._job = job
        self._desks: list[Desk] = []

    @contextlib.asynccontextmanager
    async def open(
        self, task: TaskSpec, agent: Agent | None, like: EarlierSetup | None, marks_setup: bool = False
    ) -> AsyncIterator[tuple[Desk, list[StepPlan]]]:
        """A sandbox in which `task` has been set up, and its steps."""
        run = self._run
        self.hold_students_work = False
        spec, transport = await plan(run.runner, dataclasses.replace(self._job, task=task))
        settings = task.course.narrow(self._job.settings)
        async with contextlib.AsyncExitStack() as stack:
            opening = run.open_desk(spec, agent, settings=settings, limits=task.limits, tools=task.tools)
            desk = await stack.enter_async_context(opening)
            self.at_work = desk.sandbox
            self._desks.append(desk)
            desk.sandbox.answer(AskRole, functools.partial(self.roles.reply, desk))
            services = None
            if task.services:
                from chalk.jobs.services.running import RunningServices

                services = await stack.enter_async_context(RunningServices(desk, task.services))
                self.services.append(services)
            try:
                steps = await set_up(
                    desk.sandbox, task, transport, run.seed, like=like, marks_setup=marks_setup, services=services
                )
                yield desk, steps
            except JudgeFailed:
                raise  # Its vitals are from the very moment.
            except Fault:
                await desk.sandbox.read_last_vitals()
                raise

    async def add_to(self, evidence: Evidence) -> None:
        """Call this once they have all been closed."""
        evidence.reported_fault = next((desk.fault for desk in self._desks if desk.fault), None)
        evidence.services = [each for services in self.services for each in services.evidence]
        sandbox = self.at_work
        if not sandbox:
            return
        evidence.student_acted = self.hold_students_work
        evidence.spec = sandbox.spec
        with contextlib.suppress(Exception):  # A removal that fails has been raised already, as the error.
            evidence.ending = await sandbox.remove()
        evidence.vitals = sandbox.vitals
        evidence.plugin_error = sandbox.plugin_error


@contextlib.contextmanager
def on_the_students_ground() -> Iterator[None]:
    """Mark a fault in this block as one that the student could have caused."""
    try:
        yield
    except (SandboxLost, Unresponsive):
        raise
    except Fault as fault:
        raise Obstructed(str(fault), traceback_of(fault)) from fault
